// How the guard extension in an instance's Pi talks to the instance-agent and to pi-fleet's own extension.
// After an upgrade a new guard can meet an old agent, which would show a dialog with an unknown title to the user.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** The keys of the guard's statuses, and the titles of its dialogs. */
export const GUARD = {
	session: "pi-fleet:session",
	spent: "pi-fleet:spent",
	spentTokens: "pi-fleet:spent-tokens",
	maySwitch: "pi-fleet:may-switch",
	maySpend: "pi-fleet:may-spend",
	/** Set by pi-fleet's own extension: the names of the background subagents whose results the session lacks. */
	subagents: "pi-fleet:subagents",
};

/**
 * Pi does not say when an extension closes its own dialog. So pi-fleet's extension gives its next dialog a name, and
 * withdraws it by that name. The name ends the key of an empty status, which no other client of Pi would show.
 */
export const DIALOG_STATUS = { name: "pi-fleet:name-dialog:", withdraw: "pi-fleet:withdraw-dialog:" };

/** The message of a `maySpend` dialog about a request that is not a turn. Refusing it leaves the run alone. */
export const SIDE_REQUEST = "side request";

/** An event on Pi's bus, under the name `GUARD.maySpend`. The guard fills in its answer. */
export type SpendQuestion = { allowed?: Promise<boolean>; timeout?: number };

/** The timeout of a question about a request that is skipped, not held, when there is no allowance. */
export const SKIP_AFTER_MS = 10_000;

/**
 * Whether the budget allows an extension's own request to a model. Under a total, this waits for an allowance unless
 * there is a `timeout`. A Pi that is not an instance has no budget.
 */
export async function budgetAllowsRequest(pi: ExtensionAPI, timeout?: number): Promise<boolean> {
	const question: SpendQuestion = { timeout };
	pi.events.emit(GUARD.maySpend, question);
	return question.allowed ?? true;
}

export const allowsSideRequest = ({ ui }: ExtensionContext, timeout?: number): Promise<boolean> =>
	ui.confirm(GUARD.maySpend, SIDE_REQUEST, { timeout });

/** Makes Pi ask before each turn, compaction and cache warming, wherever `applies` says so. */
export function askBeforeSpending(pi: ExtensionAPI, applies: (ctx: ExtensionContext) => boolean = () => true): void {
	// At `turn_start` the prompt is not in the session yet, so a crash during a long pause would lose it.
	pi.on("context", async (_event, ctx) => {
		if (applies(ctx) && !(await ctx.ui.confirm(GUARD.maySpend, ""))) ctx.abort();
	});
	pi.on("session_before_compact", async (_event, ctx) =>
		!applies(ctx) || (await allowsSideRequest(ctx)) ? undefined : { cancel: true },
	);
	pi.on("cache_warming_decision", async (_event, ctx) =>
		!applies(ctx) || (await allowsSideRequest(ctx, SKIP_AFTER_MS)) ? undefined : { action: "stop" },
	);
}
