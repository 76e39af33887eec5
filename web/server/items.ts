// Turns Pi's entries and events into what the page shows. Extensions write shapes of their own, so nothing is assumed.
import { stripVTControlCharacters } from "node:util";
import * as z from "zod";
import type { PiObject } from "../../client/index.ts";
import { KIB } from "../../protocol/limits.ts";
import type { Block, ConversationUpdate, Item, ToolResult } from "../messages.ts";
import { hunksIn } from "./patch.ts";

const MAX_OUTPUT_LENGTH = 64 * KIB;
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;
/** How workspace/check/rounds.ts tells the model that a round failed. The limits keep a long message from being slow to match. */
const FAILED_ROUND =
	/^The check `(.{1,200})` (.{1,200}), in round (\d+ of \d+)\. .{0,1000}\n\n(?:The end of its output:\n\n)?([\s\S]*)$/;
const NOTE_TITLES = new Map([["pi-fleet.subagent-results", "Results of background subagents"]]);

const text = z.string().catch("");
const optionalText = z.string().optional().catch(undefined);
const Part = z.object({
	...{ type: text, text, thinking: text, data: text, mimeType: text, id: text, name: text },
	arguments: z.record(z.string(), z.unknown()).catch({}),
});
const Subtask = z
	.object({
		...{ agent: z.string(), task: text, status: text, output: text, error: optionalText, machine: optionalText },
		toolCalls: z.array(z.string()).catch([]),
		usage: z.object({ cost: z.number() }).catch({ cost: 0 }),
	})
	.transform(({ usage, ...task }) => ({ ...task, cost: usage.cost }));
const Details = z.object({ patch: optionalText, results: z.array(Subtask).min(1).optional().catch(undefined) });
const Message = z.object({
	...{ role: text, toolCallId: text, stopReason: text, errorMessage: optionalText },
	...{ command: text, output: text, summary: text, customType: text },
	content: z.union([z.string().transform((all) => [Part.parse({ type: "text", text: all })]), z.array(Part)]).catch([]),
	details: Details.catch({ patch: undefined, results: undefined }),
	timestamp: z.number().catch(0),
	isError: z.boolean().catch(false),
	display: z.boolean().catch(false),
});
type Message = z.infer<typeof Message>;
const Delta = z.object({ type: z.string(), contentIndex: z.int().min(0).max(10_000), delta: text, toolName: text });

const textOf = ({ content }: Message): string => content.flatMap((part) => part.text || []).join("\n");

const imagesOf = ({ content }: Message): string[] =>
	content.flatMap(({ mimeType, data }) => (IMAGE_TYPE.test(mimeType) ? `data:${mimeType};base64,${data}` : []));

function outputOf(raw: string): string {
	const plain = stripVTControlCharacters(raw.slice(0, MAX_OUTPUT_LENGTH));
	return raw.length > MAX_OUTPUT_LENGTH ? `${plain}\n… \`pi-fleet logs --json\` has the rest.` : plain;
}

function resultOf(message: Message): ToolResult {
	const { toolCallId: callId, isError, details } = message;
	const hunks = details.patch ? hunksIn(details.patch) : undefined;
	const output = { text: outputOf(textOf(message)), images: imagesOf(message) };
	return { kind: "result", callId, isError, ...output, hunks, subtasks: details.results };
}

const blocksOf = ({ content }: Message): Block[] =>
	content.flatMap(({ type, text, thinking, id, name, arguments: args }): Block | [] => {
		if (type === "toolCall") return { type: "call", id, name, args };
		if (thinking.trim()) return { type: "thinking", text: thinking };
		return text.trim() ? { type: "text", text } : [];
	});

function itemOfMessage(raw: unknown): Item | undefined {
	const message = Message.safeParse(raw).data;
	switch (message?.role) {
		case "user": {
			const text = textOf(message);
			const [, command, failure = "", round = "", output = ""] = text.match(FAILED_ROUND) ?? [];
			if (command !== undefined) return { kind: "check", command, failure, round, output };
			return { kind: "user", text, images: imagesOf(message), sentAtMs: message.timestamp };
		}
		case "assistant": {
			const endings = new Map([
				["error", message.errorMessage ?? "The model failed."],
				["aborted", "Aborted."],
			]);
			return { kind: "assistant", blocks: blocksOf(message), error: endings.get(message.stopReason) };
		}
		case "toolResult":
			return resultOf(message);
		case "bashExecution":
			return { kind: "note", title: `$ ${message.command}`, text: `~~~~~\n${outputOf(message.output)}\n~~~~~` };
		case "custom":
			return message.display
				? { kind: "note", title: NOTE_TITLES.get(message.customType) ?? message.customType, text: textOf(message) }
				: undefined;
		case "compaction":
			return { kind: "note", title: "Earlier messages were summarised", text: message.summary };
		case "branch_summary":
			return { kind: "note", title: "Summary of another branch", text: message.summary };
		default:
			return undefined;
	}
}

export function itemOfEntry(entry: PiObject): Item | undefined {
	const role = entry.type === "custom_message" ? "custom" : entry.type;
	const item = itemOfMessage(entry.type === "message" ? entry.message : { ...entry, role });
	return item && { ...item, entryId: optionalText.parse(entry.id) };
}

function itemOfEvent(event: PiObject): Item | undefined {
	switch (event.type) {
		case "message_end":
			return itemOfMessage(event.message);
		case "tool_execution_update": {
			const message = Message.parse({ ...Object(event.partialResult), toolCallId: event.toolCallId });
			return { ...resultOf(message), isPartial: true };
		}
		case "compaction_end":
			return event.result ? itemOfMessage({ ...event.result, role: "compaction" }) : undefined;
		case "extension_error":
			return { kind: "note", title: text.parse(event.error), isError: true };
		case "extension_ui_request":
			if (event.method !== "notify") return undefined;
			return { kind: "note", title: outputOf(text.parse(event.message)), isError: event.notifyType === "error" };
		default:
			return undefined;
	}
}

export function updateOfEvent(event: PiObject): ConversationUpdate | undefined {
	if (event.type === "queue_update") return { type: "steering", texts: z.array(text).catch([]).parse(event.steering) };
	if (event.type !== "message_update") {
		const item = itemOfEvent(event);
		return item && { type: "item", item };
	}
	const {
		type,
		contentIndex: index = 0,
		delta = "",
		toolName = "",
	} = Delta.safeParse(event.assistantMessageEvent).data ?? {};
	if (type === "toolcall_start") return { type: "delta", index, block: "call", text: toolName };
	if (type === "text_delta") return { type: "delta", index, block: "text", text: delta };
	return type === "thinking_delta" ? { type: "delta", index, block: "thinking", text: delta } : undefined;
}
