// Control characters start terminal escapes; the bidirectional overrides reorder what is around them.
const UNSAFE = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

function escaped(character: string): string {
	const hex = character.charCodeAt(0).toString(16);
	return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u${hex}`;
}

/** Text from a user or a model, made safe for a terminal. Line breaks and tabs stay. */
export const printable = (text: string): string =>
	text.replaceAll("\r\n", "\n").replace(UNSAFE, (found) => (found === "\n" || found === "\t" ? found : escaped(found)));

/** As `printable`, on one line of at most `maxLength` characters. */
export function oneLine(text: string, maxLength = Number.POSITIVE_INFINITY): string {
	const line = printable(text.trim().replace(/\s+/g, " "));
	return line.length <= maxLength ? line : `${line.slice(0, maxLength - 1).replace(/\p{Surrogate}$/u, "")}…`;
}

/** The first line that is not blank, as it was written, cut to a length that suits a list. */
export const firstLine = (text: string): string => text.match(/\S.{0,199}/u)?.[0].trimEnd() ?? "";

/** The first line of the task in a subagent's first message, or of any other text. */
export const taskLineOf = (packet: string): string => firstLine(packet.split("\n<task>\n").at(-1) ?? "");

/** `text` as one word of a shell command. */
export const shellWord = (text: string): string =>
	/^[\w./:@%+=,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Shows cents, and more digits only for an amount that would otherwise look like nothing. */
export const dollars = (amount: number): string => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 3 : 2)}`;

/** An amount and its cap, with as many digits as it takes to show that they differ. */
export function dollarsAgainst(amount: number, cap: number): [string, string] {
	const digits = [3, 4, 5, 6].find((count) => amount.toFixed(count) !== cap.toFixed(count));
	if (!digits || dollars(amount) !== dollars(cap)) return [dollars(amount), dollars(cap)];
	return [`$${amount.toFixed(digits)}`, `$${cap.toFixed(digits)}`];
}
