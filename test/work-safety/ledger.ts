import type { Files } from "./files.ts";

/** The user, or an instance. `trees` are the repository's root and then its linked worktrees. */
export type Writer = { name: string; trees: string[] };

/** What a spawned instance shares with its clones. */
export type Family = {
	/** The checkout's HEAD at the spawn. */
	head: string;
	written: Set<string>;
	/** Lines that the family's pulls put in the checkout, which an undo may take out again. */
	delivered: Set<string>;
	/** The last pull, if an undo can only mean that one. */
	lastPull?: { worker: Worker; before: Files; after: Files; branch?: { name: string; from?: string; to: string } };
};

/** An instance, followed through its moves. */
export type Worker = Writer & {
	address: string;
	oldAddresses: string[];
	family: Family;
	/** Lines that its working files have held. One that they no longer hold is a deletion, which a pull carries home. */
	held: Set<string>;
	/** Whether a pull of it may have taken effect. */
	pulled: boolean;
	/** Whether its last pull into the files met a conflict, as the next one probably would. */
	conflicts?: boolean;
};

export type Check = "no-lost-line" | "modes-kept" | "all-or-nothing" | "true-output" | "only-its-job" | "recovers";

/** The model: who wrote and discarded each line, and what has happened so far. It uses none of the product's code. */
export class Ledger {
	readonly user: Writer;
	/** The instances that the run still works with. */
	workers: Worker[] = [];
	/** The trees of every repository that there has been. */
	readonly repositories: string[][];
	/** The files and folders that `rm` said it saved. */
	readonly saved = new Set<string>();
	/** The lines that must stay recoverable. */
	readonly owed = new Set<string>();
	/** Lines that someone took out of their working files on purpose. */
	readonly discarded = new Set<string>();
	/** Lines that need not come home again: an instance discarded them, or the user edited them away. */
	readonly superseded = new Set<string>();
	/** Lines that the checkout's working files have held. */
	readonly seenAtHome = new Set<string>();
	readonly steps: string[] = [];
	readonly violations: { check: Check; detail: string }[] = [];
	#nameCount = 0;
	#lineCount = 0;

	constructor(checkout: string) {
		this.user = { name: "user", trees: [checkout] };
		this.repositories = [this.user.trees];
	}

	get checkout(): string {
		return this.user.trees[0];
	}

	newName(prefix: string): string {
		return `${prefix}${++this.#nameCount}`;
	}

	newLine(writer: Writer | Worker): string {
		const line = `line ${this.#lineCount++} by ${writer.name}.`;
		this.owed.add(line);
		if ("family" in writer) writer.family.written.add(line);
		return line;
	}

	/** An instance's line is still owed after the user discards it, because the instance has not given it up. */
	discard(writer: Writer, lines: Iterable<string>): void {
		for (const line of lines) {
			this.discarded.add(line);
			if (writer !== this.user) this.superseded.add(line);
			if (writer !== this.user || line.endsWith(` by ${writer.name}.`)) this.owed.delete(line);
		}
	}

	/** Records a violation unless `culprits` is empty. */
	forbid(check: Check, what: string, culprits: Iterable<string>): void {
		const all = [...culprits];
		const more = all.length > 4 ? ` and ${all.length - 4} more` : "";
		if (all.length > 0) this.violations.push({ check, detail: `${what}: ${all.slice(0, 4).join(", ")}${more}` });
	}
}
