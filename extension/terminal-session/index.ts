// Loaded into the Pi that `pi-fleet open` runs. It keeps that Pi the one writer of whatever session it switches to,
// and writes down where it is, so that the instance carries on from there.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { costOfEntries } from "../../pi/usage.ts";
import { messageOf } from "../../protocol/errors.ts";
import { statePaths } from "../../state/paths.ts";
import { claimSession } from "../../state/session-claim.ts";
import { writeJson } from "../../system/files.ts";
import { TERMINAL_SESSION_VARIABLE, type TerminalSession } from "./variable.ts";

const costOf = ({ sessionManager }: ExtensionContext): number => costOfEntries(sessionManager.getEntries());

export default function terminalSession(pi: ExtensionAPI): void {
	const session: TerminalSession = JSON.parse(process.env[TERMINAL_SESSION_VARIABLE] ?? "");
	let costAtStart = 0;

	function report(_event: unknown, ctx: ExtensionContext): void {
		const cost = session.cost + costOf(ctx) - costAtStart;
		const model = ctx.model && `${ctx.model.provider}/${ctx.model.id}`;
		const left = {
			cwd: ctx.cwd,
			sessionFile: ctx.sessionManager.getSessionFile(),
			model,
			thinking: pi.getThinkingLevel(),
			cost,
		};
		writeJson(session.reportFile, left, { durable: false });
		// Each session gets a new copy of this extension, which starts from here.
		process.env[TERMINAL_SESSION_VARIABLE] = JSON.stringify({ ...session, cost });
	}

	pi.on("session_start", (event, ctx) => {
		costAtStart = costOf(ctx);
		report(event, ctx);
	});
	pi.on("turn_end", report);
	pi.on("session_shutdown", report);

	pi.on("session_before_switch", ({ targetSessionFile }, ctx) => {
		try {
			if (targetSessionFile) claimSession(statePaths(session.stateDir), targetSessionFile, session.who);
			return undefined;
		} catch (error) {
			ctx.ui.notify(messageOf(error), "error");
			return { cancel: true };
		}
	});
}
