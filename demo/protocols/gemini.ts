import * as z from "zod";
import { joinText, type Message, newId, type Protocol, type Refusal, sign, THOUGHT } from "./protocol.ts";

const Part = z.object({
	text: z.string().optional(),
	thought: z.boolean().optional(),
	thoughtSignature: z.string().optional(),
	functionCall: z.object({ name: z.string() }).optional(),
	functionResponse: z
		.object({ name: z.string(), response: z.object({ output: z.string(), error: z.string() }).partial() })
		.optional(),
});
const Content = z.object({ role: z.enum(["user", "model"]), parts: z.array(Part).min(1) });
type Content = z.infer<typeof Content>;

const Body = z.looseObject({
	contents: z.array(Content).min(1),
	systemInstruction: z.object({ parts: z.array(Part) }).optional(),
	tools: z.array(z.object({ functionDeclarations: z.array(z.looseObject({ name: z.string() })) })).default([]),
});

const ROUTE = /\/models\/(.+):streamGenerateContent\?alt=sse$/;
const STATUSES: Record<number, string> = {
	400: "INVALID_ARGUMENT",
	401: "UNAUTHENTICATED",
	403: "PERMISSION_DENIED",
	404: "NOT_FOUND",
	429: "RESOURCE_EXHAUSTED",
	503: "UNAVAILABLE",
};

const callsIn = (content: Content | undefined) => content?.parts.filter((part) => part.functionCall) ?? [];
const resultsIn = (content: Content | undefined) => content?.parts.flatMap((part) => part.functionResponse ?? []) ?? [];

function* problemsIn(model: string, contents: Content[]): Generator<string> {
	// Signatures are required only in the current turn, which begins with the user's last own message.
	const turnStart = contents.findLastIndex((content) => content.role === "user" && resultsIn(content).length === 0);
	for (const [index, content] of contents.entries()) {
		const [previous, next] = [contents[index - 1], contents[index + 1]];
		const calls = callsIn(content);
		if (resultsIn(content).length > 0 && callsIn(previous).length === 0)
			yield "Please ensure that function response turn comes immediately after a function call turn.";
		if (calls.length > 0 && previous?.role !== "user")
			yield "Please ensure that function call turn comes immediately after a user turn or after a function response turn.";
		if (calls.length > 0 && resultsIn(next).length !== calls.length)
			yield "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.";
		if (calls[0] && !calls[0].thoughtSignature && index > turnStart)
			yield `Function call is missing a thought_signature in functionCall parts. Additional data, function call \`default_api:${calls[0].functionCall?.name}\` , position ${index + 1}.`;
		for (const { thoughtSignature, functionCall } of content.parts) {
			if (thoughtSignature && thoughtSignature !== sign(model, functionCall?.name ?? ""))
				yield "Corrupted thought signature.";
		}
	}
	if (contents.at(-1)?.role !== "user") yield "Requests ending with a model turn are not supported.";
}

function messagesOf(content: Content): Message[] {
	const text = joinText(content.parts.filter(({ thought }) => !thought));
	const results = resultsIn(content).map(({ response }) => response.output ?? response.error ?? "");
	return [
		...results.map((result) => ({ role: "tool" as const, text: result })),
		...(text ? [{ role: content.role === "model" ? "assistant" : "user", text } as const] : []),
	];
}

const error = (status: number, message: string, details?: object[]): Refusal => ({
	status,
	body: { error: { code: status, message, status: STATUSES[status] ?? "INTERNAL", details } },
});

/** Google's generateContent, with the rules of Gemini 3 and later. */
export const gemini: Protocol = {
	route: ROUTE,
	error,

	// Google puts the delay in the body, and sends no header for it.
	rateLimit: (seconds) =>
		error(
			429,
			`You exceeded your current quota, please check your plan and billing details. Please retry in ${seconds}s.`,
			[
				{
					"@type": "type.googleapis.com/google.rpc.QuotaFailure",
					violations: [{ quotaId: "GenerateRequestsPerMinutePerProjectPerModel" }],
				},
				{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: `${seconds}s` },
			],
		),

	read(json, url) {
		const body = Body.parse(json);
		const model = url.match(ROUTE)?.[1] ?? "";
		return {
			fields: { ...body, model },
			messages: [
				{ role: "system", text: joinText(body.systemInstruction?.parts) },
				...body.contents.flatMap(messagesOf),
			],
			toolNames: body.tools.flatMap((tool) => tool.functionDeclarations.map(({ name }) => name)),
			problem: problemsIn(model, body.contents).next().value,
		};
	},

	answer(send, { fields: { model } }, usage) {
		const responseId = newId("response");
		const chunk = (parts: object[], finishReason?: string, usageMetadata?: object) =>
			send({
				candidates: [{ index: 0, content: { role: "model", parts }, finishReason }],
				usageMetadata,
				modelVersion: model,
				responseId,
			});
		// Gemini sends a tool call in one piece, so its arguments are buffered until the end.
		const calls: { name: string; json: string }[] = [];

		chunk([{ text: THOUGHT, thought: true }]);
		return {
			say: (text) => chunk([{ text }]),
			beginToolCall(name) {
				const call = { name, json: "" };
				calls.push(call);
				return (piece) => {
					call.json += piece;
				};
			},
			finish(reason) {
				// Of parallel calls only the first is signed. An answer without calls is signed on an empty last part.
				const parts = calls.map(({ name, json }, index) => ({
					functionCall: { name, args: JSON.parse(json), id: newId("call") },
					thoughtSignature: index === 0 ? sign(model, name) : undefined,
				}));
				const { prompt_tokens: input, completion_tokens: written } = usage();
				chunk(
					parts.length > 0 ? parts : [{ text: "", thoughtSignature: sign(model, "") }],
					reason === "length" ? "MAX_TOKENS" : "STOP",
					{ promptTokenCount: input, candidatesTokenCount: written, totalTokenCount: input + written },
				);
			},
		};
	},
};
