import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { type Backoff, backoffDelayMs } from "../../protocol/backoff.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { RadiusClient } from "../net/radius-client.ts";

export const PRESENCE_BACKOFF: Backoff = { baseDelayMs: 1_000, maxDelayMs: 30_000 };
const MISSES_BEFORE_REGISTERING = 3;

const Registered = z.object({
	id: z.string().min(1).max(256),
	// A zero would spin, and a figure past 2^31 would make the timer fire at once.
	heartbeatIntervalMs: z.number().transform((ms) => Math.min(Math.max(ms, 20), 3_600_000)),
});

export type RegistrationOptions = {
	kind: "machines" | "pis";
	registration: () => object | Promise<object>;
	heartbeat: object;
	backoff: Backoff;
	/** Called after the first registration, and again whenever radius has forgotten it and it is made anew. */
	onRegistered: (id: string) => void | Promise<void>;
	/** Called when `failure` is set or cleared. */
	onChange: () => void;
};

/** Keeps one machine or instance registered, through any failure, until it is released or abandoned. */
export class Registration {
	readonly #client: RadiusClient;
	readonly #terms: RegistrationOptions;
	readonly #lifetime = new AbortController();
	readonly #kept: Promise<void>;
	#held: z.infer<typeof Registered> | undefined;
	#failures = 0;
	#misses = 0;

	/** Why the last request failed, if it did. */
	failure: FleetError | undefined;

	constructor(client: RadiusClient, terms: RegistrationOptions) {
		this.#client = client;
		this.#terms = terms;
		this.#kept = this.#keep(this.#lifetime.signal);
	}

	/** Stops renewing, and leaves the registration to be replaced or to expire. */
	abandon(): void {
		this.#lifetime.abort();
	}

	/**
	 * Waits for a registration in flight, so that it is withdrawn too. Never rejects: if the request fails, radius
	 * expires the entry.
	 */
	async release(): Promise<void> {
		this.abandon();
		await this.#kept;
		if (this.#held) await this.#client.tell(this.#route(this.#held.id, "disconnect"), {}).catch(() => {});
	}

	async #keep(signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			const waitMs = await this.#renew().catch((error) => this.#afterFailure(FleetError.from(error)));
			await sleep(waitMs, undefined, { signal }).catch(() => {});
		}
	}

	/** Returns the time until the next renewal. */
	async #renew(): Promise<number> {
		const { kind, registration, heartbeat, onRegistered } = this.#terms;
		if (this.#held) await this.#client.tell(this.#route(this.#held.id, "heartbeat"), heartbeat);
		else {
			this.#held = await this.#client.ask(`${kind}/register`, await registration(), Registered);
			if (!this.#lifetime.signal.aborted) await onRegistered(this.#held.id);
		}
		this.#failures = 0;
		this.#misses = 0;
		this.#report(undefined);
		return this.#held.heartbeatIntervalMs;
	}

	#afterFailure(error: FleetError): number {
		this.#report(error);
		if (!this.#held || !hasCode(error, "not_registered")) {
			return backoffDelayMs(this.#terms.backoff, ++this.#failures, Math.random());
		}
		this.#failures = 0;
		if (++this.#misses < MISSES_BEFORE_REGISTERING) return this.#held.heartbeatIntervalMs;
		this.#held = undefined;
		return 0;
	}

	#report(failure: FleetError | undefined): void {
		const changed = failure?.message !== this.failure?.message;
		this.failure = failure;
		if (changed && !this.#lifetime.signal.aborted) this.#terms.onChange();
	}

	#route(id: string, action: string): string {
		return `${this.#terms.kind}/${encodeURIComponent(id)}/${action}`;
	}
}
