import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import * as z from "zod";
import { BackgroundPlan, type BackgroundProgress, BackgroundResult, ParentRef } from "../../protocol/api/background.ts";
import { Condition } from "../../protocol/condition.ts";
import { Outcome, parseAddress, SafeId } from "../../protocol/instance.ts";
import { InstanceSpec } from "../../protocol/instance-spec.ts";
import { oneLine } from "../../protocol/text.ts";
import { FORMAT_VERSION } from "../../state/format.ts";
import { namesIn, readJson, writeJson } from "../../system/files.ts";
import { ChangeFeed } from "../change-feed.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";

const KEPT_MS = 30 * 86_400_000;
/** A child on a machine that is away is stopped when that is back, and holds up nobody until then. */
const STOP_PATIENCE_MS = 20_000;

const StoredTask = z.object({
	id: SafeId,
	createdAt: z.string(),
	/** `machine` is set once the parent has moved there. */
	parent: ParentRef.extend({ machine: z.string().optional() }),
	hasMoved: z.boolean().optional(),
	/** Absent in a mirror: the copy of another keeper's task, on the machine that the parent has moved to. */
	plan: BackgroundPlan.optional(),
	/** What its instance inherits from whoever asked. */
	inherited: InstanceSpec.extend({ parent: z.string().optional() }).optional(),
	/** It was started for a call that was still streaming, and has no packet yet. */
	isGuess: z.boolean().optional(),
	/** An instance may have been made, though there is no `address` yet. */
	wasSent: z.boolean().optional(),
	address: z.string().optional(),
	notes: z.array(z.string()).default([]),
	/** The patch of the task that it follows has been tried on its copy. */
	isPrepared: z.boolean().optional(),
	/** How often it has been told to carry on after a crash. */
	restarts: z.number().default(0),
	cost: z.number().default(0),
	stopReason: z.string().optional(),
	outcome: Outcome.optional(),
	result: BackgroundResult.optional(),
	/** That of its instance, when the result was gathered. */
	lastOutcomeAt: z.string().optional(),
	/** The machine of a moved parent has the result. */
	isMirrored: z.boolean().optional(),
	/** The session that has the result. It is empty if no session ever will, or if that session is elsewhere. */
	deliveredTo: z.string().optional(),
	/** Set once nothing is left to do. The folder is then kept for follow-ups and for its patch. */
	closedAt: z.string().optional(),
});
export type StoredTask = z.infer<typeof StoredTask>;

const FILES = {
	task: "task.json",
	start: "start.jsonl",
	conversation: "conversation.jsonl",
	patch: "changes.patch",
};

/** The background tasks that this machine keeps or mirrors. Each has a folder, and a change is on disk before it shows. */
export class BackgroundTasks {
	/** The ids of the tasks that change. */
	readonly feed = new ChangeFeed<string>();
	readonly changed = new Condition();
	readonly #directory: string;
	readonly #open = new Map<string, StoredTask>();
	readonly #live = new Map<string, Partial<BackgroundProgress>>();

	constructor(directory: string, log: Logger) {
		this.#directory = directory;
		for (const id of namesIn(directory)) {
			const task = this.get(id);
			if (!task) log.warn({ id }, "skipped a background task that cannot be read");
			else if (!task.closedAt) this.#open.set(id, task);
		}
	}

