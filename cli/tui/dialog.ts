import {
	type Component,
	Editor,
	type Focusable,
	matchesKey,
	SelectList,
	type TUI,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import type { Answer, Question } from "../../protocol/instance.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import { paint } from "../output.ts";
import { clip, dim, EDITOR_THEME, keyHints } from "./parts.ts";

const VISIBLE_OPTIONS = 8;
/** The dialog's rule and hints, and what a view needs around it. */
const RESERVED_ROWS = 8;

export type DialogSpec = Pick<Question, "method" | "title" | "message" | "options" | "prefill"> & {
	/** What Esc means here. */
	escape: string;
	/** Takes what is typed at a list of options. Without it, y and n answer a confirmation. */
	onTyping?(key: string): void;
};

/** One question in the editor's place. `done` gets undefined for Esc. Text too long for the screen scrolls. */
export class Dialog implements Component, Focusable {
	focused = false;
	readonly #tui: TUI;
	readonly #spec: DialogSpec;
	readonly #done: (answer: Answer | undefined) => void;
	readonly #field: Editor | SelectList;
	#scrolled = 0;
	#page = 1;

	constructor(tui: TUI, spec: DialogSpec, done: (answer: Answer | undefined) => void) {
		this.#tui = tui;
		this.#spec = spec;
		this.#done = done;
		const confirms = spec.method === "confirm";
		const options = confirms ? ["Yes", "No"] : spec.options;
		if (options) {
			const items = options.map((value) => ({ value, label: oneLine(value) }));
			this.#field = new SelectList(items, VISIBLE_OPTIONS, EDITOR_THEME.selectList);
			this.#field.onSelect = ({ value }) => done(confirms ? { confirmed: value === "Yes" } : { value });
		} else {
			this.#field = new Editor(tui, EDITOR_THEME);
			this.#field.setText(printable(spec.prefill ?? ""));
			this.#field.onSubmit = (value) => done({ value });
		}
	}

	handleInput(key: string): void {
		const { method, onTyping } = this.#spec;
		const letter = method === "confirm" && !onTyping && (["y", "n"] as const).find((one) => matchesKey(key, one));
		const navigates = (["up", "down", "enter"] as const).some((one) => matchesKey(key, one));
		if (matchesKey(key, "escape")) this.#done(undefined);
		else if (letter) this.#done({ confirmed: letter === "y" });
		else if (matchesKey(key, "shift+down")) this.#scrolled += this.#page;
		else if (matchesKey(key, "shift+up")) this.#scrolled -= this.#page;
		else if (onTyping && this.#field instanceof SelectList && !navigates) onTyping(key);
		else this.#field.handleInput(key);
	}

	render(width: number): string[] {
		const { title, message, method, onTyping, escape: meaning } = this.#spec;
		if (this.#field instanceof Editor) this.#field.focused = this.focused;
		const field = this.#field.render(width);
		const wrap = (text = "") => (text ? wrapTextWithAnsi(printable(text).replaceAll("\t", "   "), width) : []);
		const text = [...wrap(title).map((line) => paint(["bold", "yellow"], line)), ...wrap(message)];
		this.#page = Math.max(1, this.#tui.terminal.rows - field.length - RESERVED_ROWS);
		this.#scrolled = Math.max(0, Math.min(this.#scrolled, text.length - this.#page));
		const shown = text.slice(this.#scrolled, this.#scrolled + this.#page);
		const position = `lines ${this.#scrolled + 1}-${this.#scrolled + shown.length} of ${text.length}`;
		const hints = {
			...(method === "confirm" && !onTyping && { "y/n": "answer" }),
			enter: this.#field instanceof Editor ? "send" : "choose",
			esc: meaning,
		};
		return [
			dim("─".repeat(width)),
			...shown,
			...(shown.length < text.length ? [clip(keyHints({ "shift+↑↓": position }), width)] : []),
			...field,
			clip(keyHints(hints), width),
		];
	}

	invalidate(): void {}
}
