// A total caps what a tree of instances spends together. `--total-budget` makes one in dollars, and `--max-tokens` one
// in tokens. An instance can be under several, and sends a request only when each of them allows it.
import * as z from "zod";
import { dollarsAgainst, oneLine, shellWord } from "./text.ts";

const MAX_DOLLARS = 1_000_000;

export const Unit = z.enum(["dollars", "tokens"]);
export type Unit = z.infer<typeof Unit>;

/** Names a total. The id also names a file. */
export const TotalRef = z.object({ id: z.uuid(), unit: Unit });
export type TotalRef = z.infer<typeof TotalRef>;

/** What clients see of a total, as far as the instance's machine has heard. */
export const Total = TotalRef.extend({
	/** Absent until this machine has heard from one that knows it. */
	limit: z.number().optional(),
	spent: z.number().default(0),
	/** The machines that hold some of what is left and cannot be reached. */
	heldBy: z.array(z.string()).optional(),
});
export type Total = z.infer<typeof Total>;

/** The limits in a request. */
export const Limits = z.object({
	totalBudget: z.number().positive().max(MAX_DOLLARS).optional(),
	maxTokens: z.int().positive().optional(),
});
export type Limits = z.infer<typeof Limits>;
export const LIMIT_FEATURES = { totalBudget: "totals", maxTokens: "totals" } as const;

/** `steps` is how many of the whole numbers that are shared out make one unit. Whole numbers add up exactly. */
export const UNITS = {
	dollars: { option: "totalBudget", flag: "--total-budget", name: "total budget", steps: 1e9 },
	tokens: { option: "maxTokens", flag: "--max-tokens", name: "token limit", steps: 1 },
} as const;

export const limitsIn = (limits: Limits): { unit: Unit; limit: number }[] =>
	Unit.options.flatMap((unit) => {
		const limit = limits[UNITS[unit].option];
		return limit === undefined ? [] : { unit, limit };
	});

export type Spending = { cost: number; tokens?: number };

export const toSteps = (unit: Unit, amount: number): number => Math.round(amount * UNITS[unit].steps);
export const stepsSpent = (unit: Unit, { cost, tokens = 0 }: Spending): number =>
	toSteps(unit, unit === "dollars" ? cost : tokens);

/** Each total once, in the order of first mention. No totals is undefined, which an older peer can take. */
export function joinTotals(...lists: (TotalRef[] | undefined)[]): TotalRef[] | undefined {
	const byId = new Map(lists.flatMap((list = []) => list.map(({ id, unit }) => [id, { id, unit }] as const)));
	return byId.size > 0 ? [...byId.values()] : undefined;
}

export const isReached = ({ limit, spent }: Total): boolean => limit !== undefined && spent >= limit;

/** The total that `resume` changes: the one that pauses the instance, or else the latest that it joined. */
export function totalToChange(totals: Total[] | undefined, unit: Unit): Total | undefined {
	const inUnit = totals?.filter((total) => total.unit === unit) ?? [];
	return inUnit.findLast(isReached) ?? inUnit.at(-1);
}

/** Such as "$4.10 of $5.00" or "1,200 of 50,000 tokens". */
export function totalInWords({ unit, spent, limit }: Total): string {
	if (limit === undefined) return "not known on its machine yet";
	if (unit === "tokens") return `${spent.toLocaleString("en")} of ${limit.toLocaleString("en")} tokens`;
	return dollarsAgainst(spent, limit).join(" of ");
}

/** The command that doubles a total that is reached. `name` is the address of any instance under it. */
export function raiseCommand({ unit, spent, limit = 0 }: Total, name: string): string {
	const raised = 2 * limit > spent ? 2 * limit : Math.ceil(spent + limit);
	return `pi-fleet resume ${shellWord(oneLine(name))} ${UNITS[unit].flag} ${raised}`;
}
