// Small pieces that both views are drawn with.
import { type Component, type EditorTheme, truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import { type Instance, workInWords } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { paint } from "../output.ts";
import { currentAnswer, failuresNote, outcomeOf, whyOf } from "../views/instance.ts";

export const dim = (text: string): string => paint("dim", text);
export const clip = (text: string, width: number): string => truncateToWidth(text, width, "…");
export const pad = (text: string, width: number): string => truncateToWidth(text, width, "…", true);
export const joined = (...parts: (string | false | 0 | undefined)[]): string => parts.filter(Boolean).join(dim(" · "));

/** `left` and `right` at the two ends of a line. `left` gives way first. */
export function spread(left: string, right: string, width: number): string {
	const room = width - visibleWidth(right) - 1;
	return room < 10 ? clip(left, width) : `${pad(left, room)} ${right}`;
}

/** Lines that are worked out at each frame, and cut at the screen's edge. */
export const lines = (draw: (width: number) => (string | false | undefined)[]): Component => ({
	render: (width) => draw(width).flatMap((line) => (typeof line === "string" ? clip(line, width) : [])),
	invalidate() {},
});

export const keyHints = (hints: Record<string, string>): string =>
	Object.entries(hints)
		.map(([key, what]) => `${paint("bold", key)} ${dim(what)}`)
		.join("  ");

export const alarm = (text: string): string => paint(["bold", "red"], text);

export const EDITOR_THEME: EditorTheme = {
	borderColor: dim,
	selectList: {
		selectedPrefix: (text) => paint("cyan", text),
		selectedText: (text) => paint("cyan", text),
		description: dim,
		scrollInfo: dim,
		noMatch: dim,
	},
};

/** What it is doing now, or else how its last run ended and why it is in its state. */
export function newsOf(instance: Instance): string {
	const { unreachableSince, activity, lastOutcome, lastError, unread } = instance;
	if (unreachableSince) return joined(unread && outcomeOf(instance), dim(whyOf(instance)));
	if (activity === "waiting") return paint("yellow", whyOf(instance));
	if (activity === "working") return whyOf(instance);
	const failures = failuresNote(instance);
	return joined(
		lastOutcome && outcomeOf(instance),
		failures && alarm(failures),
		whyOf(instance) || oneLine(lastError ?? ""),
		workInWords(instance.work),
	);
}

/** For `top`, which does not show the conversation itself. */
export const newsAndAnswerOf = (instance: Instance): string => joined(newsOf(instance), currentAnswer(instance));
