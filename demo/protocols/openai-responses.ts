import * as z from "zod";
import { openAiErrors } from "./openai-errors.ts";
import { joinText, type Message, newId, type Protocol, sign, THOUGHT } from "./protocol.ts";

const Id = z
	.string()
	.max(64)
	.regex(/^[\w-]+$/);
const Texts = z.union([z.string(), z.array(z.object({ text: z.string().optional() }))]);
const Tools = z.array(z.looseObject({ name: z.string().optional() }));
const Item = z.discriminatedUnion("type", [
	z.object({
		type: z.literal("message").optional(),
		id: Id.startsWith("msg").optional(),
		role: z.enum(["system", "developer", "user", "assistant"]),
		content: Texts,
	}),
	z.object({ type: z.literal("reasoning"), id: Id, encrypted_content: z.string().nullish() }),
	z.object({
		type: z.literal("function_call"),
		id: Id.startsWith("fc").optional(),
		call_id: Id,
		arguments: z.string(),
	}),
	z.object({ type: z.literal("function_call_output"), call_id: Id, output: Texts }),
	z.object({ type: z.enum(["additional_tools", "tool_search_output"]), tools: Tools }),
	z.object({ type: z.enum(["configuration_update", "tool_search_call"]) }),
]);
type Item = z.infer<typeof Item>;

const Body = z.looseObject({
	model: z.string(),
	instructions: z.string().optional(),
	input: z.array(Item).min(1),
	tools: Tools.default([]),
	max_output_tokens: z.int().min(16).optional(),
	reasoning: z.looseObject({ effort: z.string().optional() }).optional(),
	include: z.array(z.string()).default([]),
});

/**
 * OpenAI remembers which reasoning item came before each item. We keep no records, so we put the reasoning's id at the
 * end of the item's id.
 */
const reasoningBefore = (id: string | undefined) => id?.match(/_(rs_\d+)$/)?.[1];
const idOf = (item: Item | undefined) => (item && "id" in item ? item.id : undefined);

function* problemsIn(model: string, items: Item[]): Generator<string> {
	const has = (type: Item["type"], callId: string, among: Item[]) =>
		among.some((item) => item.type === type && "call_id" in item && item.call_id === callId);
	for (const [index, item] of items.entries()) {
		const [before, after] = [items.slice(0, index), items.slice(index + 1)];
		const id = idOf(item);
		const reasoning = reasoningBefore(id);
		if (id && before.some((other) => idOf(other) === id)) yield `Duplicate item found with id ${id}.`;
		if (reasoning && !before.some((other) => idOf(other) === reasoning))
			yield `Item '${id}' of type '${item.type}' was provided without its required 'reasoning' item: '${reasoning}'.`;
		if (item.type === "function_call" && !has("function_call_output", item.call_id, after))
			yield `No tool output found for function call ${item.call_id}.`;
		if (item.type === "function_call_output" && !has("function_call", item.call_id, before))
			yield `No tool call found for function call output with call_id ${item.call_id}.`;
		if (item.type !== "reasoning") continue;
		if (!item.encrypted_content)
			yield `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`;
		if (item.encrypted_content !== sign(model, item.id))
			yield `The encrypted content for item ${id} could not be verified.`;
		if (reasoningBefore(idOf(after[0])) !== id)
			yield `Item '${id}' of type 'reasoning' was provided without its required following item.`;
	}
}

function messagesOf(item: Item): Message[] {
	if (item.type === "function_call_output") return [{ role: "tool", text: joinText(item.output) }];
	if (!("role" in item)) return [];
	return [{ role: item.role === "developer" ? "system" : item.role, text: joinText(item.content) }];
}

/** OpenAI's Responses, over HTTP and with `store: false`, as Pi uses it. */
export const openAiResponses: Protocol = {
	route: /\/responses$/,
	...openAiErrors,

	read(json) {
		const fields = Body.parse(json);
		const tools = [...fields.tools, ...fields.input.flatMap((item) => ("tools" in item ? item.tools : []))];
		return {
			fields,
			messages: [{ role: "system", text: fields.instructions ?? "" }, ...fields.input.flatMap(messagesOf)],
			toolNames: [...new Set(tools.flatMap(({ name }) => name ?? []))],
			problem: problemsIn(fields.model, fields.input).next().value,
		};
	},

	answer(send, { fields }, usage) {
		const { model, reasoning, include } = fields as z.infer<typeof Body>;
		const response = { id: newId("resp"), object: "response", model };
		const output: object[] = [];
		let sequence = 0;
		const event = (type: string, rest: object) => send({ type, sequence_number: sequence++, ...rest }, type);
		let open: { type: string; id: string; text: string; whole(text: string): object } | undefined;

		function closeItem(): void {
			if (!open) return;
			const item = { type: open.type, id: open.id, ...open.whole(open.text) };
			event("response.output_item.done", { output_index: output.length, item });
			output.push(item);
		}
		function openItem(type: string, id: string, whole: (text: string) => object): void {
			closeItem();
			open = { type, id, text: "", whole };
			event("response.output_item.added", { output_index: output.length, item: { type, id, ...whole("") } });
		}
		function append(stream: string, delta: string): void {
			if (open) open.text += delta;
			event(`response.${stream}.delta`, { output_index: output.length, item_id: open?.id, delta });
		}

		event("response.created", { response: { ...response, status: "in_progress", output: [] } });
		const reasoningId = reasoning && reasoning.effort !== "none" ? newId("rs") : undefined;
		const itemId = (prefix: string) => (reasoningId ? `${newId(prefix)}_${reasoningId}` : newId(prefix));
		if (reasoningId) {
			const encrypted = include.includes("reasoning.encrypted_content") ? sign(model, reasoningId) : undefined;
			openItem("reasoning", reasoningId, (text) => ({
				summary: [{ type: "summary_text", text }],
				encrypted_content: encrypted,
			}));
			append("reasoning_summary_text", THOUGHT);
		}
		return {
			say(piece) {
				if (open?.type !== "message")
					openItem("message", itemId("msg"), (text) => ({
						role: "assistant",
						content: [{ type: "output_text", text, annotations: [] }],
					}));
				append("output_text", piece);
			},
			beginToolCall(name) {
				const callId = newId("call");
				openItem("function_call", itemId("fc"), (text) => ({ call_id: callId, name, arguments: text }));
				return (piece) => append("function_call_arguments", piece);
			},
			finish(reason) {
				closeItem();
				const { prompt_tokens: input, completion_tokens: written } = usage();
				const status = reason === "length" ? "incomplete" : "completed";
				event(`response.${status}`, {
					response: {
						...response,
						status,
						incomplete_details: reason === "length" ? { reason: "max_output_tokens" } : null,
						output,
						usage: { input_tokens: input, output_tokens: written, total_tokens: input + written },
					},
				});
			},
		};
	},
};
