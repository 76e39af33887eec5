import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { unlessAborted } from "../../protocol/condition.ts";

/** About how long after its first event a child's request has left. */
const REQUEST_MS = 100;

/** `turn` says when the task may run. The work calls `underWay` when its child has come up. */
export type LimitedTask<T> = (turn: Promise<T>, underWay: () => void) => Promise<void>;

/** Limits how many tasks run at once across a session's calls, and lets as many again get ready. */
export class TaskLimiter {
	readonly #running = pLimit(1);
	readonly #alive = pLimit(2);
	readonly #comingUp = new Set<Promise<void>>();

	resize(concurrency: number): void {
		this.#running.concurrency = concurrency;
		this.#alive.concurrency = concurrency * 2;
	}

	/**
	 * Calls `work` when the task may get ready. Its `turn` resolves with the value of `input` once there is one and
	 * a slot is free, and rejects when `input` does or `signal` aborts. The slot is held until `work` ends.
	 */
	async take<T>(input: Promise<T>, signal: AbortSignal, work: LimitedTask<T>): Promise<void> {
		const done = Promise.withResolvers<void>();
		const up = Promise.withResolvers<void>();
		const alive = hold(this.#alive, done.promise);
		const running = input.then(async (value) => {
			await alive;
			await hold(this.#running, done.promise);
			this.#comingUp.add(up.promise);
			up.promise.then(() => this.#comingUp.delete(up.promise));
			return value;
		});
		const turn = unlessAborted(running, signal);
		try {
			await Promise.race([turn, alive.then(() => this.#lull())]);
			await work(turn, up.resolve);
		} finally {
			up.resolve();
			done.resolve();
		}
	}

	/** A task that has to wait anyway should not take the processor from those that are coming up. */
	async #lull(): Promise<void> {
		await sleep(0);
		await Promise.all(this.#comingUp);
		await sleep(REQUEST_MS);
	}
}

/** Resolves on getting a place in `limit`, which is kept until `release`. */
const hold = (limit: LimitFunction, release: Promise<void>): Promise<void> =>
	new Promise((granted) => {
		limit(() => {
			granted();
			return release;
		});
	});
