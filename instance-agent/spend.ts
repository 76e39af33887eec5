import type { PiRecord } from "../pi/output.ts";
import { type Prices, UsageMeter } from "../pi/usage.ts";
import { FleetError } from "../protocol/errors.ts";
import { dollars } from "../protocol/text.ts";

/** What an instance has cost over all its sessions, against its budget. */
export class Spend {
	cost: number;
	budget: number | undefined;
	readonly meter: UsageMeter;

	constructor(cost: number, budget: number | undefined, prices: () => Prices | undefined) {
		this.cost = cost;
		this.budget = budget;
		this.meter = new UsageMeter(prices);
	}

	/** Returns whether the event carried usage. */
	observe(event: PiRecord): boolean {
		const charge = this.meter.observe(event);
		this.add(charge?.usage.cost.total);
		return charge !== undefined;
	}

	add(amount = 0): void {
		// Rounding keeps a sum such as 0.1 + 0.2 equal to a budget of 0.3.
		if (amount > 0) this.cost = Number((this.cost + amount).toFixed(9));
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
