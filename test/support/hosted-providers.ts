/** A model of Pi's own catalogue for each protocol, so that Pi builds the requests that it would send for real. */
export const HOSTED_MODELS = [
	{ protocol: "Anthropic Messages", model: "anthropic/claude-sonnet-5-5", triesWhenLimited: 4 },
	{ protocol: "OpenAI Responses", model: "openai/gpt-6-sol", triesWhenLimited: 4 },
	// Google's 429 mentions billing, which Pi takes for a limit that will not pass.
	{ protocol: "Gemini", model: "google/gemini-3.5-flash", triesWhenLimited: 1 },
];

/** Gives a sandbox's Pi keys for Anthropic, OpenAI and Google, all served by the scripted model, and any `more`. */
export function addHostedProviders({ model, write }, more = {}) {
	const providers = { scripted: model.provider, ...model.hostedProviders, ...more };
	write(".pi/agent/models.json", JSON.stringify({ providers }));
}
