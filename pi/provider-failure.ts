// Tells a provider's failure that will pass from one that will not, and finds out when it will pass.
import * as z from "zod";

/** The last error response of a request. A failure over a WebSocket, in mid-stream or of the network has none. */
export const ErrorResponse = z.object({ status: z.number(), headers: z.record(z.string(), z.string()) });
export type ErrorResponse = z.infer<typeof ErrorResponse>;

/** `retriedByPi` means that Pi took it for transient, and ran out of tries. */
export type ProviderFailure = { error: string; response?: ErrorResponse; retriedByPi?: boolean };
export type PassingFailure = { of: "quota" | "the provider" | "the network"; resetAtMs?: number };

/** These come with a 429 too. Google gives a limit of 0 for a model that the plan lacks. */
const NO_CREDIT =
	/insufficient.(?:quota|credits?|funds|balance)|credit balance|billing.(?:hard.limit|not.active)|out of budget|usage_not_included|limit: 0\b|not available on|request too large/i;
/** Anthropic sends this with a 400. */
const USAGE_LIMIT = /usage.?limit/i;
const RATE_LIMIT = /\b429\b|rate.?limit|too many requests|throttl|quota|resource.?exhausted/i;
const NETWORK =
	/connection|network|fetch failed|socket|timed? ?out|terminated|\bE(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|PIPE|(?:NET|HOST)UNREACH)\b/i;
const OVERLOAD = /overloaded|unavailable|at capacity|high demand/i;

function causeOf({ error, response, retriedByPi }: ProviderFailure): PassingFailure["of"] | undefined {
	if (NO_CREDIT.test(error)) return undefined;
	if (USAGE_LIMIT.test(error) || response?.status === 429) return "quota";
	if (response) return response.status >= 500 || response.status === 408 ? "the provider" : undefined;
	if (RATE_LIMIT.test(error)) return "quota";
	if (NETWORK.test(error)) return "the network";
	return retriedByPi || OVERLOAD.test(error) ? "the provider" : undefined;
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Reads "6m0s", "250ms" and "12 min". Gives NaN for anything else. */
function durationMs(text = ""): number {
	const parts = [...text.matchAll(/(?<![\d.])([\d.]+) ?(ms|[smhd])/g)];
	return parts.reduce(
		(sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0),
		parts.length > 0 ? 0 : Number.NaN,
	);
}

/** The reset of each limit that is used up. The headers also name the resets of those that are not. */
function limitResets(headers: Record<string, string>, nowMs: number): number[] {
	return Object.entries(headers).flatMap(([name, value]) => {
		const beside = (from: string, to: string) => headers[name.replace(from, to)] ?? "";
		if (/^anthropic-ratelimit-.*-remaining$/.test(name) && value === "0")
			return Date.parse(beside("remaining", "reset"));
		if (name === "anthropic-ratelimit-unified-status" && value === "rejected")
			return 1000 * Number.parseFloat(beside("status", "reset"));
		if (name.startsWith("x-ratelimit-remaining-") && value === "0")
			return nowMs + durationMs(beside("remaining", "reset"));
		if (/^x-codex-.*-used-percent$/.test(name) && Number(value) >= 100)
			return [
				1000 * Number.parseFloat(beside("used-percent", "reset-at")),
				nowMs + durationMs(`${beside("used-percent", "reset-after-seconds")}s`),
			];
		return [];
	});
}

function resetTime({ error, response }: ProviderFailure, nowMs: number): number | undefined {
	const { headers = {} } = response ?? {};
	const { "retry-after": after = "", "retry-after-ms": afterMs = "" } = headers;
	const said = (pattern: RegExp) => error.match(pattern)?.[1] ?? "";
	// The first source that names a time to come counts.
	const sources = [
		[nowMs + Number.parseFloat(afterMs)],
		[/^[\d.]+$/.test(after) ? nowMs + 1000 * Number(after) : Date.parse(after)],
		limitResets(headers, nowMs),
		[1000 * Number.parseFloat(said(/resets_at\W+(\d+)/))],
		[nowMs + durationMs(`${said(/resets_in_seconds\W+(\d+)/)}s`)],
		[
			nowMs +
				durationMs(
					said(/(?:try again in|retry in|retryDelay\W{1,20}|Server requested) ?~?((?:[\d.]+ ?[a-z]+ ?){1,4})/i),
				),
		],
		[Date.parse(said(/regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d UTC)/).replace(" at", ""))],
	];
	const times = sources
		.map((times) => times.filter((atMs) => atMs > nowMs && Number.isFinite(atMs)))
		.find(({ length }) => length > 0);
	return times && Math.max(...times);
}

/** Undefined for a failure that waiting would not end, such as a bad key, no credit or a bad request. */
export function passingFailure(failure: ProviderFailure, nowMs: number): PassingFailure | undefined {
	const of = causeOf(failure);
	return of && { of, resetAtMs: resetTime(failure, nowMs) };
}
