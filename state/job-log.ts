import { appendFileSync, renameSync, statSync } from "node:fs";
import { JobEntry } from "../protocol/api/report.ts";
import { MIB } from "../protocol/limits.ts";
import { parseJson } from "../protocol/lines.ts";
import { readText } from "../system/files.ts";

const MAX_FILE_BYTES = 4 * MIB;

/** A line adds its fields to an earlier line about the same job. */
const Line = JobEntry.partial().required({ instanceId: true, at: true });
type Line = Partial<JobEntry> & { instanceId: string; at: string };

/** How each job of this machine ended. It outlives the instances, and keeps one full file besides the current one. */
export class JobLog {
	readonly #file: string;
	readonly #onFailure: (error: unknown) => void;

	constructor(file: string, onFailure: (error: unknown) => void) {
		this.#onFailure = onFailure;
		this.#file = file;
	}

	append(line: Line): void {
		try {
			if ((statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0) > MAX_FILE_BYTES)
				renameSync(this.#file, `${this.#file}.1`);
			// The line break comes first, so that a line that a crash cut short spoils no other.
			appendFileSync(this.#file, `\n${JSON.stringify(line)}`, { mode: 0o600 });
		} catch (error) {
			this.#onFailure(error);
		}
	}

	/** Oldest first. */
	since(at: string): JobEntry[] {
		const lines = [`${this.#file}.1`, this.#file].flatMap((file) => readText(file)?.split("\n") ?? []);
		const recent = lines.flatMap((line) => Line.safeParse(parseJson(line)).data ?? []).filter((line) => line.at >= at);
		const jobs = Map.groupBy(recent, (line) => `${line.instanceId} ${line.at}`);
		const merged = [...jobs.values()].flatMap((parts) => JobEntry.safeParse(Object.assign({}, ...parts)).data ?? []);
		return merged.sort((a, b) => String(a.at).localeCompare(String(b.at)));
	}
}
