import * as z from "zod";
import { Usage } from "../pi/messages.ts";
import type { PiRecord } from "../pi/output.ts";
import { FleetError } from "../protocol/errors.ts";
import { dollars } from "../protocol/text.ts";

/** The field of each event that may carry usage. Subagents and handoffs report theirs as appended entries. */
const CARRIERS = new Map([
	["message_end", "message"],
	["entry_appended", "entry"],
	["compaction_end", "result"],
]);
const Carrier = z.object({ role: z.string().optional(), usage: Usage });

/** What an instance has cost over all its sessions, against its budget. */
export class Spend {
	cost: number;
	budget: number | undefined;
	/** The size of the model's latest request and answer. */
	contextTokens: number | undefined;

	constructor(cost: number, budget: number | undefined) {
		this.cost = cost;
		this.budget = budget;
	}

	/** Returns whether the event carried usage. */
	observe(event: PiRecord): boolean {
		const field = CARRIERS.get(event.type);
		const carrier = field ? Carrier.safeParse(event[field]).data : undefined;
		if (!carrier) return false;
		// Rounding keeps a sum such as 0.1 + 0.2 equal to a budget of 0.3.
		this.cost = Number((this.cost + carrier.usage.cost.total).toFixed(9));
		if (carrier.role === "assistant") this.contextTokens = carrier.usage.totalTokens || this.contextTokens;
		return true;
	}

	/** Set once the budget is used up. */
	get refusal(): FleetError | undefined {
		if (this.budget === undefined || this.cost < this.budget) return undefined;
		return new FleetError(
			"budget_reached",
			`It has spent ${dollars(this.cost)} of its ${dollars(this.budget)} budget.`,
		);
	}
}
