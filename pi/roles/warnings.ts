export type Warning = { file: string; problem: string };

/** How each kind of warning begins: an agent that is missing, one that is hidden, one that lacks a tool. */
const WORST_FIRST = [/^not /, /^duplicate /, /^(tools? |this Pi has no tool)/];
/** A field that only another program reads, and a file that is probably not an agent. */
const LEAST = [/^field /, /^skipped: /];

function rankOf({ problem }: Warning): number {
	const among = (patterns: RegExp[]) => patterns.findIndex((pattern) => pattern.test(problem));
	return among(WORST_FIRST) >= 0 ? among(WORST_FIRST) : WORST_FIRST.length + 1 + among(LEAST);
}

export const worstFirst = (warnings: readonly Warning[]): Warning[] =>
	warnings.toSorted((a, b) => rankOf(a) - rankOf(b));
