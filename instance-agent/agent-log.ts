import { appendFileSync, renameSync, statSync } from "node:fs";
import { MIB } from "../protocol/limits.ts";

/** Appends to `file`, which moves to `file.1` when it reaches 1 MiB. */
export function agentLog(file: string): (text: string) => void {
	return (text) => {
		try {
			appendFileSync(file, text, { mode: 0o600 });
			if (statSync(file).size >= MIB) renameSync(file, `${file}.1`);
		} catch {
			// A full disk must not end the turn.
		}
	};
}
