import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { warn } from "../warn.ts";

const MARK = "pi-fleet.moved";
/** A copy of the file has another `sessionId`, and is somebody's deliberate choice. */
type Mark = { version: 1; sessionId: string; to: string };

export function markMoved(pi: ExtensionAPI, { sessionManager }: ExtensionContext, to: string): void {
	pi.appendEntry<Mark>(MARK, { version: 1, sessionId: sessionManager.getSessionId(), to });
}

/** Where the conversation went, unless it has been carried on here since. */
function movedTo({ sessionManager }: ExtensionContext): string | undefined {
	for (let entry = sessionManager.getLeafEntry(); entry && entry.type !== "message"; ) {
		const mark = entry.type === "custom" && entry.customType === MARK ? (entry.data as Mark) : undefined;
		if (mark?.sessionId === sessionManager.getSessionId()) return mark.to;
		entry = entry.parentId ? sessionManager.getEntry(entry.parentId) : undefined;
	}
	return undefined;
}

/** `pi -c` opens the latest session, which after a move is the one that left. */
export function askBeforeContinuingMoved(pi: ExtensionAPI): void {
	pi.on("input", async (_event, ctx) => {
		const to = movedTo(ctx);
		if (!to) return undefined;
		const fact = `This conversation was moved to ${to}.`;
		if (await ctx.ui.confirm(fact, "Carry on here too, as a separate copy?")) return undefined;
		warn(ctx, `${fact} Your message was not sent. Use \`pi-fleet attach\` to reach it, or \`pi --fork\` for a copy.`);
		return { action: "handled" };
	});
}
