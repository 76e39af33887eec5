/** Runs the work that is given for one key in order, one piece at a time. */
export class Queues {
	readonly #last = new Map<string, Promise<unknown>>();

	inTurn<T>(key: string, work: () => Promise<T>): Promise<T> {
		const result = Promise.allSettled([this.#last.get(key)]).then(work);
		this.#last.set(key, result);
		void Promise.allSettled([result]).then(() => this.#last.get(key) === result && this.#last.delete(key));
		return result;
	}
}
