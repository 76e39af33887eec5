import { Connection } from "../../client/connection.ts";
import { type Environment, unowned } from "../../pi/environment.ts";
import { messageOf } from "../../protocol/errors.ts";
import { isOverBudget, wakesOnUse } from "../../protocol/instance.ts";
import { childCostOf } from "../../protocol/instance-spec.ts";
import { dollarsAgainst } from "../../protocol/text.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { readyAgent } from "../instance/reach.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import { TaskRun } from "./task-run.ts";
import type { StoredTask } from "./tasks.ts";

/** A parent that has another session open never takes the result, and must not be woken for ever. */
const MAX_WAKES = 5;
const WAKE_GAP_MS = 2_000;
/** A parent drops its own wrong guess. This is for one that died first. */
const GUESS_MS = 120_000;

/** Runs this machine's background tasks, and does for each what its parent needs: charging, stopping and waking. */
export class Keeper {
	readonly #fleet: LocalFleet;
	readonly #lifetime: AbortSignal;
	readonly #running = new Set<string>();
	readonly #wakes = new WeakMap<StoredTask, { count: number; atMs: number }>();

	constructor(fleet: LocalFleet, lifetime: AbortSignal) {
		this.#fleet = fleet;
		this.#lifetime = lifetime;
	}

	/** `env` is the parent's. It is never stored, so a task that a later supervisor starts gets that one's. */
	run(task: StoredTask, env: Environment | undefined): void {
		if (!task.plan || this.#running.has(task.id)) return;
		this.#running.add(task.id);
		const connection = new Connection({
			stateDir: this.#fleet.paths.dir,
			env: unowned(env ?? process.env),
			start: false,
		});
		const close = () => connection.close();
		this.#lifetime.addEventListener("abort", close);
		new TaskRun(task, task.plan, this.#fleet, connection)
			.finish(this.#lifetime)
			.catch((err) => this.#lifetime.aborted || this.#fleet.log.error({ err }, "gave up on a background task"))
			.finally(() => {
				this.#lifetime.removeEventListener("abort", close);
				this.#running.delete(task.id);
				close();
			});
	}

	/** Carries on with the stored tasks, and then attends to each at every change. */
	async follow(): Promise<void> {
		const { background, registry, log } = this.#fleet;
		for (const task of background.open) this.run(task, undefined);
		for await (const ids of background.feed.read(() => [], this.#lifetime)) {
			try {
				for (const task of ids.flatMap((id) => background.get(id) ?? [])) {
					this.#attend(task);
					// The parent's `backgroundTasks` has changed.
					if (task.deliveredTo !== undefined) registry.get(task.parent.instance ?? "")?.annotate({});
				}
			} catch (err) {
				log.warn({ err }, "could not attend to a background task");
			}
		}
	}

	/** Call regularly, for the changes of parents and the passing of time. */
	tick(): void {
		for (const task of this.#fleet.background.open) this.#attend(task);
	}

	#attend(task: StoredTask): void {
		const { background, registry, machine } = this.#fleet;
		if (task.isGuess) {
			if (task.stopReason || Date.now() > Date.parse(task.createdAt) + GUESS_MS)
				background.abandon(task, "Its call was too long in coming.");
			return;
		}
		const seconds = task.plan?.timeoutSeconds;
		if (seconds && Date.now() > Date.parse(task.createdAt) + seconds * 1000)
			background.stop(task, `It reached its time limit of ${seconds} s (piSubagents.timeoutSeconds).`);
		if (task.parent.machine === machine) background.update(task, { parent: { ...task.parent, machine: undefined } });
		if (!task.parent.instance || task.parent.machine || task.closedAt) return;

		const parent = registry.get(task.parent.instance);
		if (parent?.record.movedTo) {
			background.followMove(parent);
			return;
		}
		if (parent) this.#charge(parent, task);
		else background.abandon(task, "Its parent was removed.");
		if (!task.plan && task.deliveredTo !== undefined) background.update(task, { closedAt: new Date().toISOString() });
		if (parent && task.result && task.deliveredTo === undefined) this.#wake(parent, task);
	}

	/** The record holds each child's whole cost, so charging it again adds nothing. */
	#charge(parent: ManagedInstance, task: StoredTask): void {
		const { background, log } = this.#fleet;
		const { cost } = background.progressOf(task);
		const { childCosts, budget } = parent.record;
		if (cost > (childCosts?.[task.id] ?? -1)) {
			parent.update({ childCosts: { ...childCosts, [task.id]: cost } });
			// An agent that misses this is told when it reconnects.
			if (budget !== undefined)
				readyAgent(parent)
					?.call("setBudget", { budget, childCost: childCostOf(parent.record) })
					.catch((error) => log.info(`a parent missed its child's cost: ${messageOf(error)}`));
		}
		const spent = parent.conversation.cost + childCostOf(parent.record);
		if (budget === undefined || !isOverBudget({ cost: spent, budget })) return;
		const reason = `Its parent has spent ${dollarsAgainst(spent, budget).join(" of its ")} budget.`;
		for (const child of background.childrenOf(parent.record.id)) background.stop(child, reason);
	}

	/** The extension in the parent's Pi fetches the result as soon as that starts. */
	#wake(parent: ManagedInstance, task: StoredTask): void {
		const { count, atMs } = this.#wakes.get(task) ?? { count: 0, atMs: 0 };
		const isDue = count < MAX_WAKES && Date.now() - atMs > WAKE_GAP_MS;
		if (!isDue || parent.starting || parent.record.moving || !wakesOnUse(parent.record)) return;
		this.#wakes.set(task, { count, atMs: Date.now() });
		parent.start(undefined).then(
			() => this.#wakes.set(task, { count: count + 1, atMs: Date.now() }),
			(err) => this.#fleet.log.warn({ err, id: parent.record.id }, "could not wake a parent"),
		);
	}
}
