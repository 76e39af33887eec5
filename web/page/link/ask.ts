import { backoffDelayMs } from "../../../protocol/backoff.ts";
import type { Failure } from "../../../protocol/errors.ts";
import type { Actions } from "../../server/actions.ts";
import type { Reply } from "../../server/requests.ts";
import { authorization, loggedOut } from "./session.ts";

export type Params<Name extends keyof Actions> = Parameters<Actions[Name]>[0];
export type Result<Name extends keyof Actions> = Awaited<ReturnType<Actions[Name]>>;
export type AskOptions = { signal?: AbortSignal; onProgress?: (progress: string) => void };

const RETRY = { baseDelayMs: 250, maxDelayMs: 4_000 };
const TIMEOUT_MS = 20_000;
/** These read, or take effect once however often they arrive. */
const REPEATABLE =
	/^(send|answer|markRead|earlier|changes|compare|machines|checkouts|roles|devices|pushKey|subscribe)$/;
const IN_DOUBT: Failure = {
	code: "outcome_unknown",
	message: "The connection was lost, and the server has no record of this.",
	remedy: "If the server restarted, it may have happened all the same. Look before you try again.",
};
const TOO_LARGE: Failure = {
	code: "too_large",
	message: "That is more than the server or its proxy takes.",
	remedy: "Send less, or raise the proxy's limit on the size of a request.",
};

export class Refusal extends Error {
	readonly failure: Failure;

	constructor(failure: Failure) {
		super(failure.message);
		this.failure = failure;
	}
}

export const failureOf = (error: unknown): Failure =>
	error instanceof Refusal
		? error.failure
		: { code: "internal", message: error instanceof Error ? error.message : String(error), remedy: "Try again." };

/** Undefined if no reply of the server's came. Without `body`, it only asks for the result. */
async function exchange(id: string, body?: string): Promise<{ status: number; reply: Reply } | undefined> {
	try {
		// A slow link gets a second more for every 20 kB.
		const signal = AbortSignal.timeout(Math.ceil(TIMEOUT_MS + (body?.length ?? 0) / 20));
		const options = { method: body ? "POST" : "GET", headers: authorization(), body, signal };
		const response = await fetch(`/api/requests/${id}`, options);
		const reply = response.status === 413 ? { failure: TOO_LARGE } : await response.json();
		return ["result", "failure", "progress"].some((key) => key in reply)
			? { status: response.status, reply }
			: undefined;
	} catch {
		return undefined;
	}
}

/** Has the server do something once, and waits for the result through any number of lost connections. */
export async function ask<Name extends keyof Actions>(
	action: Name,
	params: Params<Name>,
	{ signal, onProgress }: AskOptions = {},
): Promise<Result<Name>> {
	const id = crypto.randomUUID();
	const request = JSON.stringify({ action, params });
	for (let failures = 0, body: string | undefined = request; ; ) {
		const { status, reply } = (await exchange(id, body)) ?? {};
		signal?.throwIfAborted();
		body = undefined;
		if (!reply) {
			onProgress?.("Waiting for the server");
			await new Promise((resume) => setTimeout(resume, backoffDelayMs(RETRY, ++failures, Math.random())));
		} else if ("result" in reply) return reply.result as Result<Name>;
		else if ("progress" in reply) onProgress?.(reply.progress);
		else if (status === 404 && REPEATABLE.test(action)) body = request;
		else {
			if (status === 401) loggedOut();
			throw new Refusal(status === 404 ? IN_DOUBT : reply.failure);
		}
	}
}
