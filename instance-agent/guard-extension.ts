// Loaded into each instance's Pi. It shows the agent what Pi's RPC mode does not, and asks before Pi does what the
// agent may have to refuse. It talks through dialogs and statuses, which the agent keeps from clients.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { recordAllChildren } from "../system/process-records.ts";

export const GUARD = { session: "pi-fleet:session", maySwitch: "pi-fleet:may-switch", maySpend: "pi-fleet:may-spend" };

export default function guard(pi: ExtensionAPI): void {
	recordAllChildren();
	pi.on("session_start", (_event, ctx) => {
		const { cwd, sessionManager } = ctx;
		const session = { cwd, sessionId: sessionManager.getSessionId(), sessionFile: sessionManager.getSessionFile() };
		ctx.ui.setStatus(GUARD.session, JSON.stringify(session));
	});

	pi.on("session_before_switch", async ({ targetSessionFile }, ctx) => {
		if (!targetSessionFile || (await ctx.ui.confirm(GUARD.maySwitch, targetSessionFile))) return undefined;
		return { cancel: true };
	});

	pi.on("turn_start", async (_event, ctx) => {
		if (!(await ctx.ui.confirm(GUARD.maySpend, ""))) ctx.abort();
	});
}
