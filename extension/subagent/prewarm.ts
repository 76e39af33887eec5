import type { Call } from "./parameters.ts";

/** Waiting to count a parallel call's tasks would leave the last of them no time to load. */
const LIKELY_TASKS = 4;

/** A task in a copy brings its own process. An item that is still streaming can be anything. */
const worksInCopy = (item: Call | undefined): boolean => Boolean(item?.isolate || item?.machine);

/** How many children a call may start here at once, judging by as much of it as has streamed. */
export function childrenFor(call: Call): number {
	if (worksInCopy(call)) return 0;
	const tasks = Array.isArray(call.tasks) ? call.tasks : [];
	if (tasks.some(worksInCopy)) return tasks.filter((task) => !worksInCopy(task)).length;
	return tasks.length > 0 ? Math.max(LIKELY_TASKS, tasks.length) : 1;
}

/**
 * A streaming call's first task as a call of its own, once all that is left of it seems to be the task's text.
 * It is a guess, since more fields may follow.
 */
export function firstTaskOf({ chain, ...call }: Call): Call | undefined {
	const item = chain?.[0] ?? call;
	return item.agent && Object.keys(item).at(-1) === "task" ? { ...call, ...item, task: "unknown yet" } : undefined;
}
