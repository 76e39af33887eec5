import { expect, onTestFinished, test } from "vitest";
import { sign } from "../../demo/protocols/protocol.ts";
import { ScriptedModel } from "../../demo/scripted-model.ts";

const user = { role: "user", content: "go" };

/** Each protocol's valid conversation of a prompt, a signed tool call and its result. */
const ANTHROPIC = {
	path: "/v1/messages",
	body: (messages) => ({ model: "m", max_tokens: 100, messages }),
	items: [
		user,
		{
			role: "assistant",
			content: [
				{ type: "thinking", thinking: "hm", signature: sign("m", "hm") },
				{ type: "tool_use", id: "toolu_1", name: "bash", input: {} },
			],
		},
		{ role: "user", content: [{ type: "tool_result", tool_use_id: "toolu_1", content: "out" }] },
	],
};
const RESPONSES = {
	path: "/v1/responses",
	body: (input) => ({ model: "m", input }),
	items: [
		user,
		{ type: "reasoning", id: "rs_1", encrypted_content: sign("m", "rs_1") },
		{ type: "function_call", id: "fc_2_rs_1", call_id: "call_3", arguments: "{}" },
		{ type: "function_call_output", call_id: "call_3", output: "out" },
	],
};
const GEMINI = {
	path: "/v1beta/models/m:streamGenerateContent?alt=sse",
	body: (contents) => ({ contents }),
	items: [
		{ role: "user", parts: [{ text: "go" }] },
		{ role: "model", parts: [{ functionCall: { name: "bash" }, thoughtSignature: sign("m", "bash") }] },
		{ role: "user", parts: [{ functionResponse: { name: "bash", response: { output: "out" } } }] },
	],
};

async function post({ path, body }, items, script = undefined) {
	const model = await ScriptedModel.start(script);
	onTestFinished(() => model.close());
	return fetch(model.origin + path, { method: "POST", body: JSON.stringify(body(items)) });
}

const pick =
	(...order) =>
	(items) =>
		order.map((index) => items[index]);
const replace = (from, to) => (items) => JSON.parse(JSON.stringify(items).replace(from, to));

test.each([
	["Anthropic: `tool_use` ids were found without", ANTHROPIC, pick(0, 1, 0, 2)],
	["Anthropic: unexpected `tool_use_id`", ANTHROPIC, pick(0, 2)],
	["Anthropic: ids must be unique", ANTHROPIC, pick(0, 1, 2, 1, 2)],
	["Anthropic: Invalid `signature`", ANTHROPIC, replace('"hm"', '"edited"')],
	["Anthropic: must be non-empty", ANTHROPIC, replace('"go"', '" "')],
	["Anthropic: must match pattern", ANTHROPIC, replace(/toolu_1/g, "call|fc")],
	["Anthropic: must end with a user message", ANTHROPIC, () => [user, { role: "assistant", content: "Well," }]],
	["Anthropic: must precede an 'assistant'", ANTHROPIC, () => [user, { role: "system", content: "New." }, user]],
	["Responses: No tool output found", RESPONSES, pick(0, 1, 2, 0)],
	["Responses: No tool call found", RESPONSES, pick(0, 3)],
	["Responses: without its required 'reasoning' item", RESPONSES, pick(0, 2, 3)],
	["Responses: without its required following item", RESPONSES, pick(0, 1, 0)],
	["Responses: Duplicate item", RESPONSES, pick(0, 1, 2, 3, 2, 3)],
	["Responses: could not be verified", RESPONSES, replace(sign("m", "rs_1"), sign("other", "rs_1"))],
	["Gemini: number of function response parts", GEMINI, pick(0, 1, 0)],
	["Gemini: function response turn comes immediately after", GEMINI, pick(0, 2)],
	["Gemini: function call turn comes immediately after", GEMINI, pick(1, 2)],
	["Gemini: missing a thought_signature", GEMINI, replace("thoughtSignature", "dropped")],
	["Gemini: Corrupted thought signature", GEMINI, replace(sign("m", "bash"), sign("other", "bash"))],
])("%s", async (story, protocol, damage) => {
	expect(await (await post(protocol, protocol.items)).text()).toContain("ran: out");
	const refused = await post(protocol, damage(protocol.items));
	expect([refused.status, (await refused.json()).error.message]).toEqual([
		400,
		expect.stringContaining(story.replace(/^\w+: /, "")),
	]);
});

test.each([
	{
		protocol: ANTHROPIC,
		headers: { "retry-after": "90", "anthropic-ratelimit-requests-reset": expect.stringMatching(/T.*:\d\dZ$/) },
		error: { type: "rate_limit_error" },
	},
	{ protocol: RESPONSES, headers: { "x-ratelimit-reset-requests": "1m30s" }, error: { code: "rate_limit_exceeded" } },
	{ protocol: GEMINI, headers: {}, error: { status: "RESOURCE_EXHAUSTED", details: [{}, { retryDelay: "90s" }] } },
])("a rate limit at $protocol.path says when it ends", async ({ protocol, headers, error }) => {
	const response = await post(protocol, protocol.items, (turn) => turn.rateLimit(90));
	expect([response.status, Object.fromEntries(response.headers), await response.json()]).toMatchObject([
		429,
		headers,
		{ error },
	]);
});
