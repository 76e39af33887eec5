// A task stays with its keeper when its parent moves. A worker dials nobody, so operators carry the news both ways.
// Only a stop and a receipt travel back, since a worker must not drive an instance on another machine.
import { createReadStream } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { BACKGROUND_STEPS } from "../../protocol/api/background.ts";
import { messageOf } from "../../protocol/errors.ts";
import { parseAddress, REASON } from "../../protocol/instance.ts";
import type { Handlers, ResultOf } from "../../protocol/peer/methods.ts";
import type { Context } from "../handlers/context.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import type { Machines } from "../machines/machines.ts";
import type { Site, Sites } from "../transfer/site.ts";
import { writeWhole } from "./files.ts";

const ROUND_MS = 500;

type AwayTask = ResultOf<(typeof BACKGROUND_STEPS)["awayTasks"]>[number];

export function relayHandlers({ fleet }: Context): Handlers<typeof BACKGROUND_STEPS> {
	const { background: tasks, registry } = fleet;

	const away = () =>
		tasks.open.flatMap((task) => {
			const { machine, instance } = task.parent;
			if (!machine || !instance || task.deliveredTo !== undefined) return [];
			const { result, questions: _, address, ...progress } = tasks.progressOf(task);
			const everywhere = address && (parseAddress(address).machine ? address : `${fleet.machine}:${address}`);
			const news = { ...progress, address: everywhere, result: task.isMirrored ? undefined : result };
			return { id: task.id, parentAt: { machine, instance }, progress: news };
		});

	return {
		awayTasks: (_, signal) => tasks.changed.until(() => away().length > 0 && away(), signal),

		async *readTaskPatch({ id }) {
			yield* createReadStream(tasks.fileOf(id, "patch"));
		},

		async mirrorTask({ id, instance, progress: { result, ...progress } }, _signal, patch) {
			const isHere = () => {
				const record = registry.get(instance)?.record;
				return record?.childCosts?.[id] !== undefined && !record.movedTo;
			};
			if (isHere() && result?.changes?.hasPatch && !tasks.get(id)?.result)
				await writeWhole(tasks.fileOf(id, "patch"), patch, fleet.config.maxTransferBytes);
			const parent = registry.get(instance);
			if (parent) tasks.followMove(parent);
			const stored = tasks.get(id);
			if (stored?.deliveredTo !== undefined) return { isOver: true };
			// The parent has come back to its keeper, and may have left it again.
			if (stored?.plan) {
				const { movedTo = "", movedToId } = parent?.record ?? {};
				const { machine } = parseAddress(movedTo);
				return machine && movedToId ? { movedTo: { machine, instance: movedToId } } : {};
			}
			if (!parent || !isHere()) {
				const { machine, instance: next } = stored?.parent ?? {};
				return machine && next ? { movedTo: { machine, instance: next } } : { isOver: true };
			}

			const { moving, reason } = parent.record;
			const known = stored?.closedAt ? undefined : stored;
			const task = known ?? tasks.add({ id, createdAt: new Date().toISOString(), parent: { sessionId: "", instance } });
			const wasStopped = reason === REASON.byRequest && !moving && parent.movesBeginning === 0;
			if (!known && wasStopped) tasks.stop(task, "Its parent was stopped.");
			if (result && !task.result) tasks.update(task, { result, cost: progress.cost });
			else if (!task.result) tasks.note(id, progress);
			return { stopReason: task.stopReason, isOver: task.deliveredTo !== undefined, hasResult: Boolean(task.result) };
		},

		takeParentNews({ id, from, news: { movedTo, stopReason, isOver, hasResult = false } }) {
			const task = tasks.get(id);
			if (task?.parent.instance !== from.instance) return {};
			if (movedTo) tasks.update(task, { parent: { ...task.parent, ...movedTo }, isMirrored: false });
			else if (hasResult !== Boolean(task.isMirrored)) tasks.update(task, { isMirrored: hasResult });
			if (stopReason) tasks.stop(task, stopReason);
			if (isOver) tasks.abandon(task, "Its parent was removed.");
			return {};
		},
	};
}

/** Carries the news of every keeper that this machine can reach, itself included. */
export class Relay {
	readonly #fleet: LocalFleet;
	readonly #machines: Machines;
	readonly #sites: Sites;
	readonly #lifetime: AbortSignal;
	readonly #followed = new Set<string | undefined>();
	/** Why each task's news last failed to get through, so that it is logged once. */
	readonly #failures = new Map<string, string>();

	constructor(fleet: LocalFleet, machines: Machines, sites: Sites, lifetime: AbortSignal) {
		this.#fleet = fleet;
		this.#machines = machines;
		this.#sites = sites;
		this.#lifetime = lifetime;
	}

	/** Call regularly. A keeper whose link was lost is followed again once that is back. */
	tick(): void {
		const linked = this.#machines.remotes.filter((remote) => remote.linked).map(({ name }) => name);
		for (const name of linked.length > 0 ? [undefined, ...linked] : []) {
			if (this.#followed.has(name)) continue;
			this.#followed.add(name);
			const forget = () => this.#followed.delete(name);
			this.#follow(name).then(forget, forget);
		}
	}

	async #follow(name: string | undefined): Promise<never> {
		const signal = this.#lifetime;
		const keeper = await this.#sites.named(name, signal);
		while (true) {
			const tasks = await keeper.endpoint.call("awayTasks", {}, signal);
			await Promise.all(tasks.map((task) => this.#carry(task, keeper).catch((error) => this.#log(task.id, error))));
			await sleep(ROUND_MS, undefined, { signal });
		}
	}

	async #carry({ id, parentAt, progress }: AwayTask, keeper: Site): Promise<void> {
		const signal = this.#lifetime;
		const { endpoint } = await this.#sites.named(parentAt.machine, signal);
		async function* patch() {
			if (progress.result?.changes?.hasPatch) yield* keeper.endpoint.stream("readTaskPatch", { id }, signal);
		}
		const news = await endpoint.upload("mirrorTask", { id, instance: parentAt.instance, progress }, patch(), signal);
		await keeper.endpoint.call("takeParentNews", { id, from: parentAt, news }, signal);
		this.#failures.delete(id);
	}

	#log(id: string, err: unknown): void {
		if (this.#failures.get(id) !== messageOf(err)) this.#fleet.log.warn({ err, id }, "could not reach a moved parent");
		this.#failures.set(id, messageOf(err));
	}
}
