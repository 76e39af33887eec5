import { SIDE_REQUEST } from "../pi/guard-protocol.ts";
import type { DialogRequest } from "../protocol/api/tasks.ts";
import { stepsSpent, type TotalRef } from "../protocol/totals.ts";
import type { Dialogs } from "./dialogs.ts";
import type { RunTracker } from "./run-tracker.ts";
import type { Spend } from "./spend.ts";

/** `upTo` is a point in the instance's own count, in the unit's steps. */
type Allowance = TotalRef & { upTo: number };
type Parts = { spend: Spend; dialogs: Dialogs; runs: RunTracker; abort(cause: string): void };

/**
 * Answers the guard's question before each request. At the instance's own budget, it refuses and aborts the run.
 * Without an allowance under one of its totals, it holds the question, so that the run and its queue stay as they are.
 */
export class SpendGate {
	readonly #parts: Parts;
	/** They are not stored: a new agent has none until its supervisor has counted what the last one spent. */
	readonly #allowances = new Map<string, Allowance>();
	#abortCause: string | undefined;

	constructor(totals: TotalRef[] | undefined, parts: Parts) {
		this.#parts = parts;
		for (const total of totals ?? []) this.#allowances.set(total.id, { ...total, upTo: 0 });
	}

	/** Its part of the agent's state. */
	get state() {
		if (this.#allowances.size === 0) return {};
		const allowances = Object.fromEntries(this.#allowances.values().map(({ id, upTo }) => [id, upTo]));
		if (this.#parts.dialogs.held.size === 0) return { allowances };
		return {
			allowances,
			awaitsAllowance: true,
			doing: "waiting for an allowance",
			waitingOn: "a wait for an allowance",
		};
	}

	/** A question with a timeout is about a request that is better skipped than late. */
	ask({ id, message, timeout }: DialogRequest): void {
		const { spend, dialogs } = this.#parts;
		if (message !== SIDE_REQUEST) this.abortAtBudget();
		if (spend.refusal || this.#isAllowed || timeout)
			dialogs.reply(id, { confirmed: !spend.refusal && this.#isAllowed });
		else dialogs.hold(id);
	}

	/** Returns the instance's own count. */
	allow(allowance: Allowance): number {
		const { spend, dialogs } = this.#parts;
		this.#allowances.set(allowance.id, allowance);
		if (this.#isAllowed && dialogs.held.size > 0) {
			this.abortAtBudget();
			for (const id of dialogs.held) dialogs.reply(id, { confirmed: !spend.refusal });
		}
		return stepsSpent(allowance.unit, spend);
	}

	abortAtBudget(): void {
		const { spend, runs, abort } = this.#parts;
		if (!spend.refusal || !runs.running || runs.abortCause) return;
		this.#abortCause = spend.refusal.message;
		abort(this.#abortCause);
	}

	/** Requests that were in flight at an abort report their cost after it, and the outcome has to include that. */
	charged(): void {
		const { spend, runs } = this.#parts;
		if (!spend.refusal || !runs.abortCause || runs.abortCause !== this.#abortCause) return;
		this.#abortCause = spend.refusal.message;
		runs.abortCause = this.#abortCause;
	}

	get #isAllowed(): boolean {
		return this.#allowances.values().every(({ unit, upTo }) => stepsSpent(unit, this.#parts.spend) < upTo);
	}
}
