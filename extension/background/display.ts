// What the person sees of background subagents: a line for each, and their questions.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { truncateToWidth } from "@earendil-works/pi-tui";
import { DialogRequest } from "../../protocol/api/tasks.ts";
import type { Question } from "../../protocol/instance.ts";
import { dollars, oneLine } from "../../protocol/text.ts";
import type { ChildQuestions } from "../subagent/questions.ts";
import { tell } from "../warn.ts";
import type { Child, Children } from "./children.ts";

const WIDGET = "pi-fleet.subagents";

export function stateOf({ deliveredAs, view }: Child): string {
	if (deliveredAs) return deliveredAs;
	if (view?.result) return `${view.result.status}, result on its way`;
	return view?.isEnding ? "finishing" : oneLine(view?.doing ?? "starting", 80);
}

/** The most useful facts come first, since the line is cut to the terminal's width. */
export function lineOf(child: Child): string {
	const { name, task, view, plan } = child;
	const facts = [stateOf(child), view && dollars(view.cost), plan.machine && `on ${plan.machine}`, oneLine(task, 80)];
	return oneLine(`${name}: ${facts.filter(Boolean).join(" · ")}`);
}

export class Display {
	readonly #ctx: ExtensionContext;
	readonly #children: Children;
	readonly #dialogs: ChildQuestions;
	readonly #questions = new Map<string, AbortController>();
	#shown = "";

	constructor(ctx: ExtensionContext, children: Children, dialogs: ChildQuestions) {
		this.#ctx = ctx;
		this.#children = children;
		this.#dialogs = dialogs;
	}

	update(children = this.#children.awaited): void {
		const { problem } = this.#children;
		const lines = children.map((child) => `${child.view?.questions ? "?" : "●"} ${lineOf(child)}`);
		this.#show(problem && lines.length > 0 ? [...lines, oneLine(problem)] : lines);

		const open = children.flatMap((child) => (child.view?.questions ?? []).map((question) => ({ child, question })));
		for (const [id, closing] of this.#questions) {
			if (open.some(({ question }) => question.id === id)) continue;
			closing.abort();
			this.#questions.delete(id);
		}
		for (const { child, question } of open) if (!this.#questions.has(question.id)) void this.#ask(child, question);
	}

	#show(lines: string[]): void {
		const { ui, mode } = this.#ctx;
		if (lines.join("\n") === this.#shown) return;
		this.#shown = lines.join("\n");
		const place = { placement: "belowEditor" } as const;
		if (lines.length === 0) ui.setWidget(WIDGET, undefined);
		else if (mode !== "tui") ui.setWidget(WIDGET, lines, place);
		else
			ui.setWidget(
				WIDGET,
				(_tui, theme) => ({
					render: (width) =>
						lines.map((line) =>
							theme.fg(line.startsWith("?") ? "warning" : "muted", truncateToWidth(line, width, "…")),
						),
					invalidate() {},
				}),
				place,
			);
	}

	async #ask({ name, view }: Child, question: Question): Promise<void> {
		const closing = new AbortController();
		this.#questions.set(question.id, closing);
		const { connection, parent } = this.#children;
		const request = DialogRequest.safeParse({ ...question, type: "extension_ui_request" }).data;
		// A dialog of an instance's own would be in the inbox a second time.
		if (parent.instance || !this.#ctx.hasUI || !request || !view?.address) {
			tell(this.#ctx, oneLine(`Subagent ${name} asks: ${question.title} \`pi-fleet inbox\` shows how to answer.`));
			return;
		}
		const answer = await this.#dialogs.ask(request, name, this.#ctx, closing.signal);
		if (closing.signal.aborted) return;
		const params = { instance: view.address, questionId: question.id, answer, commandId: crypto.randomUUID() };
		// Someone else has answered first, or the question stays in the inbox.
		await connection.call("answer", (ageMs) => ({ ...params, ageMs })).catch(() => {});
	}
}
