import { expect, test } from "vitest";
import { passingFailure } from "../../pi/provider-failure.ts";

const NOW_MS = Date.parse("2030-01-01T00:00:00Z");
const inSeconds = (seconds) => new Date(NOW_MS + seconds * 1000);
const limited = (headers, error = "429") => ({ error, response: { status: 429, headers } });
const refused = (status, error) => ({ error, response: { status, headers: {} } });

test.each([
	{ story: "Retry-After in seconds", failure: limited({ "retry-after": "90" }), seconds: 90 },
	{ story: "Retry-After as a date", failure: limited({ "retry-after": inSeconds(60).toUTCString() }), seconds: 60 },
	{ story: "retry-after-ms", failure: limited({ "retry-after-ms": "1500", "retry-after": "2" }), seconds: 1.5 },
	{
		story: "only Anthropic's limit that is used up",
		failure: limited({
			"anthropic-ratelimit-requests-remaining": "7",
			"anthropic-ratelimit-requests-reset": inSeconds(500).toISOString(),
			"anthropic-ratelimit-input-tokens-remaining": "0",
			"anthropic-ratelimit-input-tokens-reset": inSeconds(40).toISOString(),
		}),
		seconds: 40,
	},
	{
		story: "a Claude subscription",
		failure: limited({
			"anthropic-ratelimit-unified-status": "rejected",
			"anthropic-ratelimit-unified-reset": `${NOW_MS / 1000 + 7200}`,
		}),
		seconds: 7200,
	},
	{
		story: "OpenAI's headers",
		failure: limited({ "x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m30s" }),
		seconds: 390,
	},
	{
		story: "a ChatGPT subscription's headers",
		failure: limited({
			"x-codex-primary-used-percent": "100",
			"x-codex-primary-reset-after-seconds": "600",
			"x-codex-secondary-used-percent": "40",
			"x-codex-secondary-reset-after-seconds": "9000",
		}),
		seconds: 600,
	},
	{ story: "OpenAI's words", failure: limited({}, "Please try again in 1m2.5s. Visit the docs."), seconds: 62.5 },
	{
		story: "Pi's words for ChatGPT",
		failure: { error: "You have hit your ChatGPT usage limit. Try again in ~12 min." },
		seconds: 720,
	},
	{
		story: "ChatGPT's body",
		failure: { error: `{"type":"usage_limit_reached","resets_at":${NOW_MS / 1000 + 30}}` },
		seconds: 30,
	},
	{
		story: "Google's words",
		failure: limited({}, "check your plan and billing details. Please retry in 12.5s."),
		seconds: 12.5,
	},
	{
		story: "Anthropic's spending limit",
		failure: refused(400, "You have reached your API usage limits. You will regain access on 2030-01-01 at 01:00 UTC."),
		seconds: 3600,
	},
	{ story: "nonsense", failure: limited({ "retry-after": "soon" }) },
	{ story: "a time that has passed", failure: limited({ "retry-after": inSeconds(-60).toUTCString() }) },
])("the reset time from $story", ({ failure, seconds }) => {
	expect(passingFailure(failure, NOW_MS)).toEqual({ of: "quota", resetAtMs: seconds && NOW_MS + seconds * 1000 });
});

test.each([
	{ failure: refused(401, "invalid x-api-key") },
	{ failure: refused(400, "max_tokens: 500 is too small; the connection was fine") },
	{ failure: refused(400, "Your credit balance is too low to access the Anthropic API.") },
	{ failure: refused(429, "You exceeded your current quota (insufficient_quota)") },
	{ failure: refused(429, "Request too large for gpt: Limit 30000, Requested 50000") },
	{ failure: { error: "The answer was cut off at the model's output limit." } },
	{ failure: refused(529, "Overloaded"), of: "the provider" },
	{ failure: { error: "The stream broke off", retriedByPi: true }, of: "the provider" },
	{ failure: { error: "Connection error." }, of: "the network" },
])("$failure.error is waited for as $of", ({ failure, of }) => {
	expect(passingFailure(failure, NOW_MS)?.of).toBe(of);
});
