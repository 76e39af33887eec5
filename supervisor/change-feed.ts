import { Condition } from "../protocol/condition.ts";

/** Tells each reader which things changed since it last looked. A slow reader costs one entry for each thing, no more. */
export class ChangeFeed<T> {
	readonly #readers = new Set<Set<T>>();
	readonly #changed = new Condition();

	publish(thing: T): void {
		for (const unread of this.#readers) unread.add(thing);
		this.#changed.notify();
	}

	/** Yields `everything` first, even if that is nothing. */
	async *read(everything: () => Iterable<T>, signal: AbortSignal): AsyncGenerator<T[]> {
		const unread = new Set(everything());
		this.#readers.add(unread);
		try {
			while (true) {
				const batch = [...unread];
				unread.clear();
				yield batch;
				await this.#changed.until(() => unread.size > 0, signal);
			}
		} finally {
			this.#readers.delete(unread);
		}
	}
}
