import { newId, type Protocol } from "./protocol.ts";

/** Chat Completions and Responses fail in the same way. */
export const openAiErrors: Pick<Protocol, "error" | "rateLimit"> = {
	error: (status, message) => ({
		status,
		headers: { "x-request-id": newId("req") },
		body: {
			error: { message, type: status >= 500 ? "server_error" : "invalid_request_error", param: null, code: null },
		},
	}),

	rateLimit: (seconds) => ({
		status: 429,
		headers: {
			"x-request-id": newId("req"),
			"retry-after": String(seconds),
			"x-ratelimit-limit-requests": "500",
			"x-ratelimit-remaining-requests": "0",
			"x-ratelimit-reset-requests": seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m${seconds % 60}s`,
		},
		body: {
			error: {
				message: `Rate limit reached on requests per min (RPM): Limit 500, Used 500, Requested 1. Please try again in ${seconds}s.`,
				type: "requests",
				param: null,
				code: "rate_limit_exceeded",
			},
		},
	}),
};
