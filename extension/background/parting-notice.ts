// Pi clears its screen when a session ends, so a notice about that session is shown afterwards.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { warn } from "../warn.ts";

/** Pi loads its extensions anew for each session, so only the process outlasts one. */
const NOTICE = Symbol.for("pi-fleet.parting-notice");
const host = globalThis as { [NOTICE]?: string };

export function leaveNotice(ctx: ExtensionContext, reason: string, notice: string): void {
	if (reason !== "quit") host[NOTICE] = notice;
	else if (ctx.mode === "tui") process.once("exit", () => console.error(notice));
}

export function showLeftNotice(ctx: ExtensionContext): void {
	if (host[NOTICE]) warn(ctx, host[NOTICE]);
	host[NOTICE] = undefined;
}
