/** Tells whoever is waiting that something changed. Each waiter reads the current state itself, so no changes are queued. */
export class Condition {
	readonly #waiters = new Set<() => void>();

	notify(): void {
		for (const wake of this.#waiters) wake();
	}

	/** Resolves with the first truthy result of `look`, which runs now and at each `notify`. Rejects when `signal` aborts. */
	until<T>(look: () => T | false | undefined, signal?: AbortSignal): Promise<T> {
		return new Promise((resolve, reject) => {
			const check = () => {
				const found = !signal?.aborted && look();
				if (!found && !signal?.aborted) return;
				this.#waiters.delete(check);
				signal?.removeEventListener("abort", check);
				if (found) resolve(found);
				else reject(signal?.reason);
			};
			this.#waiters.add(check);
			signal?.addEventListener("abort", check);
			check();
		});
	}
}

/** Settles as `work` does, or rejects when `signal` aborts. The work itself carries on. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
	return new Promise((resolve, reject) => {
		const giveUp = () => reject(signal?.reason);
		if (signal?.aborted) giveUp();
		signal?.addEventListener("abort", giveUp);
		work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", giveUp));
	});
}

const sourcesOf = new WeakMap<AbortSignal, AbortSignal[]>();

/**
 * Aborts when any of `signals` does. `AbortSignal.any` alone holds them weakly in Node 24, so a source that aborts and
 * is collected before anyone listens is forgotten, and a deadline never comes.
 */
export function anySignal(signals: (AbortSignal | undefined)[]): AbortSignal {
	const sources = signals.filter((source) => source !== undefined);
	const signal = AbortSignal.any(sources);
	sourcesOf.set(signal, sources);
	return signal;
}

export const withTimeout = (signal: AbortSignal, ms: number): AbortSignal =>
	anySignal([signal, AbortSignal.timeout(ms)]);
