import { createReadStream, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "../../client/connection.ts";
import { exec } from "../../client/inside/exec.ts";
import { AUTO, chooseMachine } from "../../client/placement.ts";
import type { BackgroundPlan, BackgroundResult } from "../../protocol/api/background.ts";
import type { Started } from "../../protocol/api/instances.ts";
import { anySignal } from "../../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { endedAs, type Instance, type Outcome, parseAddress, REASON } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import { AT_MAX_RUNNING } from "../machines/placement.ts";
import { type Gathering, gatherConversation, gatherPatch, isPassing, isPatchCurrent } from "./gather.ts";
import type { BackgroundTasks, StoredTask } from "./tasks.ts";

const RETRY_MS = 1_000;
const MAX_RESTARTS = 3;
const AFTER_CRASH =
	"Your run was cut off by a restart, and a tool call may have taken effect in part. Continue from where you were. This is the task again:";
const APPLY_PATCH = 'cd "./$(git rev-parse --show-cdup 2>/dev/null)" && git apply --whitespace=nowarn';

const explained = (error: unknown): string => {
	const { message, remedy } = FleetError.from(error);
	return `${message} ${remedy}`.trim();
};

const lacksRoom = (error: unknown): boolean =>
	hasCode(error, "too_many_running") || (hasCode(error, "no_machine") && messageOf(error).includes(AT_MAX_RUNNING));

function doingOf({ unreachableSince, machine, questions, waitingOn, doing, status }: Instance): string {
	if (unreachableSince) return `${machine} is unreachable`;
	return oneLine(questions?.[0] ? `asks: ${questions[0].title}` : (waitingOn ?? doing ?? status), 200);
}

/**
 * Takes one task from its plan to the removal of its instance, as a client of this supervisor.
 * Each step is stored when it is done and is safe to repeat, so the next supervisor carries on from the file.
 */
export class TaskRun {
	readonly #task: StoredTask;
	readonly #plan: BackgroundPlan;
	readonly #fleet: LocalFleet;
	readonly #tasks: BackgroundTasks;
	readonly #connection: Connection;

	constructor(task: StoredTask, plan: BackgroundPlan, fleet: LocalFleet, connection: Connection) {
		this.#task = task;
		this.#plan = plan;
		this.#fleet = fleet;
		this.#tasks = fleet.background;
		this.#connection = connection;
	}

	/** Resolves when the task is closed, and rejects when `signal` aborts. */
	async finish(signal: AbortSignal): Promise<void> {
		const task = this.#task;
		while (!task.closedAt) {
			try {
				await this.#nextStep(signal);
			} catch (error) {
				signal.throwIfAborted();
				if (!isPassing(error)) this.#fleet.log.warn({ err: error, id: task.id }, "a background task is held up");
				this.#tasks.note(task.id, { ...this.#tasks.progressOf(task), doing: FleetError.from(error).message });
				await sleep(isPassing(error) ? RETRY_MS : 10 * RETRY_MS, undefined, { signal });
			}
		}
	}

	async #nextStep(signal: AbortSignal): Promise<void> {
		const { address, outcome, result, deliveredTo } = this.#task;
		const isWaiting = () => this.#task.isGuess && !this.#task.stopReason;
		if (result && deliveredTo !== undefined) await this.#close(result);
		else if (result) await this.#tasks.changed.until(() => this.#task.deliveredTo !== undefined, signal);
		else if (outcome) await this.#gather(outcome);
		else if (address && isWaiting()) await this.#tasks.changed.until(() => !isWaiting(), signal);
		else if (address) await this.#work(address, signal);
		else await this.#start();
	}

	#update(changes: Partial<StoredTask>): void {
		this.#tasks.update(this.#task, changes);
	}

	async #start(): Promise<void> {
		const task = this.#task;
		const mayExist = task.wasSent;
		if (task.stopReason && !mayExist) return this.#update({ outcome: endedAs("aborted") });
		try {
			const { instance, notes } = await this.#spawn();
			this.#update({ address: instance.address, notes: [...task.notes, ...notes] });
		} catch (error) {
			if (hasCode(error, "unreachable") && !mayExist)
				return this.#update({ outcome: endedAs("failed", explained(error)) });
			if (isPassing(error)) throw error;
			// A sibling that ends will make room. Anything else might never.
			const hasSibling = this.#tasks.open.some(({ address, result }) => address && !result);
			if (!lacksRoom(error) || !(hasSibling || task.stopReason))
				return this.#update({ outcome: endedAs("failed", explained(error)) });
			if (task.stopReason) return this.#update({ outcome: endedAs("aborted") });
			this.#tasks.note(task.id, { doing: "waiting for room under maxRunning" });
			await sleep(RETRY_MS);
		}
	}

	async #spawn(): Promise<Started> {
		const { id, name, cwd, isolate, sandbox, model, thinking, args, subagent, follows } = this.#plan;
		const task = this.#task;
		if (!task.wasSent && this.#plan.machine === AUTO) {
			const { machine, reason } = await chooseMachine(this.#connection, { model });
			this.#update({ plan: Object.assign(this.#plan, { machine }), notes: [reason] });
		}
		const start = this.#tasks.fileOf(follows ?? id, follows ? "conversation" : "start");
		const session = existsSync(start) ? start : undefined;
		const supervisor = await this.#connection.open();
		const send = async (label: string): Promise<Started> => {
			const request = { ...task.inherited, id, label, model, thinking, subagent, sandbox };
			// The machine's setting would put it in a copy, from which nobody would collect its work.
			if (!isolate) return supervisor.call("spawn", { ...request, sandbox: false, cwd, callerCwd: cwd, session, args });
			const source = { directory: cwd, callerCwd: cwd, session, args };
			for await (const item of supervisor.stream("transfer", { ...request, source, to: this.#plan.machine }))
				if ("done" in item) return item.done;
			throw new FleetError("disconnected", "The transfer ended without a result.");
		};
		if (!task.wasSent) this.#update({ wasSent: true });
		return send(name).catch((error) => {
			if (hasCode(error, "label_taken")) return send(`${name}-${id.slice(-6)}`);
			throw error;
		});
	}

	async #work(address: string, signal: AbortSignal): Promise<void> {
		const over = new AbortController();
		const working = anySignal([signal, over.signal]);
		// A lost link ends these, and also the wait for the outcome, which is then repeated with them.
		const tracked = this.#track(address, working).catch(() => {});
		const stopped = this.#tasks.changed
			.until(() => this.#task.stopReason, working)
			.then(() => this.#stop(address))
			.then(() => Promise.withResolvers<never>().promise);
		try {
			const outcome = await Promise.race([this.#answer(address, working), stopped]);
			const instance = await this.#locate(address);
			const { restarts, stopReason } = this.#task;
			const isGivenUp = instance.reason === REASON.byRequest || (instance.status === "error" && !instance.restartAt);
			const goesOn = outcome.kind === "interrupted" && !stopReason && !isGivenUp && restarts < MAX_RESTARTS;
			const wasStopped = outcome.kind === "interrupted" && instance.reason === REASON.byRequest;
			const ending = wasStopped ? endedAs("aborted", "Its instance was stopped.", outcome.text) : outcome;
			this.#update({ address: instance.address, ...(goesOn ? { restarts: restarts + 1 } : { outcome: ending }) });
		} catch (error) {
			if (hasCode(error, "moved")) return this.#update({ address: (await this.#locate(address)).address });
			if (signal.aborted || (isPassing(error) && !hasCode(error, "outcome_unknown"))) throw error;
			const isRemoved = hasCode(error, "unknown_instance", "unknown_machine");
			const kind = isRemoved || hasCode(error, "not_running") ? "aborted" : "failed";
			this.#update({ outcome: endedAs(kind, isRemoved ? "Its instance was removed." : explained(error)) });
		} finally {
			over.abort();
			await tracked;
		}
	}

	async #answer(instance: string, signal: AbortSignal): Promise<Outcome> {
		const { id, packet, check, follows, isolate } = this.#plan;
		const { restarts, stopReason } = this.#task;
		const supervisor = await this.#connection.open(signal);
		const commandId = `${id}-${restarts}`;
		const outcome = () => supervisor.call("outcome", { instance, commandId }, signal);
		if (stopReason) {
			await this.#stop(instance);
			return outcome().catch((error) =>
				hasCode(error, "outcome_unknown") ? endedAs("aborted") : Promise.reject(error),
			);
		}
		if (follows && isolate && this.#tasks.get(follows)?.result?.changes?.hasPatch && !this.#task.isPrepared) {
			const note = await this.#applyEarlier(instance, this.#tasks.fileOf(follows, "patch"), signal);
			this.#update({ isPrepared: true, notes: [...this.#task.notes, ...(note ? [note] : [])] });
		}
		const text = restarts === 0 ? packet : `${AFTER_CRASH}\n\n${packet}`;
		await supervisor.call("submit", { instance, commandId, text, until: check }, signal);
		const own = await outcome();
		if (own.kind !== "answered") return own;
		// A steer that came as the run ended has started another.
		const { outcome: last } = await supervisor.call("wait", { instance }, signal);
		return last && last.at > own.at ? last : own;
	}

	/** Returns what the parent must know, so that it neither applies the earlier patch twice nor drops it. */
	async #applyEarlier(instance: string, patch: string, signal: AbortSignal): Promise<string | undefined> {
		const applies = async (flags = "") => {
			const input = { stdin: createReadStream(patch), signal };
			return (await exec(this.#connection, instance, ["sh", "-c", `${APPLY_PATCH} ${flags}`], input)).exitCode === 0;
		};
		if (await applies()) return "It started from its earlier patch, so its new patch replaces that one.";
		// The parent has applied it, so the copy has those changes already.
		if (await applies("--reverse --check")) return undefined;
		return `Its earlier patch does not fit your files as they are now, so it started without it. Unless you have applied it, that work is only in ${patch}`;
	}

	async #track(instance: string, signal: AbortSignal): Promise<void> {
		for await (const now of this.#connection.stream("track", () => ({ instance }), signal)) {
			if (now.movedTo) return this.#track((await this.#locate(instance)).address, signal);
			const isPrompted = now.activity === "working" || now.activity === "waiting" || now.lastOutcome !== undefined;
			const questions = now.questions?.length ? now.questions : undefined;
			this.#tasks.note(this.#task.id, { cost: Math.max(0, now.cost), doing: doingOf(now), questions, isPrompted });
		}
	}

	/** The child where it is now, since a person may have moved it. */
	async #locate(address: string): Promise<Instance> {
		const found = await (await this.#connection.open()).call("status", { instance: address });
		if (found.unreachableSince) throw new FleetError("unreachable", `${found.machine} is unreachable.`);
		return found.movedTo ? this.#locate(`${parseAddress(found.movedTo).machine}:${found.movedToId}`) : found;
	}

	async #stop(address: string): Promise<Instance> {
		const { address: instance } = await this.#locate(address);
		return (await this.#connection.open()).call("stop", { instance });
	}

	#gathering({ address }: Instance): Gathering {
		return { connection: this.#connection, tasks: this.#tasks, plan: this.#plan, address };
	}

	async #gather({ kind, text, error, check }: Outcome): Promise<void> {
		const { address, stopReason, notes } = this.#task;
		// Nothing that the child started may write to its files after the patch is taken.
		const instance = address ? await this.#stop(address).catch(unlessRemoved) : undefined;
		const gathering = instance && this.#gathering(instance);
		const told = gathering && (await gatherConversation(gathering));
		const copy =
			gathering && instance.origin ? await gatherPatch(gathering, this.#fleet.config.maxTransferBytes) : undefined;
		const cost = Math.max(instance?.cost ?? 0, this.#tasks.progressOf(this.#task).cost);
		const status = kind === "answered" ? "done" : stopReason || kind === "aborted" ? "aborted" : "failed";
		const result: BackgroundResult = {
			status,
			text: text || told?.text || "",
			firstAnswer: told?.firstAnswer,
			error: status === "done" ? undefined : (stopReason ?? error ?? "Its run was aborted."),
			check,
			usage: told && { ...told.usage, cost: { ...told.usage.cost, total: cost } },
			changes: copy?.changes,
			notes: [...notes, ...(copy?.notes ?? [])],
		};
		this.#update({
			result,
			cost,
			address: instance?.address,
			lastOutcomeAt: instance?.lastOutcomeAt,
			outcome: undefined,
		});
	}

	/** An instance that a person has taken up or edited since, or whose patch is not safe, is left to that person. */
	async #close({ changes }: BackgroundResult): Promise<void> {
		const { address, lastOutcomeAt } = this.#task;
		const instance = address && !changes?.problem ? await this.#locate(address).catch(unlessRemoved) : undefined;
		const isUnused = instance?.reason === REASON.byRequest && instance.lastOutcomeAt === lastOutcomeAt;
		if (isUnused && (!changes || (await isPatchCurrent(this.#gathering(instance)))))
			await (await this.#connection.open())
				.call("remove", { instance: instance.address, force: true })
				.catch(unlessRemoved);
		this.#update({ closedAt: new Date().toISOString() });
	}
}

function unlessRemoved(error: unknown): undefined {
	if (!hasCode(error, "unknown_instance", "unknown_machine")) throw error;
}
