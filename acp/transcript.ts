import type { SessionUpdate } from "@agentclientprotocol/sdk";
import * as z from "zod";
import type { ConversationUpdate, PiObject } from "../client/index.ts";
import { toolCallOf } from "./tool-call.ts";

const Block = z.union([
	z.object({ type: z.literal("text"), text: z.string() }),
	z.object({ type: z.literal("thinking"), thinking: z.string() }),
	z.object({ type: z.literal("image"), data: z.string(), mimeType: z.string() }),
	z.object({ type: z.literal("toolCall"), id: z.string(), name: z.string(), arguments: z.unknown() }),
	z.unknown().transform(() => ({ type: "other" as const })),
]);
type Block = z.infer<typeof Block>;
const Content = z.union([z.array(Block), z.string().transform((text): Block[] => [{ type: "text", text }])]);
const Message = z.object({
	role: z.string(),
	content: Content,
	timestamp: z.number(),
	toolCallId: z.string().default(""),
	isError: z.boolean().optional(),
});
type Message = z.infer<typeof Message>;
const Delta = z.object({ type: z.enum(["text_delta", "thinking_delta"]), contentIndex: z.number(), delta: z.string() });
const ToolProgress = z.object({ toolCallId: z.string(), partialResult: z.object({ content: Content }) });

const CHUNKS = { text_delta: "agent_message_chunk", thinking_delta: "agent_thought_chunk" } as const;
type Chunk = (typeof CHUNKS)[keyof typeof CHUNKS];

export const agentText = (text: string, sessionUpdate: Chunk = "agent_message_chunk"): SessionUpdate => ({
	sessionUpdate,
	content: { type: "text", text },
});
const visible = (content: Block[]) => content.filter((block) => block.type === "text" || block.type === "image");
const asOutput = (content: Block[]) => visible(content).map((block) => ({ type: "content" as const, content: block }));

/**
 * Turns a conversation into an editor's updates. The conversation is read again after each crash or sleep, and an
 * editor can only append, so this remembers what it has sent and returns only the rest.
 */
export class Transcript {
	/** How many of the model's messages have ended. */
	answers = 0;
	isRunning = false;
	readonly #sentMessages = new Set<string>();
	/** For each block of text, by its message's time and its index, how many characters the editor has. */
	readonly #sentLengths = new Map<string, number>();
	readonly #showsDiff = new Set<string>();
	readonly #typedInEditor: string[] = [];
	#streaming = { timestamp: 0, lengths: [] as number[] };

	/** The editor shows what its user typed by itself. */
	omitUserMessage(text: string): void {
		this.#typedInEditor.push(text);
	}

	/** `cwd` is the instance's directory. */
	take(update: ConversationUpdate, cwd: string): SessionUpdate[] {
		if (update.kind === "entry") return this.#whole(update.entry.message, cwd);
		return update.kind === "event" ? this.#event(update.event, cwd) : [];
	}

	#event(event: PiObject, cwd: string): SessionUpdate[] {
		switch (event.type) {
			case "agent_start":
			case "agent_settled":
				this.isRunning = event.type === "agent_start";
				return [];
			case "message_start":
				this.#streaming = { timestamp: Message.safeParse(event.message).data?.timestamp ?? 0, lengths: [] };
				return [];
			case "message_update": {
				const { data } = Delta.safeParse(event.assistantMessageEvent);
				if (!data) return [];
				const { timestamp, lengths } = this.#streaming;
				const start = lengths[data.contentIndex] ?? 0;
				lengths[data.contentIndex] = start + data.delta.length;
				return this.#unsent(`${timestamp} ${data.contentIndex}`, start, data.delta, CHUNKS[data.type]);
			}
			case "message_end":
				return this.#whole(event.message, cwd);
			case "tool_execution_update": {
				const { data } = ToolProgress.safeParse(event);
				if (!data || this.#sentMessages.has(data.toolCallId)) return [];
				return [
					{
						sessionUpdate: "tool_call_update",
						toolCallId: data.toolCallId,
						content: asOutput(data.partialResult.content),
					},
				];
			}
			default:
				return [];
		}
	}

	/** `text` begins at character `start` of its block. */
	#unsent(block: string, start: number, text: string, kind: Chunk): SessionUpdate[] {
		const rest = text.slice(Math.max(0, (this.#sentLengths.get(block) ?? 0) - start));
		if (!rest) return [];
		this.#sentLengths.set(block, start + text.length);
		return [agentText(rest, kind)];
	}

	#whole(value: unknown, cwd: string): SessionUpdate[] {
		const { data: message } = Message.safeParse(value);
		if (!message) return [];
		const key = message.toolCallId || `${message.role} ${message.timestamp}`;
		if (this.#sentMessages.has(key)) return [];
		this.#sentMessages.add(key);
		if (message.role === "user") return this.#fromUser(message);
		if (message.role === "assistant") return this.#fromModel(message, cwd);
		if (message.role !== "toolResult") return [];
		const { toolCallId, isError, content } = message;
		const output = isError || !this.#showsDiff.has(toolCallId) ? { content: asOutput(content) } : {};
		return [{ sessionUpdate: "tool_call_update", toolCallId, status: isError ? "failed" : "completed", ...output }];
	}

	#fromUser({ content }: Message): SessionUpdate[] {
		const [first] = content;
		const typed = this.#typedInEditor.findIndex((text) => first?.type === "text" && first.text.startsWith(text));
		if (typed < 0) return visible(content).map((block) => ({ sessionUpdate: "user_message_chunk", content: block }));
		this.#typedInEditor.splice(typed, 1);
		return [];
	}

	#fromModel({ content, timestamp }: Message, cwd: string): SessionUpdate[] {
		this.answers++;
		return content.flatMap((block, index): SessionUpdate[] => {
			if (block.type === "text") return this.#unsent(`${timestamp} ${index}`, 0, block.text, CHUNKS.text_delta);
			if (block.type === "thinking")
				return this.#unsent(`${timestamp} ${index}`, 0, block.thinking, CHUNKS.thinking_delta);
			if (block.type !== "toolCall") return [];
			const call = toolCallOf(block, cwd);
			if (call.content?.length) this.#showsDiff.add(block.id);
			return [{ sessionUpdate: "tool_call", ...call }];
		});
	}
}
