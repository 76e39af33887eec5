// Loaded into each instance's Pi. It shows the agent what Pi's RPC mode does not, and asks before Pi does what the
// agent may have to refuse. It talks through dialogs and statuses, which the agent keeps from clients.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { allowsSideRequest, askBeforeSpending, GUARD, type SpendQuestion } from "../pi/guard-protocol.ts";
import { PACKAGE_COPY_VARIABLE, updatePackageLink } from "../pi/package-copy.ts";
import { recordAllChildren } from "../system/process-records.ts";

/** The rule by which Pi's footer marks a cost with "(sub)". */
function usesSubscription({ model, modelRegistry }: ExtensionContext): boolean {
	if (!model) return false;
	if (model.provider === "kimi-coding") return true;
	return (
		modelRegistry.isUsingOAuth(model) && modelRegistry.getProvider(model.provider)?.auth.oauth?.isSubscription === true
	);
}

function reportSession(ctx: ExtensionContext, contextTokens?: number): void {
	const { cwd, sessionManager } = ctx;
	const session = { cwd, sessionId: sessionManager.getSessionId(), sessionFile: sessionManager.getSessionFile() };
	ctx.ui.setStatus(GUARD.session, JSON.stringify({ ...session, contextTokens, subscription: usesSubscription(ctx) }));
}

export default function guard(pi: ExtensionAPI): void {
	recordAllChildren();
	let session: ExtensionContext | undefined;
	pi.on("session_start", (_event, ctx) => {
		session = ctx;
		reportSession(ctx, ctx.getContextUsage()?.tokens ?? undefined);
	});
	// Pi loads its extensions again for the next session.
	pi.on("session_shutdown", ({ reason }) => {
		const copy = process.env[PACKAGE_COPY_VARIABLE];
		if (copy && reason !== "quit") updatePackageLink(copy);
	});
	pi.on("model_select", (_event, ctx) => reportSession(ctx));

	pi.on("session_before_switch", async ({ targetSessionFile }, ctx) => {
		if (!targetSessionFile || (await ctx.ui.confirm(GUARD.maySwitch, targetSessionFile))) return undefined;
		return { cancel: true };
	});

	askBeforeSpending(pi);
	pi.on("session_before_tree", async ({ preparation }, ctx) =>
		!preparation.userWantsSummary || (await allowsSideRequest(ctx)) ? undefined : { cancel: true },
	);
	// No RPC event carries the cost of a branch's summary.
	pi.on("session_tree", ({ summaryEntry }, ctx) => {
		if (!summaryEntry?.usage) return;
		ctx.ui.setStatus(GUARD.spent, String(summaryEntry.usage.cost.total));
		ctx.ui.setStatus(GUARD.spentTokens, String(summaryEntry.usage.totalTokens));
	});
	pi.events.on(GUARD.maySpend, (data) => {
		const question = data as SpendQuestion;
		question.allowed = session && allowsSideRequest(session, question.timeout);
	});
}
