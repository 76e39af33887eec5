import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import { launchKey } from "../../pi/launcher/launcher.ts";
import type { Launch, Preload } from "../../protocol/api/agent.ts";
import type { Config } from "../../state/config.ts";
import type { StatePaths } from "../../state/paths.ts";
import { isAlive } from "../../system/process-table.ts";
import { forkAgent, type IdleAgent } from "../instance/fork-agent.ts";

/** A start that takes longer than this is waiting for something, not using a core. */
const MAX_SLOT_MS = 3_000;
const SPARE_LIFE_SECONDS = 600;

type Spare = { agent: IdleAgent; preload: Preload; key: string };

/** Hands out agents no faster than the cores can start Pis, and keeps a few ready with Pi already loaded. */
export class AgentPool {
	readonly #paths: StatePaths;
	readonly #limit = pLimit(availableParallelism());
	#spares: Spare[] = [];
	/** The next start is most likely to resemble the last. */
	#expected: { preload: Preload; atMs: number } | undefined;

	constructor(paths: StatePaths) {
		this.#paths = paths;
	}

	/** Waits until a core is free to start a Pi, and resolves with the function that frees it again. */
	takeStartSlot(): Promise<() => void> {
		return new Promise((begin) => {
			void this.#limit(
				() =>
					new Promise<void>((end) => {
						setTimeout(end, MAX_SLOT_MS).unref();
						begin(end);
					}),
			);
		});
	}

	/** A spare whose Pi does not suit the launch starts another itself. */
	agentFor({ pi, env }: Launch): IdleAgent {
		this.expect({ pi, env });
		this.#spares = this.#spares.filter(({ agent }) => isAlive(agent.run.agent));
		return this.#spares.shift()?.agent ?? forkAgent(this.#paths);
	}

	expect(preload: Preload): void {
		this.#expected = { preload, atMs: Date.now() };
	}

	/** Lets go of spares that are unwanted or out of date, and adds one when no start needs the cores. */
	maintainSpares({ warmSpares, sleepAfterSeconds }: Config): void {
		const lifeMs = 1000 * Math.min(sleepAfterSeconds || SPARE_LIFE_SECONDS, SPARE_LIFE_SECONDS);
		if (this.#expected && Date.now() - this.#expected.atMs > lifeMs) this.#expected = undefined;
		const wanted = this.#expected ? warmSpares : 0;
		const kept = this.#spares.filter(({ key, preload }) => key === launchKey(preload.pi, preload.env)).slice(0, wanted);
		for (const spare of this.#spares) if (!kept.includes(spare)) spare.agent.dismiss();
		this.#spares = kept;

		if (!this.#expected || kept.length >= wanted || this.#limit.activeCount > 0) return;
		const { preload } = this.#expected;
		const agent = forkAgent(this.#paths);
		agent.preload(preload);
		kept.push({ agent, preload, key: launchKey(preload.pi, preload.env) });
	}
}
