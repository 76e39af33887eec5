import { setTimeout as sleep } from "node:timers/promises";
import { type Backoff, backoffDelayMs } from "../../protocol/backoff.ts";
import { type Failure, FleetError } from "../../protocol/errors.ts";
import { RelayLink, type RelayLinkOptions } from "./link.ts";

const LINK_BACKOFF: Backoff = { baseDelayMs: 250, maxDelayMs: 10_000 };
/** A link that closes sooner counts as a failed attempt, so a radius that drops everyone is not hammered. */
const STEADY_AFTER_MS = 5_000;

export type LinkState =
	{ status: "off" | "connecting" } | { status: "up"; url: string } | { status: "down"; failure: Failure };

/** Keeps a link to one of several radius URLs. It tries each in turn, and waits only after all have failed. */
export class Uplink {
	readonly #lifetime = new AbortController();
	readonly #onChange: () => void;

	state: LinkState = { status: "connecting" };
	link: RelayLink | undefined;

	constructor(urls: readonly string[], options: RelayLinkOptions, onChange: () => void) {
		this.#onChange = onChange;
		void this.#keep(urls, options, this.#lifetime.signal);
	}

	close(): void {
		this.#lifetime.abort();
		this.link?.close();
		this.link = undefined;
	}

	async #keep(urls: readonly string[], options: RelayLinkOptions, signal: AbortSignal): Promise<void> {
		let failedRounds = 0;
		while (!signal.aborted) {
			for (const url of urls) {
				if (!signal.aborted && (await this.#hold(url, options, signal)) >= STEADY_AFTER_MS) failedRounds = 0;
			}
			await sleep(backoffDelayMs(LINK_BACKOFF, ++failedRounds, Math.random()), undefined, { signal }).catch(() => {});
		}
	}

	/** Returns how long the link was up. */
	async #hold(url: string, options: RelayLinkOptions, signal: AbortSignal): Promise<number> {
		const link = await RelayLink.open(url, options, signal).catch(FleetError.from);
		const openedAtMs = performance.now();
		if (link instanceof RelayLink) {
			if (signal.aborted) link.close();
			this.#enter({ status: "up", url }, link);
		}
		const failure = link instanceof RelayLink ? await link.closed : link;
		this.#enter({ status: "down", failure: failure.toFailure() }, undefined);
		return performance.now() - openedAtMs;
	}

	#enter(state: LinkState, link: RelayLink | undefined): void {
		if (this.#lifetime.signal.aborted) return;
		this.state = state;
		this.link = link;
		this.#onChange();
	}
}
