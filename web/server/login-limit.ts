const MAX_FAILURES = 10;
const WINDOW_MS = 60_000;
const MAX_REMEMBERED = 10_000;

/** Counts failed log-ins by address. Behind a proxy, every browser has the proxy's. */
export class LoginLimit {
	#failures: { address: string; atMs: number }[] = [];

	/** How long `address` has to wait before it may try again, or 0. */
	waitMs(address: string, nowMs: number): number {
		this.#failures = this.#failures.filter(({ atMs }) => nowMs - atMs < WINDOW_MS).slice(-MAX_REMEMBERED);
		const oldest = this.#failures.filter((failure) => failure.address === address).at(-MAX_FAILURES);
		return oldest ? oldest.atMs + WINDOW_MS - nowMs : 0;
	}

	failed(address: string, atMs: number): void {
		this.#failures.push({ address, atMs });
	}
}
