// The files of a tree are named by raw paths: strings with one character for each byte.
import { basename } from "node:path";
import { getSystemErrorMap } from "node:util";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";

export const rawPath = (text: string): string => Buffer.from(text).toString("latin1");
export const onDisk = (raw: string): Buffer => Buffer.from(raw, "latin1");
export const readable = (raw: string): string => onDisk(raw).toString();

/** Undefined for a path such as `.` or `src/.`, which stands for the contents of a folder, as it does for `cp`. */
export function nameOf(path: string): string | undefined {
	const name = basename(path);
	return ["", ".", ".."].includes(name) ? undefined : name;
}

export function ifMissing(error: unknown): undefined {
	if (hasCode(error, "ENOENT")) return undefined;
	throw error;
}

export const cannot = (verb: "read" | "write", raw: string, why: string): FleetError =>
	new FleetError("copy_failed", `Could not ${verb} ${oneLine(readable(raw), 500)}: ${why}.`);

/** Puts an error of the file system into words. Any other error is returned as it is. */
export function explained(error: unknown, verb: "read" | "write", raw: string): unknown {
	const { errno, why: unreachable } = Object(error);
	const why = unreachable ? `the path ${unreachable}` : getSystemErrorMap().get(errno)?.[1];
	return why ? cannot(verb, raw, why) : error;
}
