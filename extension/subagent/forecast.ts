import type { Call } from "./tools.ts";

/** Waiting to count a parallel call's tasks would leave the last of them no time to load. */
const LIKELY_TASKS = 4;

/** How many children a call may start at once, judging by as much of it as has streamed. */
export const childrenFor = ({ tasks }: Call): number =>
	Array.isArray(tasks) && tasks.length > 0 ? Math.max(LIKELY_TASKS, tasks.length) : 1;

/**
 * A streaming call's first task as a call of its own, once all that is left of it seems to be the task's text.
 * It is a guess, since more fields may follow.
 */
export function firstTaskOf({ chain, ...call }: Call): Call | undefined {
	const item = chain?.[0] ?? call;
	return item.agent && Object.keys(item).at(-1) === "task" ? { ...call, ...item, task: "unknown yet" } : undefined;
}
