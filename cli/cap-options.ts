// The flags that cap spending.
import { type Command, InvalidArgumentError } from "commander";
import type { ResumeOptions } from "../client/fleet-client.ts";
import type { Instance } from "../protocol/instance.ts";
import { dollarsAgainst } from "../protocol/text.ts";
import { type Total, totalInWords, totalToChange, UNITS, Unit } from "../protocol/totals.ts";
import { positiveInteger, positiveNumber } from "./action.ts";

type Parse = (text: string) => number;

/** For a new instance, which has no cap to add to. */
const wholeAmount = (parse: Parse) => (text: string) => {
	if (text.includes("+")) throw new InvalidArgumentError("Give a total. Only `resume` adds to a budget.");
	return parse(text);
};

export const newBudget = wholeAmount(positiveNumber);

export const withTotalOptions = (command: Command): Command =>
	command
		.option("--total-budget <usd>", "pause it and all that descends from it once they have spent this much", newBudget)
		.option("--max-tokens <n>", "the same in tokens, for models with no price", wholeAmount(positiveInteger));

/** Each flag of `resume` parses to the option of the SDK that it stands for. */
export type CapFlags = Partial<Record<"budget" | "totalBudget" | "maxTokens", ResumeOptions>>;

const change = (parse: Parse, set: keyof ResumeOptions, add: keyof ResumeOptions) => (text: string) => {
	const amount = text.trim().replace(/^(\$?)\+/, "$1");
	return { [amount === text.trim() ? set : add]: parse(amount) };
};

export const withCapChanges = (command: Command): Command =>
	command
		.option(
			"--budget <usd>",
			"the new cap on what it spends itself; +1 is one dollar more",
			change(positiveNumber, "budget", "addBudget"),
		)
		.option(
			"--total-budget <usd>",
			"the new cap on what its tree spends, or +USD",
			change(positiveNumber, "totalBudget", "addTotalBudget"),
		)
		.option(
			"--max-tokens <n>",
			"the new cap on the tokens of its tree, or +N",
			change(positiveInteger, "maxTokens", "addMaxTokens"),
		);

/** Says what the caps that `resume` was asked to change are now. */
export function changedCaps({ cost, budget, totals }: Instance, flags: CapFlags): string[] {
	const lines = Unit.options
		.flatMap((unit): Total | [] => (flags[UNITS[unit].option] && totalToChange(totals, unit)) || [])
		.map((total) => `Its tree has spent ${totalInWords(total)}, its new ${UNITS[total.unit].name}.`);
	if (!flags.budget || budget === undefined) return lines;
	return [`It has spent ${dollarsAgainst(cost, budget).join(" of ")}, its new budget.`, ...lines];
}
