export type Backoff = { baseDelayMs: number; maxDelayMs: number };

/** The wait after the `failures`-th failure in a row: doubling, with up to a quarter added. `jitter` is in [0, 1). */
export function backoffDelayMs({ baseDelayMs, maxDelayMs }: Backoff, failures: number, jitter: number): number {
	// Capping before the jitter keeps clients spread out at the ceiling too.
	const steadyMs = Math.min(maxDelayMs / 1.25, baseDelayMs * 2 ** (failures - 1));
	return steadyMs * (1 + jitter / 4);
}
