import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { MIB } from "../../protocol/limits.ts";

const MAX_FILE_BYTES = MIB;

/** Reads an agent or settings file. An error's message does not name the file; the caller adds that. */
export function readText(file: string): string {
	const stats = statSync(file);
	if (!stats.isFile()) throw new Error("it is not a regular file");
	if (stats.size > MAX_FILE_BYTES) throw new Error("it is larger than the limit of 1 MiB");
	return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
}

export const badFile = (file: string, problem: string): FleetError =>
	new FleetError("bad_config", `${file}: ${problem}.`, { remedy: "Correct the file." });

/** A missing or blank file is an empty object. An error's message does not name the file. */
export const parseSettings = (file: string): unknown => JSON.parse((existsSync(file) && readText(file).trim()) || "{}");

/** As `parseSettings`, with an error that names the file and a remedy. */
export function readJson(file: string): unknown {
	try {
		return parseSettings(file);
	} catch (error) {
		throw badFile(file, messageOf(error));
	}
}

/** The nearest directory, from `start` upwards, that holds one of `paths`. */
export function nearestHolding(start: string, ...paths: string[]): string | undefined {
	if (paths.some((path) => existsSync(join(start, path)))) return start;
	return dirname(start) === start ? undefined : nearestHolding(dirname(start), ...paths);
}
