import type { Logger } from "pino";
import { FleetError } from "../../protocol/errors.ts";
import { REASON } from "../../protocol/instance.ts";
import { plural } from "../../protocol/text.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { readyAgent } from "../instance/reach.ts";
import type { Registry } from "./registry.ts";

/** An agent that is slow to answer is passed over. */
const PATIENCE_MS = 2_000;
/** Looking for background jobs reads the whole process table, so one that was kept awake is not asked again at once. */
const MAX_RECHECK_MS = 30_000;

/** Puts idle instances to sleep. The agent may refuse, since only it knows what would be lost. */
export class SleepPolicy {
	readonly #registry: Registry;
	readonly #log: Logger;
	readonly #askedAtMs = new WeakMap<ManagedInstance, number>();

	constructor(registry: Registry, log: Logger) {
		this.#log = log;
		this.#registry = registry;
	}

	tick(sleepAfterSeconds: number, nowMs = Date.now()): void {
		const limitMs = sleepAfterSeconds * 1000;
		if (limitMs === 0) return;
		for (const { instance, usedAt } of this.#idle()) {
			const askedAgoMs = nowMs - (this.#askedAtMs.get(instance) ?? 0);
			if (nowMs - usedAt < limitMs || askedAgoMs < Math.min(limitMs, MAX_RECHECK_MS)) continue;
			this.#askedAtMs.set(instance, nowMs);
			void this.#trySleep(instance);
		}
	}

	/** Calls `enter` when fewer than `maxRunning` have a process, putting the longest idle to sleep if need be. */
	async admit(maxRunning: number, enter: () => void): Promise<void> {
		const { running, hosted } = this.#registry;
		const tried = new Set<ManagedInstance>();
		while (running.size + hosted.size >= maxRunning) {
			const leaving = running.values().find(({ record }) => record.status === "stopping");
			const idlest = this.#idle().find(({ instance }) => !tried.has(instance))?.instance;
			if (leaving) await leaving.changed.until(() => leaving.record.status !== "stopping");
			else if (idlest) {
				tried.add(idlest);
				await this.#trySleep(idlest);
			} else
				throw new FleetError(
					"too_many_running",
					`maxRunning is ${maxRunning}, and none of the ${plural(running.size, "running instance")} can sleep.${
						hosted.size > 0 ? ` It also hosts ${plural(hosted.size, "subagent")}.` : ""
					}`,
				);
		}
		enter();
	}

	/** Longest idle first. */
	#idle() {
		return [...this.#registry.running]
			.flatMap((instance) => {
				const state = readyAgent(instance) && instance.run?.state;
				return state?.activity === "idle" ? { instance, usedAt: state.usedAt } : [];
			})
			.sort((a, b) => a.usedAt - b.usedAt);
	}

	async #trySleep(instance: ManagedInstance): Promise<void> {
		await instance
			.retire(REASON.asleep, undefined, AbortSignal.timeout(PATIENCE_MS))
			.catch((err) => this.#log.warn({ err, id: instance.record.id }, "could not put an instance to sleep"));
	}
}
