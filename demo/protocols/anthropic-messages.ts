import * as z from "zod";
import { joinText, type Message, newId, type Protocol, type Refusal, sign, THOUGHT } from "./protocol.ts";

const ToolId = z.string().regex(/^[a-zA-Z0-9_-]+$/);
const Texts = z.union([z.string(), z.array(z.object({ text: z.string().optional() }))]);
const Block = z.discriminatedUnion("type", [
	z.object({ type: z.literal("text"), text: z.string().regex(/\S/, "text content blocks must be non-empty") }),
	z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string() }),
	z.object({ type: z.literal("tool_use"), id: ToolId, name: z.string(), input: z.looseObject({}) }),
	z.object({ type: z.literal("tool_result"), tool_use_id: ToolId, content: Texts.optional() }),
	z.object({ type: z.enum(["image", "tool_addition", "tool_removal"]) }),
]);
const Entry = z.object({
	role: z.enum(["user", "assistant", "system"]),
	content: z.preprocess((text) => (typeof text === "string" ? [{ type: "text", text }] : text), z.array(Block)),
});
type Entry = z.infer<typeof Entry>;

const Body = z.looseObject({
	model: z.string(),
	max_tokens: z.int().positive(),
	system: Texts.optional(),
	messages: z.array(Entry).min(1),
	tools: z.array(z.looseObject({ name: z.string(), defer_loading: z.boolean().optional() })).default([]),
	thinking: z.looseObject({ type: z.string() }).optional(),
});

const ERROR_TYPES: Record<number, string> = {
	400: "invalid_request_error",
	401: "authentication_error",
	403: "permission_error",
	404: "not_found_error",
	413: "request_too_large",
	429: "rate_limit_error",
	529: "overloaded_error",
};
const STOP_REASONS = { stop: "end_turn", tool_calls: "tool_use", length: "max_tokens" };

const callsIn = (entry: Entry | undefined): string[] =>
	entry?.content.flatMap((block) => (block.type === "tool_use" ? block.id : [])) ?? [];

/** Anthropic accepts tool results only at the start of a user message. */
function leadingResultsIn(entry: Entry | undefined): string[] {
	const blocks = entry?.role === "user" ? entry.content : [];
	const end = blocks.findIndex(({ type }) => type !== "tool_result");
	return blocks
		.slice(0, end < 0 ? undefined : end)
		.flatMap((block) => ("tool_use_id" in block ? block.tool_use_id : []));
}

function* problemsIn(model: string, entries: Entry[]): Generator<string> {
	const calls = entries.flatMap(callsIn);
	if (new Set(calls).size < calls.length) yield "messages: `tool_use` ids must be unique";
	for (const [index, entry] of entries.entries()) {
		const [previous, next] = [entries[index - 1], entries[index + 1]];
		const at = `messages.${index}`;
		const unanswered = callsIn(entry).filter((id) => !leadingResultsIn(next).includes(id));
		if (unanswered.length > 0)
			yield `${at}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${unanswered.join(", ")}.`;
		// A system message with no content only sets the effort.
		if (entry.role !== "system" && entry.content.length === 0) yield `${at}: all messages must have non-empty content`;
		if (entry.role === "system" && entry.content.length > 0 && next?.role === "user")
			yield `${at}: role 'system' must precede an 'assistant' message or end the array`;
		for (const [position, block] of entry.content.entries()) {
			if (block.type === "thinking" && block.signature !== sign(model, block.thinking))
				yield `${at}.content.${position}: Invalid \`signature\` in \`thinking\` block`;
			if (block.type === "tool_result" && !callsIn(previous).includes(block.tool_use_id))
				yield `${at}.content.${position}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}.`;
		}
	}
	if (entries.findLast(({ role }) => role !== "system")?.role !== "user")
		yield "This model does not support assistant message prefill. The conversation must end with a user message.";
}

function messagesOf({ role, content }: Entry): Message[] {
	const results = content.filter((block) => block.type === "tool_result");
	const texts = content.filter((block) => block.type === "text");
	return [
		...results.map((result) => ({ role: "tool" as const, text: joinText(result.content) })),
		...(texts.length > 0 ? [{ role, text: joinText(texts) }] : []),
	];
}

function error(status: number, message: string, headers: Record<string, string> = {}): Refusal {
	const id = newId("req");
	const body = { type: "error", error: { type: ERROR_TYPES[status] ?? "api_error", message }, request_id: id };
	return { status, headers: { "request-id": id, ...headers }, body };
}

export const anthropicMessages: Protocol = {
	route: /\/v1\/messages(\?|$)/,
	error,

	rateLimit: (seconds) =>
		error(429, "This request would exceed your organization's rate limit of 50 requests per minute.", {
			"retry-after": String(seconds),
			"anthropic-ratelimit-requests-limit": "50",
			"anthropic-ratelimit-requests-remaining": "0",
			"anthropic-ratelimit-requests-reset": new Date(Date.now() + seconds * 1000).toISOString().replace(/\.\d+/, ""),
		}),

	read(json) {
		const fields = Body.parse(json);
		return {
			fields,
			messages: [{ role: "system", text: joinText(fields.system) }, ...fields.messages.flatMap(messagesOf)],
			toolNames: fields.tools.filter((tool) => !tool.defer_loading).map(({ name }) => name),
			problem: problemsIn(fields.model, fields.messages).next().value,
		};
	},

	answer(send, { fields }, usage) {
		const { model, thinking } = fields as z.infer<typeof Body>;
		const event = (type: string, rest: object = {}) => send({ type, ...rest }, type);
		let index = -1;
		let open: string | undefined;
		const closeBlock = () => open && event("content_block_stop", { index });
		function openBlock(block: { type: string } & Record<string, unknown>): void {
			closeBlock();
			open = block.type;
			event("content_block_start", { index: ++index, content_block: block });
		}
		const delta = (piece: object) => event("content_block_delta", { index, delta: piece });

		// Input tokens are reported at the start, so they are charged even if the answer is cut off.
		const soFar = { input_tokens: usage().prompt_tokens, output_tokens: 1 };
		event("message_start", {
			message: { id: newId("msg"), type: "message", role: "assistant", model, content: [], usage: soFar },
		});
		event("ping");
		if (thinking && thinking.type !== "disabled") {
			openBlock({ type: "thinking", thinking: "", signature: "" });
			delta({ type: "thinking_delta", thinking: THOUGHT });
			delta({ type: "signature_delta", signature: sign(model, THOUGHT) });
		}
		return {
			say(text) {
				if (open !== "text") openBlock({ type: "text", text: "" });
				delta({ type: "text_delta", text });
			},
			beginToolCall(name) {
				openBlock({ type: "tool_use", id: newId("toolu"), name, input: {} });
				return (piece) => delta({ type: "input_json_delta", partial_json: piece });
			},
			finish(reason) {
				closeBlock();
				event("message_delta", {
					delta: { stop_reason: STOP_REASONS[reason], stop_sequence: null },
					usage: { output_tokens: usage().completion_tokens },
				});
				event("message_stop");
			},
		};
	},
};
