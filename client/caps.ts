import { FleetError } from "../protocol/errors.ts";
import type { Instance } from "../protocol/instance.ts";
import { oneLine, shellWord } from "../protocol/text.ts";
import { type Limits, totalToChange, UNITS } from "../protocol/totals.ts";

export type Caps = Limits & { budget?: number };
/** Each raises a cap that the instance already has by this much. */
export type CapAdditions = { addBudget?: number; addTotalBudget?: number; addMaxTokens?: number };

/** Turns additions into amounts, so that a request that is sent again does not add twice. */
export async function withAdditions(
	caps: Caps,
	{ addBudget, addTotalBudget, addMaxTokens }: CapAdditions,
	address: string,
	status: () => Promise<Instance>,
): Promise<Caps> {
	if ((addBudget ?? addTotalBudget ?? addMaxTokens) === undefined) return caps;
	const { budget, totals } = await status();
	function raised(cap: number | undefined, more: number, { name, flag }: { name: string; flag: string }): number {
		if (cap !== undefined) return Number((cap + more).toFixed(9));
		throw new FleetError("bad_request", `"${oneLine(address)}" has no ${name} to add to.`, {
			remedy: `To give it one, name the whole amount: \`pi-fleet resume ${shellWord(oneLine(address))} ${flag} ${more}\`.`,
		});
	}
	const limitIn = (unit: keyof typeof UNITS) => caps[UNITS[unit].option] ?? totalToChange(totals, unit)?.limit;
	return {
		...caps,
		...(addBudget !== undefined && {
			budget: raised(caps.budget ?? budget, addBudget, { name: "budget", flag: "--budget" }),
		}),
		...(addTotalBudget !== undefined && { totalBudget: raised(limitIn("dollars"), addTotalBudget, UNITS.dollars) }),
		...(addMaxTokens !== undefined && { maxTokens: raised(limitIn("tokens"), addMaxTokens, UNITS.tokens) }),
	};
}
