import { Message, textOf } from "../pi/messages.ts";
import type { PiRecord } from "../pi/output.ts";
import { UsageMeter } from "../pi/usage.ts";
import type { JobUsage } from "../protocol/job.ts";
import { firstLine } from "../protocol/text.ts";
import { addCharge, newTally, type Tally, usageOf } from "./job/tally.ts";
import type { LiveSession } from "./live-session.ts";
import type { RunTracker } from "./run-tracker.ts";
import type { Spend } from "./spend.ts";

const UNKNOWN_CAUSE = "A run with no prompt";

type Parts = { runs: RunTracker; spend: Spend; session: LiveSession };

/** Counts the cost of a run that is part of no job, such as one that a background result starts, so that `report` has it. */
export class UnpromptedRun {
	readonly #parts: Parts;
	readonly #meter = new UsageMeter(() => undefined);
	#tally: Tally | undefined;
	#cause: string | undefined;

	constructor(parts: Parts) {
		this.#parts = parts;
	}

	/** Undefined unless such a run is under way. */
	get usage(): JobUsage | undefined {
		const { spend, session } = this.#parts;
		const cause = this.#cause || UNKNOWN_CAUSE;
		return this.#tally && { ...usageOf(this.#tally, spend.cost, session.facts.model), cause };
	}

	/** Call after any change, and before the next job opens. A run that has ended gets its usage in its outcome. */
	update({ hasJob }: { hasJob: boolean }): void {
		const { runs, spend } = this.#parts;
		if (runs.running) {
			if (!hasJob) this.#tally ??= newTally(spend.cost);
			return;
		}
		if (this.#tally && runs.last) runs.last = { ...runs.last, usage: this.usage };
		this.#tally = this.#cause = undefined;
	}

	observe(event: PiRecord): void {
		if (!this.#tally) return;
		addCharge(this.#tally, this.#meter.observe(event));
		const message = event.type === "message_end" && !this.#cause && Message.safeParse(event.message).data;
		if (message && ["user", "custom"].includes(message.role))
			this.#cause = firstLine(textOf(message)).replace(/^#+ /, "");
	}

	/** The tally for a job that opens now. One that is steered into this run takes over what the run has cost so far. */
	handOver(): Tally {
		const tally = this.#tally ?? newTally(this.#parts.spend.cost);
		this.#tally = undefined;
		return tally;
	}
}
