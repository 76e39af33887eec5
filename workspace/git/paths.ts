import { lstatSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { hasCode } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { type Path, reachEntrySync } from "../../system/sandbox/reach.ts";

// File names need not be UTF-8, so a path from git is kept "raw": a string with one character for each byte.

export const toRaw = (text: string): string => Buffer.from(text).toString("latin1");
export const fromRaw = (path: string): string =>
	/[\x80-\xff]/.test(path) ? Buffer.from(path, "latin1").toString() : path;

export function onDisk(root: string, path: string): string | Buffer {
	return /[\x80-\xff]/.test(path) ? Buffer.from(`${toRaw(root)}/${path}`, "latin1") : `${root}/${path}`;
}

const BATCH_LENGTH = 64 * KIB;

/** The input of a `-z` command. */
export async function* nulTerminated(records: Iterable<string>): AsyncGenerator<Buffer> {
	let batch = "";
	for (const record of records) {
		batch += `${record}\0`;
		if (batch.length < BATCH_LENGTH) continue;
		yield Buffer.from(batch, "latin1");
		batch = "";
	}
	yield Buffer.from(batch, "latin1");
}

/** Empty at the root. */
export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")));

/** The directories that lead to `path`, outermost first. */
export function parentsOf(path: string): string[] {
	const parent = parentOf(path);
	return parent ? [...parentsOf(parent), parent] : [];
}

/** Raw paths as part of a sentence. */
export function nameSome(paths: string[], most = 10): string {
	const names = paths.slice(0, most).map((path) => oneLine(fromRaw(path), 120));
	return names.join(", ") + (paths.length > most ? ` and ${paths.length - most} more` : "");
}

const lookAt = (path: Path): Stats | undefined => lstatSync(path, { throwIfNoEntry: false });

/** As `lstat`, but undefined for a path that is missing, or that a link leads out of a sandboxed workspace. */
export function lookInside(path: Path): Stats | undefined {
	try {
		return reachEntrySync(path, lookAt);
	} catch (error) {
		if (hasCode(error, "ENOENT")) return undefined;
		throw error;
	}
}

/**
 * Returns a lookup that never follows a symlink, in any part of a path: what lies behind one is absent.
 * It is synchronous because a trip through the thread pool costs several times the system call; use it under `paced`.
 */
export function inspector(root: string): (path: string) => Stats | undefined {
	const isDirectory = new Map([["", true]]);
	const look = sandboxedRootOf(root) ? lookInside : lookAt;
	return function inspect(path): Stats | undefined {
		const parent = parentOf(path);
		if (!isDirectory.has(parent)) isDirectory.set(parent, inspect(parent)?.isDirectory() ?? false);
		return isDirectory.get(parent) ? look(onDisk(root, path)) : undefined;
	};
}

const SLICE_MS = 5;

/** Visits every item, and lets the event loop turn every few milliseconds. */
export async function paced<T>(items: Iterable<T>, signal: AbortSignal, visit: (item: T) => void): Promise<void> {
	let sliceStart = performance.now();
	for (const item of items) {
		visit(item);
		if (performance.now() - sliceStart < SLICE_MS) continue;
		await setImmediate();
		signal.throwIfAborted();
		sliceStart = performance.now();
	}
}

export async function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
	try {
		return await reading;
	} catch (error) {
		if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
		throw error;
	}
}
