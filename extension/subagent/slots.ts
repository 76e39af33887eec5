import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { unlessAborted } from "../../protocol/bell.ts";

/** A waiting task starts its process after this long, so as not to compete with those that are starting to work. */
const PREPARE_AFTER_MS = 250;

/** Limits how many tasks run at once across a session's calls, and lets as many again get ready. */
export class Slots {
	readonly #running = pLimit(1);
	readonly #alive = pLimit(2);

	resize(concurrency: number): void {
		this.#running.concurrency = concurrency;
		this.#alive.concurrency = concurrency * 2;
	}

	/**
	 * Calls `work` when the task may get ready. `turn` resolves with the value of `input` once there is one and a
	 * slot is free, and rejects when `input` does or `signal` aborts. The slot is held until `work` ends.
	 */
	async take<T>(input: Promise<T>, signal: AbortSignal, work: (turn: Promise<T>) => Promise<void>): Promise<void> {
		const done = Promise.withResolvers<void>();
		const hold = (limit: LimitFunction) =>
			new Promise<void>((granted) => {
				limit(() => {
					granted();
					return done.promise;
				});
			});
		try {
			await unlessAborted(hold(this.#alive), signal);
			const turn = unlessAborted(
				input.then((value) => hold(this.#running).then(() => value)),
				signal,
			);
			await Promise.race([turn, sleep(PREPARE_AFTER_MS)]);
			await work(turn);
		} finally {
			done.resolve();
		}
	}
}
