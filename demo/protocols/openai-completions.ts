import * as z from "zod";
import { openAiErrors } from "./openai-errors.ts";
import { joinText, newId, type Protocol } from "./protocol.ts";

const Message = z.looseObject({
	role: z.enum(["system", "developer", "user", "assistant", "tool"]),
	content: z.union([z.string(), z.array(z.looseObject({ text: z.string().optional() }))]).nullish(),
	tool_calls: z.array(z.looseObject({ id: z.string() })).optional(),
	tool_call_id: z.string().optional(),
});

const Body = z.looseObject({
	model: z.string(),
	messages: z.array(Message),
	tools: z.array(z.looseObject({ function: z.looseObject({ name: z.string() }) })).default([]),
});

function problemIn(messages: z.infer<typeof Message>[]): string | undefined {
	const open = new Set<string | undefined>();
	for (const message of messages) {
		if (message.role === "tool") open.delete(message.tool_call_id);
		else if (open.size > 0) break;
		for (const { id } of message.tool_calls ?? []) open.add(id);
	}
	return open.size > 0 ? `Tool call ${[...open][0]} has no result.` : undefined;
}

/** OpenAI's Chat Completions, which most local servers speak too. */
export const openAiCompletions: Protocol = {
	route: /\/chat\/completions$/,
	...openAiErrors,

	read(json) {
		const fields = Body.parse(json);
		return {
			fields,
			messages: fields.messages.map(({ role, content }) => ({
				role: role === "developer" ? "system" : role,
				text: joinText(content),
			})),
			toolNames: fields.tools.map((tool) => tool.function.name),
			problem: problemIn(fields.messages),
		};
	},

	answer(send, { fields: { model } }, usage) {
		const chunk = (fields: object) => send({ id: "scripted", object: "chat.completion.chunk", model, ...fields });
		const delta = (fields: object) => chunk({ choices: [{ index: 0, delta: { role: "assistant", ...fields } }] });
		let calls = 0;
		return {
			say: (content) => delta({ content }),
			think: (text) => delta({ reasoning_content: text }),
			beginToolCall(name) {
				const index = calls++;
				delta({ tool_calls: [{ index, id: newId("call"), type: "function", function: { name, arguments: "" } }] });
				return (piece) => delta({ tool_calls: [{ index, function: { arguments: piece } }] });
			},
			finish(reason) {
				chunk({ choices: [{ index: 0, delta: {}, finish_reason: reason }], usage: usage() });
				send("[DONE]");
			},
		};
	},
};
