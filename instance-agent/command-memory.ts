import type { Once } from "../protocol/api/agent.ts";
import { FleetError } from "../protocol/errors.ts";

const REMEMBERED = 512;

/** Runs a repeated command id once, and gives every attempt the same result. */
export class CommandMemory {
	readonly #results = new Map<string, { result: Promise<unknown>; atMs: number }>();
	/** Any command that arrived after this is in `#results`. */
	#completeSinceMs = performance.now();

	run<T>({ commandId, ageMs }: Once, command: () => T | Promise<T>): Promise<T> {
		const known = this.#results.get(commandId);
		if (known) return known.result as Promise<T>;
		if (ageMs > performance.now() - this.#completeSinceMs) {
			throw new FleetError("outcome_unknown", "The connection was lost during the command, and its result is gone.");
		}
		const result = (async () => command())();
		this.#results.set(commandId, { result, atMs: performance.now() });
		for (const [id, { atMs }] of this.#results) {
			if (this.#results.size <= REMEMBERED) break;
			this.#results.delete(id);
			this.#completeSinceMs = atMs;
		}
		return result;
	}
}
