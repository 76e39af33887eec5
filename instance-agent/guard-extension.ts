// Loaded into each instance's Pi. It shows the agent what Pi's RPC mode does not, and asks before Pi does what the
// agent may have to refuse. It talks through dialogs and statuses, which the agent keeps from clients.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { allowsSideRequest, askBeforeSpending, GUARD, type SpendQuestion } from "../pi/guard-protocol.ts";
import { PACKAGE_COPY_VARIABLE, updatePackageLink } from "../pi/package-copy.ts";
import { recordAllChildren } from "../system/process-records.ts";
import { SANDBOX_VARIABLE } from "../system/sandbox/mark.ts";

/** The rule by which Pi's footer marks a cost with "(sub)". */
function usesSubscription({ model, modelRegistry }: ExtensionContext): boolean {
	if (!model) return false;
	if (model.provider === "kimi-coding") return true;
	return (
		modelRegistry.isUsingOAuth(model) && modelRegistry.getProvider(model.provider)?.auth.oauth?.isSubscription === true
	);
}

function reportSession(ctx: ExtensionContext, news: object = {}): void {
	const { cwd, sessionManager } = ctx;
	const session = { cwd, sessionId: sessionManager.getSessionId(), sessionFile: sessionManager.getSessionFile() };
	ctx.ui.setStatus(GUARD.session, JSON.stringify({ ...session, ...news, subscription: usesSubscription(ctx) }));
}

export default function guard(pi: ExtensionAPI): void {
	recordAllChildren();
	let session: ExtensionContext | undefined;
	pi.on("session_start", (_event, ctx) => {
		session = ctx;
		reportSession(ctx, { contextTokens: ctx.getContextUsage()?.tokens ?? undefined });
	});
	// Pi loads its extensions again for the next session.
	pi.on("session_shutdown", ({ reason }) => {
		const copy = process.env[PACKAGE_COPY_VARIABLE];
		if (copy && reason !== "quit" && !process.env[SANDBOX_VARIABLE]) updatePackageLink(copy);
	});
	pi.on("model_select", (_event, ctx) => reportSession(ctx));
	// Only these headers say when a limit resets. They go in the session's report, which an older agent hides too.
	pi.on("after_provider_response", ({ status, headers }, ctx) => {
		const limits = Object.entries(headers).filter(([name]) => /retry-after|ratelimit|^x-codex-/.test(name));
		if (status >= 400) reportSession(ctx, { errorResponse: { status, headers: Object.fromEntries(limits) } });
	});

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