	get open(): StoredTask[] {
		return [...this.#open.values()];
	}

	get(id: string): StoredTask | undefined {
		return this.#open.get(id) ?? readJson(this.fileOf(id, "task"), StoredTask);
	}

	fileOf(id: string, file: keyof typeof FILES): string {
		return join(this.#directory, id, FILES[file]);
	}

	add(fields: z.input<typeof StoredTask>): StoredTask {
		const task = StoredTask.parse(fields);
		this.update(task, {});
		return task;
	}

	/** Changes the task in place, so that everyone who holds it sees the change. */
	update(task: StoredTask, changes: Partial<StoredTask>): void {
		writeJson(this.fileOf(task.id, "task"), { formatVersion: FORMAT_VERSION, ...task, ...changes });
		this.#show(Object.assign(task, changes));
	}

	/** For what is not worth storing. */
	note(id: string, live: Partial<BackgroundProgress>): void {
		if (JSON.stringify(live) === JSON.stringify(this.#live.get(id))) return;
		this.#live.set(id, live);
		this.#announce(id);
	}

	progressOf({ id, address, cost, outcome, result }: StoredTask): BackgroundProgress {
		if (result) return { address, cost, result };
		const live = this.#live.get(id);
		return { address, isEnding: outcome && true, ...live, cost: Math.max(cost, live?.cost ?? 0) };
	}

	stop(task: StoredTask, stopReason: string): void {
		if (!task.result && !task.stopReason) this.update(task, { stopReason });
	}

	/** For a task whose result nobody will read. */
	abandon(task: StoredTask, stopReason: string): void {
		this.stop(task, stopReason);
		if (task.deliveredTo === undefined) this.update(task, { deliveredTo: "" });
	}

	delete(id: string): void {
		rmSync(join(this.#directory, id), { recursive: true, force: true });
		this.#open.delete(id);
		this.#live.delete(id);
		this.#announce(id);
	}

	deleteExpired(): void {
		for (const id of namesIn(this.#directory))
			if (Date.now() - Date.parse(this.get(id)?.closedAt ?? "") > KEPT_MS) this.delete(id);
	}

	childrenOf(instanceId: string): StoredTask[] {
		return this.open.filter(({ parent }) => parent.instance === instanceId && !parent.machine);
	}

	/** The tasks whose results the instance has yet to get. */
	namesFor(instanceId: string): string[] | undefined {
		const waiting = this.childrenOf(instanceId).filter(
			({ deliveredTo, isGuess }) => deliveredTo === undefined && !isGuess,
		);
		return waiting.length > 0 ? waiting.map(({ id, plan }) => plan?.name ?? id) : undefined;
	}

	isChildOf(child: ManagedInstance, parent: ManagedInstance): boolean {
		return this.childrenOf(parent.record.id).some(({ id }) => id === child.record.id);
	}

	/**
	 * Sends the results for an instance that has moved to its new address. For another keeper's task it leaves a closed
	 * mirror with that address, since that keeper may be away until the instance's old record has been removed.
	 */
	followMove({ record: { id, movedTo, movedToId, childCosts = {} } }: ManagedInstance): void {
		const machine = movedTo && parseAddress(movedTo).machine;
		if (!machine || !movedToId) return;
		const now = new Date().toISOString();
		const parent = { sessionId: "", machine, instance: movedToId };
		for (const task of this.childrenOf(id)) {
			if (task.plan) this.update(task, { parent, hasMoved: true, isMirrored: false });
			else this.update(task, { parent, result: undefined, closedAt: now });
		}
		for (const unheardOf of Object.keys(childCosts).filter((taskId) => !this.get(taskId)))
			this.add({ id: unheardOf, createdAt: now, parent, closedAt: now });
	}

	/** Resolves when each has its result, or after a while. */
	async stopAll(reason: string, tasks = this.open.filter(({ plan }) => plan)): Promise<void> {
		for (const task of tasks) this.stop(task, reason);
		const areOver = () => tasks.every(({ result }) => result);
		if (!areOver()) await this.changed.until(areOver, AbortSignal.timeout(STOP_PATIENCE_MS)).catch(() => {});
	}

	/** Stops them at once, and resolves with a line for each that has left a patch or could not be reached. */
	async stopChildrenOf(parent: ManagedInstance, reason: string): Promise<string[]> {
		const children = this.childrenOf(parent.record.id).filter(({ deliveredTo }) => deliveredTo === undefined);
		await this.stopAll(reason, children);
		return children.flatMap(({ id, plan, result }) => {
			const name = `Its subagent ${oneLine(plan?.name ?? id)}`;
			if (!result) return `${name} has not stopped yet. It is stopped as soon as its machine answers.`;
			return result.changes?.hasPatch ? `${name} left a patch, kept for 30 days in ${this.fileOf(id, "patch")}` : [];
		});
	}

	#show(task: StoredTask): void {
		if (task.closedAt) this.#open.delete(task.id);
		else this.#open.set(task.id, task);
		if (task.result) this.#live.delete(task.id);
		this.#announce(task.id);
	}

	#announce(id: string): void {
		this.feed.publish(id);
		this.changed.notify();
	}
}
