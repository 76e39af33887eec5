import { hash } from "node:crypto";

/** The same seed gives the same throws. */
export class Dice {
	readonly #seed: string;
	#throws = 0;

	constructor(seed: string) {
		this.#seed = seed;
	}

	between(low: number, high: number): number {
		const fraction = hash("sha256", `${this.#seed}/${this.#throws++}`, "buffer").readUInt32BE() / 2 ** 32;
		return low + fraction * (high - low);
	}

	chance(probability: number): boolean {
		return this.between(0, 1) < probability;
	}

	/** Returns undefined when there is nothing to pick. */
	pick<T>(items: readonly T[]): T {
		return items[Math.floor(this.between(0, items.length))] as T;
	}

	weighted<Name extends string>(weights: Record<Name, number>): Name {
		return this.pick(Object.entries<number>(weights).flatMap(([name, weight]) => Array(weight).fill(name)));
	}
}
