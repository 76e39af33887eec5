// A total can hold a repair up for hours, so whoever waits for one is told why, and how to raise it.
import { WAITING_FOR_INSTANCE } from "../../protocol/api/land.ts";
import { type Instance, isPaused, whyPaused } from "../../protocol/instance.ts";
import type { Located } from "../pull/follow-move.ts";
import type { Report } from "../transfer/progress.ts";

/** The step to show in place of a plain wait, if a total holds up the instance or the subagents that it awaits. */
export function pauseStep({ site }: Located, now: Instance): string | undefined {
	const name = site.isHere ? now.label : `${site.name}:${now.label}`;
	const why = isPaused(now) || now.backgroundTasks ? whyPaused(now, name) : undefined;
	return why && `${name} waits, ${why}`;
}

/** While `waiting` lasts, reports each pause, and `step` again when the pause is over. */
export function reportingPauses<T>(
	waiting: Promise<T>,
	step: string,
	located: Located,
	{ report, signal }: { report: Report; signal: AbortSignal },
): Promise<T> {
	const over = new AbortController();
	async function follow() {
		const target = { instance: located.instance.id };
		let shown = step;
		for await (const now of located.site.endpoint.stream("track", target, AbortSignal.any([signal, over.signal]))) {
			const next = pauseStep(located, now) ?? step;
			if (next !== shown) report({ step: next, code: WAITING_FOR_INSTANCE });
			shown = next;
		}
	}
	// Whatever ends the stream early also ends `waiting`, which has the error to tell.
	follow().catch(() => {});
	return waiting.finally(() => over.abort());
}
