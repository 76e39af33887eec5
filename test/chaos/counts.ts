import type { Ledger } from "./ledger.ts";

/** What a run counts. One that did nothing, such as a pull that wrote no file, is not counted. */
export const OPERATIONS = [
	...["spawn", "clone", "fork", "move", "stop", "resume", "sleep", "rm", "rm --force", "rm refused for its work", "gc"],
	...["prompt", "prompt --until", "answer", "raise", "handoff", "background result", "foreground result"],
	...["pull", "pull --undo", "pull --branch", "sync", "try", "keep"],
	...[
		"land",
		"land with a check",
		"land refused by its check",
		"land --fix",
		"land with a submodule",
		"planned landing",
	],
	...["exec", "shell", "put", "get", "forward", "start in a sandbox"],
];
/** The operations that `--min` is about. */
export const MAIN_OPERATIONS = ["clone", "move", "pull", "land", "background result"];

export const countOf = (operation: string, completed: Ledger["completed"]): number =>
	completed.filter((done) => done.operation === operation).length;

/** The main operations that have completed fewer than `minimum` times. */
export const shortOf = (minimum: number, completed: Ledger["completed"]): string[] =>
	MAIN_OPERATIONS.filter((operation) => countOf(operation, completed) < minimum);

/** Whether a main operation is so far ahead of the slowest that its CPU time is better spent on the others. */
export const isAhead = (operation: string, completed: Ledger["completed"]): boolean =>
	countOf(operation, completed) > 2 + 1.1 * Math.min(...MAIN_OPERATIONS.map((name) => countOf(name, completed)));

/** `struck` is left out for the operations that are not one request. */
export function countTable(completed: Ledger["completed"]): Record<string, { completed: number; struck?: number }> {
	const rowOf = (operation: string) => {
		const all = completed.filter((done) => done.operation === operation);
		const isRequest = all.some(({ struck }) => struck !== undefined);
		return { completed: all.length, ...(isRequest && { struck: all.filter(({ struck }) => struck).length }) };
	};
	return Object.fromEntries(OPERATIONS.map((operation) => [operation, rowOf(operation)]));
}
