import { type AssistantMessage, parseStreamingJson } from "@earendil-works/pi-ai";
import * as pi from "@earendil-works/pi-coding-agent";
import { type Component, Container, Spacer, Text, type TUI } from "@earendil-works/pi-tui";
import { renderers as subagent } from "../../../extension/subagent/render.ts";
import { messageOf } from "../../../protocol/errors.ts";
import { oneLine, plural, printable } from "../../../protocol/text.ts";
import { paint } from "../../output.ts";
import { dim } from "../parts.ts";
import { plain, withControlsEscaped } from "./escape-controls.ts";

type Event = pi.JsonAgentSessionEvent;
type Message = Extract<Event, { type: "message_end" }>["message"];
type Delta = Extract<Event, { type: "message_update" }>["assistantMessageEvent"];
type ToolResult = Parameters<pi.ToolExecutionComponent["updateResult"]>[0];
type Expandable = Component & { setExpanded?(expanded: boolean): void };
/** The message being streamed. `args` holds the JSON so far of each tool call, by its place in the content. */
type Draft = {
	message: AssistantMessage;
	view: pi.AssistantMessageComponent;
	args: Map<number, DraftCall>;
	stale: boolean;
};
type DraftCall = { view: pi.ToolExecutionComponent; json: string };

/** Laying out more than this would make a long session slow to join and to resize. */
export const MAX_SHOWN = 500;
const NOTICE_COLOURS = { info: "dim", warning: "yellow", error: "red" } as const;
const TOOLS = [
	pi.createBashToolDefinition,
	pi.createEditToolDefinition,
	pi.createFindToolDefinition,
	pi.createGrepToolDefinition,
	pi.createLsToolDefinition,
	pi.createReadToolDefinition,
	pi.createWriteToolDefinition,
];

class Notice extends Text {}

/** A conversation, drawn by Pi's own components from Pi's entries and events. */
export class Chat extends Container {
	readonly #tui: TUI;
	readonly #cwd: string;
	readonly #renderers: Map<string, ConstructorParameters<typeof pi.ToolExecutionComponent>[4]>;
	readonly #openCalls = new Map<string, pi.ToolExecutionComponent>();
	readonly #heading = new Text("", 1, 0);
	#draft: Draft | undefined;
	#expanded = false;
	#omitted = 0;

	constructor(tui: TUI, cwd: string) {
		super();
		this.#tui = tui;
		this.#cwd = printable(cwd);
		this.#renderers = new Map(TOOLS.map((create) => create(this.#cwd)).map((tool) => [tool.name, tool]));
		this.#renderers.set("subagent", subagent);
		this.addChild(this.#heading);
	}

	/** Starts again from the session's entries. The latest notices are in no session, so they are carried over. */
	load(entries: pi.SessionEntry[], omitted: number): void {
		const notices = this.children.slice(this.children.findLastIndex((child) => !(child instanceof Notice)) + 1);
		this.children = [this.#heading];
		this.#openCalls.clear();
		this.#draft = undefined;
		this.#omitted = 0;
		this.#omit(omitted);
		for (const entry of entries) {
			this.#tolerate(() => {
				for (const message of pi.sessionEntryToContextMessages(entry)) this.#addMessage(message);
			});
		}
		for (const notice of notices) this.add(notice);
	}

	observe(event: Event): void {
		this.#tolerate(() => this.#apply(event));
	}

