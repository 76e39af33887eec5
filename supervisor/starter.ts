import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import type { Launch } from "../protocol/api/agent.ts";
import type { StatePaths } from "../state/paths.ts";
import { forkAgent, type IdleAgent } from "./instance/fork-agent.ts";

/** A start that takes longer than this is waiting for something, not using a core. */
const MAX_TURN_MS = 3_000;

/** Hands out agents no faster than the cores can start Pis. */
export class Starter {
	readonly #paths: StatePaths;
	readonly #limit = pLimit(availableParallelism());

	constructor(paths: StatePaths) {
		this.#paths = paths;
	}

	/** Resolves, when it is the caller's turn, with the function that ends the turn. */
	turn(): Promise<() => void> {
		return new Promise((begin) => {
			void this.#limit(
				() =>
					new Promise<void>((end) => {
						setTimeout(end, MAX_TURN_MS).unref();
						begin(end);
					}),
			);
		});
	}

	agentFor(_launch: Launch): IdleAgent {
		return forkAgent(this.#paths);
	}
}
