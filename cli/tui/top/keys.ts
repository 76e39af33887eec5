import { visibleWidth } from "@earendil-works/pi-tui";
import { keyHints } from "../parts.ts";

/** Most useful first. Each has a word for the bottom line and a sentence for `?`. */
const KEYS = [
	["↵", "attach", "Join the conversation"],
	["p", "prompt", "Send a prompt"],
	["a", "answer", "Answer a question"],
	["d", "diff", "Show what it changed in its copy"],
	["u", "pull", "Pull those changes into the checkout"],
	["s", "stop", "Stop it"],
	["r", "resume", "Start it again"],
	["c", "clone", "Clone it"],
	["x", "remove", "Remove it"],
	["/", "filter", "Show only the rows that match; Esc clears"],
] as const;

export const HELP = [
	...KEYS.map(([key, , meaning]) => `${key}  ${meaning}`),
	"q  Quit; instances carry on",
	"↑ ↓ j k PgUp PgDn g G  Choose a row",
].join("\n");

/** As many keys as fit. `?` and `q` are always among them. */
export function hintsFor(width: number, count: number = KEYS.length): string {
	const line = keyHints({ ...Object.fromEntries(KEYS.slice(0, count)), "?": "help", q: "quit" });
	return count === 0 || visibleWidth(line) <= width ? line : hintsFor(width, count - 1);
}
