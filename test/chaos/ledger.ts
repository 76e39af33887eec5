import { readIfThere } from "./testbed.ts";

/** A job is one conversation, wherever it moves. Its name, such as "j7", starts the label of each of its instances. */
export const jobOf = (label: string | undefined): string | undefined => label?.match(/^j\d+/)?.[0];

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

/** What the harness did and was told, and what the model heard. It holds no verdicts. Times are `Date.now()`. */
export class Ledger {
	/** Those whose spawn or clone was acknowledged. */
	readonly jobs = new Map<string, { parent?: string; askedAt: number }>();
	readonly prompts: Prompt[] = [];
	readonly heard: string[] = [];
	readonly modelRequests: { token: string; at: number; refused: boolean }[] = [];
	/** What the user put into the total of the tree of the job `root`, at its spawn and at each raise. */
	readonly grants: { root: string; dollars: number; at: number }[] = [];
	/** The prompts whose question was given an answer. */
	readonly confirmed = new Set<string>();
	readonly pulls: { job: string; askedAt: number }[] = [];
	readonly moved = new Set<string>();
	/** What may end a run early. With no `job`, it hit a process that had not yet said whose it is. */
	readonly disruptions: { job?: string; from: number; to: number }[] = [];
	/** Damaged on purpose. */
	readonly damaged: string[] = [];
	/** Each supervisor that held a lock, as "pid_started", and those that the harness ended. */
	readonly supervisors = { seen: new Set<string>(), ended: new Set<string>() };
	readonly requests: { action: string; about: string; code: string; message?: string; at: number }[] = [];
	readonly faults: { fault: string; target: string; at: number }[] = [];
	readonly witnessLog: string;

	constructor(witnessLog: string) {
		this.witnessLog = witnessLog;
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
