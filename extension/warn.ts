import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Pi drops notifications when it has no UI. */
export function warn(ctx: ExtensionContext, message: string): void {
	if (ctx.hasUI) ctx.ui.notify(message, "warning");
	else console.error(`Warning: ${message}`);
}

/** Without a UI, Pi's stdout is its answer or its events. */
export function tell(ctx: ExtensionContext, message: string): void {
	if (ctx.hasUI) ctx.ui.notify(message, "info");
	else console.error(message);
}
