import { mkdtempSync, renameSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hasCode } from "../protocol/errors.ts";
import { namesIn, readText } from "./files.ts";
import { identify, isAlive, type ProcessId, processTable } from "./process-table.ts";

export type Holder = ProcessId & { who: string };

const nameOf = ({ pid, started }: ProcessId): string => `${pid}_${started}_${processTable.bootId()}`;

/** The living process that holds the claim at `path`. Clears out dead holders on the way. */
export function livingHolder(path: string): Holder | undefined {
	for (const name of namesIn(path)) {
		const [pid, started = ""] = name.split("_");
		const id = { pid: Number(pid), started };
		if (name === nameOf(id) && isAlive(id)) return { ...id, who: readText(join(path, name)) ?? "" };
		rmSync(join(path, name), { force: true });
	}
	return undefined;
}

/**
 * Claims `path` for this process, or returns the living process that has it.
 *
 * A claim is a directory with one file for each holder. It is taken by renaming a full directory into place, which
 * succeeds only where there is none or an empty one. So a claim never exists without its holder's name, and of any
 * number of processes that find the holder dead, exactly one wins.
 */
export function claim(path: string, who: string): Holder | undefined {
	const draft = mkdtempSync(`${path}.`);
	try {
		addHolder(draft, process.pid, who);
		while (true) {
			const holder = livingHolder(path);
			if (holder) return holder;
			try {
				renameSync(draft, path);
				return undefined;
			} catch (error) {
				if (!hasCode(error, "ENOTEMPTY", "EEXIST")) throw error;
			}
		}
	} finally {
		rmSync(draft, { recursive: true, force: true });
	}
}

/** Makes our claim last for as long as `pid` lives, too. */
export function addHolder(path: string, pid: number, who: string): void {
	const id = identify(pid);
	if (id) writeFileSync(join(path, nameOf(id)), who, { mode: 0o600 });
}

export function release(path: string): void {
	for (const name of namesIn(path)) rmSync(join(path, name), { force: true });
	try {
		rmdirSync(path);
	} catch (error) {
		// The next holder is already in.
		if (!hasCode(error, "ENOTEMPTY", "EEXIST", "ENOENT")) throw error;
	}
}
