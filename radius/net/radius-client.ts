import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import * as z from "zod";
import { unlessAborted } from "../../protocol/condition.ts";
import { explain, FleetError, messageOf } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Access, proxyFor } from "./address.ts";

const MAX_REPLY_BYTES = 64 * KIB;

/** Posts JSON to one radius. Every request has a deadline, and every failure is a FleetError. */
export class RadiusClient {
	readonly #access: Access;
	readonly #dispatcher: Dispatcher;
	readonly #deadlineMs: number;

	constructor(access: Access, env: NodeJS.ProcessEnv, deadlineMs = 10_000) {
		const proxy = proxyFor(new URL(access.base), env);
		const options = { maxResponseSize: MAX_REPLY_BYTES };
		this.#access = access;
		this.#dispatcher = proxy ? new ProxyAgent({ uri: proxy.href, proxyTunnel: true, ...options }) : new Agent(options);
		this.#deadlineMs = deadlineMs;
	}

	/** For routes that answer with a status alone. */
	async tell(route: string, body: object): Promise<void> {
		await this.#post(route, body);
	}

	async ask<Reply>(route: string, body: object, reply: z.ZodType<Reply>): Promise<Reply> {
		const text = await this.#post(route, body);
		try {
			return reply.parse(JSON.parse(text));
		} catch (error) {
			const cause = error instanceof z.ZodError ? explain(error) : "it is not JSON";
			throw new FleetError("radius_unreachable", `${this.#access.base} did not answer as radius does: ${cause}.`);
		}
	}

	/** Fails the requests in flight. */
	close(): void {
		void this.#dispatcher.destroy();
	}

	async #post(route: string, body: object): Promise<string> {
		const url = new URL(route, this.#access.base);
		const signal = AbortSignal.timeout(this.#deadlineMs);
		// undici does not look at the signal while it is still connecting.
		const { status, text } = await unlessAborted(this.#exchange(url, body, signal), signal).catch((error) => {
			const cause = signal.aborted ? `no answer in ${this.#deadlineMs / 1000} s` : messageOf(error);
			throw new FleetError("radius_unreachable", `Radius at ${url.origin} cannot be reached: ${cause}.`);
		});
		if (status >= 200 && status < 300) return text;
		if (status === 401 || status === 403) {
			throw new FleetError("credential_refused", `Radius at ${url.origin} refused the credential.`);
		}
		const message = `Radius at ${url.origin} answered ${route} with ${status} ${oneLine(text, 200)}`.trim();
		if (status !== 404) throw new FleetError("radius_unreachable", message);
		throw new FleetError("not_registered", message, { remedy: "If this lasts, check that the URL is a radius." });
	}

	async #exchange(url: URL, body: object, signal: AbortSignal) {
		const response = await request(url, {
			method: "POST",
			headers: { authorization: `Bearer ${this.#access.token}`, "content-type": "application/json" },
			body: JSON.stringify(body),
			dispatcher: this.#dispatcher,
			signal,
		});
		return { status: response.statusCode, text: await response.body.text() };
	}
}
