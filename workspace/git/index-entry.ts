import type { Git } from "./git.ts";
import { nulTerminated } from "./paths.ts";

/** One record of `git ls-files --stage -v`: "TAG MODE ID STAGE<TAB>PATH". Parsed on demand, since there are many. */
export class IndexEntry {
	readonly #record: string;

	constructor(record: string) {
		this.#record = record;
	}

	/** H for an ordinary entry and S for skip-worktree, in lower case for assume-unchanged. */
	get tag(): string {
		return this.#record.charAt(0);
	}

	get isSubmodule(): boolean {
		return this.#record.startsWith("160000", 2);
	}

	get mode(): string {
		return this.#record.slice(2, 8);
	}

	get id(): string {
		return this.#record.slice(9, this.#record.indexOf("\t") - 2);
	}

	get isUnmerged(): boolean {
		return this.#record.charAt(this.#record.indexOf("\t") - 1) !== "0";
	}

	get path(): string {
		return this.#record.slice(this.#record.indexOf("\t") + 1);
	}

	withId(id: string): IndexEntry {
		return new IndexEntry(this.#record.replace(this.id, id));
	}

	/** The same entry, as seen from above `folder`. */
	in(folder: string): IndexEntry {
		const start = this.#record.indexOf("\t") + 1;
		return new IndexEntry(`${this.#record.slice(0, start)}${folder}/${this.#record.slice(start)}`);
	}

	static async list(git: Git, ...pathspecs: string[]): Promise<IndexEntry[]> {
		const records = await git.records(["ls-files", "-z", "--stage", "-v", "--", ...pathspecs]);
		return records.map((record) => new IndexEntry(record));
	}

	static async add(git: Git, entries: IndexEntry[]): Promise<void> {
		const input = nulTerminated(entries.values().map((entry) => entry.#record.slice(2)));
		await git.text(["update-index", "-z", "--index-info"], { input });
	}
}
