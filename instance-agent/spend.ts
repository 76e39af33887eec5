import type { PiRecord } from "../pi/output.ts";
import { type Prices, tokensOf, UsageMeter } from "../pi/usage.ts";
import type { Usage } from "../protocol/api/tasks.ts";
import { FleetError } from "../protocol/errors.ts";
import { dollarsAgainst } from "../protocol/text.ts";
import type { Spending } from "../protocol/totals.ts";

/** What an instance has cost over all its sessions, against its budget. */
export class Spend {
	cost: number;
	tokens: number;
	budget: number | undefined;
	/** Counts against the budget, but not against a total, under which each child has its own allowance. */
	childCost = 0;
	readonly meter: UsageMeter;

	constructor({ cost, tokens = 0 }: Spending, budget: number | undefined, prices: () => Prices | undefined) {
		this.cost = cost;
		this.tokens = tokens;
		this.budget = budget;
		this.meter = new UsageMeter(prices);
	}

	/** Returns whether the event carried usage. */
	observe(event: PiRecord): boolean {
		const charge = this.meter.observe(event);
		this.charge(charge?.usage);
		return charge !== undefined;
	}

	charge(usage: Usage | undefined): void {
		if (usage) this.add({ cost: usage.cost.total, tokens: tokensOf(usage) });
	}

	add({ cost, tokens = 0 }: Spending): void {
		if (tokens > 0) this.tokens += tokens;
		// Rounding keeps a sum such as 0.1 + 0.2 equal to a budget of 0.3.
		if (cost > 0) this.cost = Number((this.cost + cost).toFixed(9));
	}

	/** Set once its own budget is used up. A total never refuses, but makes requests wait. */
	get refusal(): FleetError | undefined {
		const cost = Number((this.cost + this.childCost).toFixed(9));
		if (this.budget === undefined || cost < this.budget) return undefined;
		const [spent, budget] = dollarsAgainst(cost, this.budget);
		return new FleetError("budget_reached", `It has spent ${spent} of its ${budget} budget.`);
	}
}
