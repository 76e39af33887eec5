import type { Charge } from "../../pi/usage.ts";
import type { JobState, JobUsage } from "../../protocol/job.ts";

/** What a job or a run has cost is the growth of its instance's cost since `costBefore`. */
export type Tally = Pick<JobState, "startedAt" | "costBefore" | "costByModel">;

export const newTally = (costBefore: number): Tally => ({
	startedAt: new Date().toISOString(),
	costBefore,
	costByModel: {},
});

export function addCharge({ costByModel }: Tally, charge: Charge | undefined): void {
	if (!charge?.provider || !charge.model || !charge.usage.cost.total) return;
	const name = `${charge.provider}/${charge.model}`;
	costByModel[name] = (costByModel[name] ?? 0) + charge.usage.cost.total;
}

export function usageOf({ startedAt, costBefore, costByModel }: Tally, costNow: number, model?: string): JobUsage {
	const others = Object.entries(costByModel).filter(([name]) => name !== model);
	const cost = Number((costNow - costBefore).toFixed(9));
	return { startedAt, cost, model, ...(others.length > 0 && { otherModels: Object.fromEntries(others) }) };
}
