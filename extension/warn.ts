import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Pi drops notifications when it has no UI. */
export function warn(ctx: ExtensionContext, message: string): void {
	if (ctx.hasUI) ctx.ui.notify(message, "warning");
	else console.error(`Warning: ${message}`);
}
