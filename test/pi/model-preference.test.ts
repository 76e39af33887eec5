import { getBuiltinModels, getBuiltinProviders } from "@earendil-works/pi-ai/providers/all";
import { expect, test } from "vitest";
import { modelWishes, preferredModel } from "../../pi/roles/model-preference.ts";

/** Pi's whole catalogue, as if every provider had a key, and a local server. */
const USABLE = [
	...getBuiltinProviders().flatMap((provider) => getBuiltinModels(provider).map(({ id }) => `${provider}/${id}`)),
	...["qwen3:8b", "qwen3-embedding:4b", "nomic-embed-text", "glm-5:cloud"].map((id) => `ollama/${id}`),
];
const SCOUT = "claude-haiku-4-5,gpt-5.6-luna";
const ARN = "amazon-bedrock/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2c3";

test.each([
	[SCOUT, "anthropic/claude-opus-5", "claude-haiku-4-5"],
	[SCOUT, "openai/gpt-6-sol", "gpt-5.6-luna"],
	[SCOUT, "openrouter/anthropic/claude-opus-5", "anthropic/claude-haiku-4.5"],
	[SCOUT, "github-copilot/gpt-6-luna", "claude-haiku-4.5"],
	[SCOUT, "amazon-bedrock/eu.anthropic.claude-opus-5", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"],
	[SCOUT, ARN, "eu.anthropic.claude-haiku-4-5-20251001-v1:0"],
	[SCOUT, "ollama/qwen3:8b", undefined],
	["sonnet", "openrouter/anthropic/claude-opus-5", "anthropic/claude-sonnet-5.5"],
	["sonnet", "amazon-bedrock/eu.anthropic.claude-opus-5", "eu.anthropic.claude-sonnet-5-5"],
	["sonnet", "amazon-bedrock/anthropic.claude-opus-5-5", "anthropic.claude-sonnet-5-5"],
	["opus", "vercel-ai-gateway/openai/gpt-6-luna", "anthropic/claude-opus-5.5"],
	["fable", "anthropic/claude-opus-5", "claude-fable-5-2"],
	["fable", "amazon-bedrock/eu.anthropic.claude-opus-5", undefined],
	["luna", "openrouter/anthropic/claude-opus-5", "openai/gpt-6-luna"],
	["Gemini Flash", "google/gemini-2.5-pro", "gemini-3.8-flash"],
	["claude-sonnet-5", "anthropic/claude-opus-5", "claude-sonnet-5"],
	["claude-haiku-4-5-20251001", "anthropic/claude-opus-5", "claude-haiku-4-5-20251001"],
	["anthropic/claude-haiku-4-5", "ollama/qwen3:8b", undefined],
	["us.anthropic.claude-opus-5", "amazon-bedrock/eu.anthropic.claude-sonnet-5", "eu.anthropic.claude-opus-5"],
	["anthropic/claude-sonnet-5:batch", "openrouter/anthropic/claude-opus-5", undefined],
	["glm", "ollama/qwen3:8b", undefined],
	["nomic,qwen3", "ollama/qwen3:8b", "qwen3:8b"],
])("a preference for %s under %s is %s", (kinds, parent, id) => {
	expect(preferredModel(kinds.split(","), USABLE, parent)).toBe(id && `${parent.split("/")[0]}/${id}`);
});

test.each([
	["mythos", { pin: undefined, kinds: ["mythos", "haiku"] }],
	["small", { pin: "small", kinds: ["haiku"] }],
	["claude-opus-9", { pin: "claude-opus-9", kinds: ["haiku"] }],
	["ollama/mistral", { pin: "ollama/mistral", kinds: ["haiku"] }],
])("model: %s means %j", (model, wishes) => {
	expect(modelWishes({ model, preferredModels: ["haiku"] }, ["scripted/small"])).toEqual(wishes);
});
