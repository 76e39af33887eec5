import { closeSync, fsyncSync, mkdirSync, openSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type * as z from "zod";
import { FleetError, hasCode, messageOf } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";

export const makeDir = (path: string): void => void mkdirSync(path, { recursive: true, mode: 0o700 });

function unlessMissing<T>(read: () => T): T | undefined {
	try {
		return read();
	} catch (error) {
		if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
		throw error;
	}
}

export const namesIn = (dir: string): string[] => unlessMissing(() => readdirSync(dir)) ?? [];

/** Returns undefined for a missing file. */
export const readText = (path: string): string | undefined =>
	unlessMissing(() => new TextDecoder().decode(readFileSync(path)));

/** Returns undefined for a file that is missing or damaged. */
export const readJson = <Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> | undefined =>
	schema.safeParse(parseJson(readText(path) ?? "")).data;

/** Replaces the file whole or not at all. A durable write also survives a power cut. */
export function writeJson(path: string, value: unknown, { durable = true } = {}): void {
	try {
		makeDir(dirname(path));
		writeFileAtomic.sync(path, JSON.stringify(value, undefined, 2), { mode: 0o600, fsync: durable });
		if (durable) syncDirectory(dirname(path));
	} catch (error) {
		throw new FleetError("state_unwritable", `Could not write ${path}: ${messageOf(error)}`, { cause: error });
	}
}

export function syncDirectory(path: string): void {
	const descriptor = openSync(path, "r");
	try {
		fsyncSync(descriptor);
	} finally {
		closeSync(descriptor);
	}
}
