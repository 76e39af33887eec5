import { BorderedLoader } from "@earendil-works/pi-coding-agent";
import type { SlashInvocation } from "./invocation.ts";

/** Runs `work` behind a loader in Pi's terminal, where nothing can be typed meanwhile and Escape cancels. */
export async function withSpinner<T>(
	{ ctx, signal, cancel }: SlashInvocation,
	message: string,
	work: () => Promise<T>,
): Promise<T> {
	signal.throwIfAborted();
	if (ctx.mode !== "tui") return work();
	const { outcome } = await ctx.ui.custom<{ outcome: Promise<T> }>((tui, theme, _keys, done) => {
		const loader = new BorderedLoader(tui, theme, message);
		loader.onAbort = cancel;
		const outcome = work();
		const finish = () => done({ outcome });
		outcome.then(finish, finish);
		return loader;
	});
	return outcome;
}