	/** Extensions and older Pis write shapes that the components do not expect. One of those must not hide the rest. */
	#tolerate(draw: () => void): void {
		try {
			draw();
		} catch (error) {
			this.add(new Text(dim(`\n[A message could not be shown: ${oneLine(messageOf(error), 200)}]`), 1, 0));
		}
	}

	#apply(event: Event): void {
		switch (event.type) {
			case "message_start":
				if (event.message.role === "assistant") this.#beginDraft(event.message);
				break;
			case "message_update":
				if (this.#draft) this.#extendDraft(this.#draft, withControlsEscaped(event.assistantMessageEvent));
				break;
			case "message_end":
				this.#addMessage(event.message);
				break;
			case "tool_execution_start":
				this.#openCalls.get(event.toolCallId)?.markExecutionStarted();
				break;
			case "tool_execution_update":
				this.#openCalls.get(event.toolCallId)?.updateResult({ ...plain(event.partialResult), isError: false }, true);
				break;
			case "tool_execution_end": {
				const { toolCallId, result, isError, durationMs } = event;
				this.#finishCall(toolCallId, { ...result, isError, durationMs });
				break;
			}
			case "compaction_end":
				// Whoever asked for one is told in the response.
				if (event.errorMessage && event.reason !== "manual") this.notify(event.errorMessage, "error");
				if (event.result) this.#addMessage({ ...event.result, role: "compactionSummary", timestamp: Date.now() });
				break;
		}
	}

	notify(text: string, level: keyof typeof NOTICE_COLOURS = "info"): void {
		this.add(new Notice(`\n${paint(NOTICE_COLOURS[level] ?? "dim", plain(text))}`, 1, 0));
	}

	add<View extends Expandable>(view: View): View {
		if (this.#expanded) view.setExpanded?.(true);
		this.addChild(view);
		// In batches, since each cut moves the text under someone who has scrolled back.
		if (this.children.length > 2 * MAX_SHOWN) this.#omit(this.children.splice(1, MAX_SHOWN).length);
		this.#tui.requestRender();
		return view;
	}

	toggleExpanded(): void {
		this.#expanded = !this.#expanded;
		for (const child of this.children as Expandable[]) child.setExpanded?.(this.#expanded);
	}

	/** Many deltas can arrive between two frames, so the draft is laid out here and not for each. */
	override render(width: number): readonly string[] {
		if (this.#draft?.stale) {
			const { view, message, args } = this.#draft;
			view.updateContent({ ...message, content: message.content.filter(Boolean) }, true);
			for (const call of args.values()) call.view.updateArgs(withControlsEscaped(parseStreamingJson(call.json)));
			this.#draft.stale = false;
		}
		return super.render(width);
	}

	#omit(count: number): void {
		this.#omitted += count;
		const text = `… ${plural(this.#omitted, "earlier item")}. \`pi-fleet logs\` prints them all.`;
		this.#heading.setText(this.#omitted > 0 ? dim(text) : "");
	}

	#addMessage(raw: Message): void {
		if (raw.role === "toolResult") {
			this.#finishCall(raw.toolCallId, raw);
			return;
		}
		const message = withControlsEscaped(raw);
		switch (message.role) {
			case "user": {
				this.#abandonCalls();
				const { content } = message;
				const parts =
					typeof content === "string" ? [content] : content.map((part) => ("text" in part ? part.text : "[image]"));
				const view = this.add(new Container());
				view.addChild(new Spacer(1));
				view.addChild(new pi.UserMessageComponent(parts.join("\n")));
				break;
			}
			case "assistant":
				this.#finishAssistant(message);
				break;
			case "bashExecution": {
				const view = this.add(new pi.BashExecutionComponent(message.command, this.#tui, message.excludeFromContext));
				view.appendOutput(message.output);
				view.setComplete(message.exitCode, message.cancelled);
				break;
			}
			case "custom":
				if (message.display) this.add(new pi.CustomMessageComponent(message));
				break;
			case "compactionSummary":
				this.add(new pi.CompactionSummaryMessageComponent(message));
				break;
			case "branchSummary":
				this.add(new pi.BranchSummaryMessageComponent(message));
				break;
		}
	}

	#beginDraft(message: AssistantMessage): Draft {
		this.#abandonCalls();
		const view = this.add(new pi.AssistantMessageComponent());
		this.#draft = { message: { ...withControlsEscaped(message), content: [] }, view, args: new Map(), stale: false };
		return this.#draft;
	}

	#extendDraft(draft: Draft, delta: Delta): void {
		const { content } = draft.message;
		if (delta.type === "text_delta" || delta.type === "thinking_delta") {
			const block = content[delta.contentIndex];
			const text =
				(block?.type === "text" ? block.text : block?.type === "thinking" ? block.thinking : "") + delta.delta;
			content[delta.contentIndex] =
				delta.type === "text_delta" ? { type: "text", text } : { type: "thinking", thinking: text };
		} else if (delta.type === "toolcall_start") {
			draft.args.set(delta.contentIndex, { view: this.#addCall(delta.toolName, delta.id, {}), json: "" });
		} else if (delta.type === "toolcall_delta") {
			const call = draft.args.get(delta.contentIndex);
			if (call) call.json += delta.delta;
		}
		draft.stale = true;
	}

	#finishAssistant(message: AssistantMessage): void {
		const { view, args } = this.#draft ?? this.#beginDraft(message);
		this.#draft = undefined;
		view.updateContent(message);
		for (const call of args.values()) this.removeChild(call.view);
		for (const block of message.content) {
			if (block.type === "toolCall")
				this.#openCalls.set(block.id, this.#addCall(block.name, block.id, block.arguments));
		}
		if (message.stopReason === "aborted" || message.stopReason === "error") this.#abandonCalls(message.errorMessage);
	}

	/** Its arguments are never marked complete: Pi would preview an edit from this machine's files, not the instance's. */
	#addCall(name: string, id: string, args: unknown): pi.ToolExecutionComponent {
		const renderers = this.#renderers.get(name) ?? {};
		return this.add(
			new pi.ToolExecutionComponent(name, id, args, { showImages: false }, renderers, this.#tui, this.#cwd),
		);
	}

	#finishCall(id: string, result: ToolResult): void {
		this.#openCalls.get(id)?.updateResult(plain(result));
		this.#openCalls.delete(id);
	}

	#abandonCalls(text = "The run ended before this call had a result."): void {
		for (const id of this.#openCalls.keys()) this.#finishCall(id, { content: [{ type: "text", text }], isError: true });
	}
}
