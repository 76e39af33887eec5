import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { readIfThere } from "./testbed.ts";

/**
 * A job is one conversation, wherever it moves. Its name, such as "j7", starts the label of each of its instances.
 * The candidates of the try "t8" are the jobs "t8-1" and "t8-2".
 */
export const jobOf = (label: string | undefined): string | undefined => label?.match(/^(j\d+|t\d+-\d)/)?.[0];

export type Job = {
	/** The checkout that its work comes from and goes back to. */
	origin: string;
	askedAt: number;
	parent?: string;
	/** The prompt that a fork branched before. */
	forkedAt?: Prompt;
	/** A ticket drives it, and the random requests leave it alone. */
	isTicket?: boolean;
};

/** One attempt to change a checkout. The lists hold the lines of `differences` in checkout-state.ts. */
export type Change = { action: string; job: string; succeeded: boolean; whole: string[]; found: string[] };

/** One `put` or `get`, with the digests of the files at its source and at its destination afterwards. */
export type Copy = { about: string; succeeded: boolean; sent: string[]; arrived: (string | undefined)[] };

export type Request = { action: string; about: string; code: string; message?: string; askedAt: number; at: number };

export type Prompt = {
	token: string;
	job: string;
	sentAt: number;
	accepted?: boolean;
	endedAt?: number;
	outcome?: { kind: string; text: string; check?: { passed: boolean; limit?: string } };
	/** The code of the error that came instead of an acceptance or an outcome. */
	error?: string;
};

/** What witness.js writes. `beside` names the other Pis that were alive. */
export type Sighting = {
	pi: string;
	pid: number;
	agentPid: number;
	instance?: string;
	label?: string;
	sessionFile: string;
	beside: string[];
};

type Shown = { id: string; label: string; createdAt: string; sessionFile?: string; agentPid?: number };

/** What the harness did and was told, and what the model heard. It holds no verdicts. Times are `Date.now()`. */
export class Ledger {
	/** Those whose spawn or clone was acknowledged. */
	readonly jobs = new Map<string, Job>();
	/** The source of each clone and fork, from the moment that it is asked for. */
	readonly parents = new Map<string, string>();
	/** Each instance that a listing or a reply showed, by its id. Removing an instance deletes its record. */
	readonly instances = new Map<string, { label: string; createdAt: string; sessionFiles: Set<string> }>();
	/** The label of the instance that each agent ran, by its pid. */
	readonly agents = new Map<number, string>();
	readonly prompts: Prompt[] = [];
	readonly heard: string[] = [];
	readonly modelRequests: { token: string; at: number; refused: boolean }[] = [];
	/** What the user put into the total of the tree of the job `root`, at its spawn and at each raise. */
	readonly grants: { root: string; dollars: number; at: number }[] = [];
	/** The prompts whose question was given an answer. */
	readonly confirmed = new Set<string>();
	readonly pulls: { job: string; askedAt: number }[] = [];
	/** The work that tickets made by a prompt, `exec` or `put`, once it was acknowledged. */
	readonly edits: { job: string; token: string }[] = [];
	readonly changes: Change[] = [];
	readonly copies: Copy[] = [];
	/** The jobs that `rm` or `keep` was asked to remove. */
	readonly removals = new Set<string>();
	/** When each job was first landed or stopped, which lets `gc` remove it. */
	readonly collectable = new Map<string, number>();
	/** The work that the user let go of, with `rm --force`, `keep` or `pull --undo`. A saved patch is enough for it. */
	readonly givenUp = new Set<string>();
	readonly moved = new Set<string>();
	/** The ids of the instances that moves made. */
	readonly arrivals = new Set<string>();
	/** What may end a run early. With no `job`, it hit a process that had not yet said whose it is. */
	readonly disruptions: { job?: string; from: number; to: number }[] = [];
	/** Damaged on purpose. */
	readonly damaged: string[] = [];
	/** Each supervisor that held a lock, as "pid_started", and those that the harness ended. */
	readonly supervisors = { seen: new Set<string>(), ended: new Set<string>() };
	readonly requests: Request[] = [];
	/** Each operation that did its work. It was `struck` if a kill or a cut hit one of its machines while it was under way. */
	readonly completed: { operation: string; struck?: boolean }[] = [];
	/** The requests that have no answer yet. */
	readonly open = new Set<{ action: string; about: string; askedAt: number }>();
	readonly faults: { fault: string; machine?: string; target: string; at: number }[] = [];
	readonly witnessLog: string;

	constructor(dir: string) {
		this.witnessLog = join(dir, "witness/sightings.jsonl");
		mkdirSync(dirname(this.witnessLog));
	}

	noteInstance({ id, label, createdAt, sessionFile, agentPid }: Shown): void {
		if (agentPid) this.agents.set(agentPid, label);
		const known = this.instances.get(id) ?? { label, createdAt, sessionFiles: new Set() };
		if (sessionFile) known.sessionFiles.add(sessionFile);
		this.instances.set(id, known);
	}

	/** Whether the user did anything that may have removed the job. */
	mayBeRemoved(job: string): boolean {
		const since = this.collectable.get(job) ?? Number.POSITIVE_INFINITY;
		return this.removals.has(job) || this.requests.some(({ action, at }) => action === "gc" && at >= since);
	}

	/** The prompts whose check exited with 0, by its own account. */
	passedChecks(): string[] {
		return readIfThere(`${this.witnessLog}.passed`)?.split("\n") ?? [];
	}

	/** A Pi that found its record damaged gets its label from another Pi of the same instance. */
	sightings(): Sighting[] {
		const lines = readIfThere(this.witnessLog)?.split("\n").slice(0, -1) ?? [];
		const all: Sighting[] = lines.map((line) => JSON.parse(line));
		const labels = new Map(all.filter(({ label }) => label).map(({ instance, label }) => [instance, label]));
		return all.map((sighting) => ({ ...sighting, label: labels.get(sighting.instance) }));
	}
}
