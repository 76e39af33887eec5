import type { Logger } from "pino";
import type { Environment } from "../../pi/environment.ts";
import { argsForLaterStarts } from "../../pi/flags.ts";
import type { AgentState, Conversation, Exit, Launch } from "../../protocol/api/agent.ts";
import { Condition } from "../../protocol/condition.ts";
import { type Failure, FleetError } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/instance.ts";
import { REASON } from "../../protocol/instance.ts";
import { childCostOf, type InstanceSpec } from "../../protocol/instance-spec.ts";
import { oneLine } from "../../protocol/text.ts";
import { Journal } from "../../state/journal.ts";
import type { StatePaths } from "../../state/paths.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { isClaimed } from "../../state/session-claim.ts";
import type { RecordStore } from "../../state/store.ts";
import { hasProcess, nextStatus, type Trigger } from "../../state/transitions.ts";
import { processTable } from "../../system/process-table.ts";
import type { AgentPool } from "../local/agent-pool.ts";
import { AgentRun } from "./agent-run.ts";
import { conversationOf } from "./describe.ts";
import { judgeEnding } from "./ending.ts";
import type { IdleAgent } from "./fork-agent.ts";

/** What an instance needs from the supervisor around it. */
export type InstanceServices = {
	paths: StatePaths;
	store: RecordStore;
	log: Logger;
	plan(record: InstanceRecord, env: Environment | undefined): Promise<Launch>;
	/** Calls `enter` at a moment when there is room for one more running instance. */
	admit(enter: () => void): Promise<void>;
	agentPool: AgentPool;
	changed(instance: ManagedInstance): void;
	/** For an instance that never came online. */
	discard(instance: ManagedInstance): void;
};

export type StartOptions = {
	/** Kept only if the instance comes online. */
	changes?: Partial<Conversation & InstanceSpec>;
	/** For spawn, clone and resume, which take the caller's variables so that a corrected key is used. */
	replacesEnv?: boolean;
};

const NO_ENDING = { reason: undefined, detail: undefined, exitCode: undefined, restartAt: undefined };

/** The life of one instance: its record, its changes of status, and its agent when it has one. */
export class ManagedInstance {
	readonly changed = new Condition();
	record: InstanceRecord;
	run: AgentRun | undefined;
	/** How many times a client has asked for `stop`. A move that sees this change is called off. */
	stopRequests = 0;
	/** How many moves are waiting for it to stop. */
	movesBeginning = 0;
	/** Settles once the latest `move --now` is on record or has failed. Until then its abort looks like a plain stop. */
	abortingMove: Promise<unknown> | undefined;
	starting: Promise<void> | undefined;
	removed = false;
	readonly #services: InstanceServices;
	/** The variables of its last start. They are never stored, and outlive a supervisor only inside the agent. */
	#env: Environment | undefined;
	#startFailure: FleetError | undefined;
	#restart: NodeJS.Timeout | undefined;
	#releaseStartSlot = () => {};

	constructor(record: InstanceRecord, services: InstanceServices) {
		this.record = record;
		this.#services = services;
	}

	/** Made on demand, because its path alone would take megabytes across thousands of sleeping instances. */
	get journal(): Journal {
		return new Journal(this.#services.paths.instance(this.record.id));
	}

	get log(): Logger {
		return this.#services.log;
	}

	get name(): string {
		return `"${oneLine(this.record.label)}"`;
	}

	get conversation(): Conversation {
		return conversationOf(this.record, this.run?.state);
	}

	/** It has no process, and none is coming. */
	get atRest(): boolean {
		return !hasProcess(this.record.status) && !this.record.restartAt;
	}

	/** For as long as the Pi in the terminal holds the claim on its session. */
	get isOpenInTerminal(): boolean {
		const { reason, sessionFile = "" } = this.record;
		return reason === REASON.inTerminal && isClaimed(this.#services.paths, sessionFile);
	}

	/** Throws if another machine, or a Pi in a terminal, may be running this conversation. */
	requireHere(): void {
		const { moving, movedTo } = this.record;
		if (this.isOpenInTerminal) throw new FleetError("open_in_terminal", `${this.name} is open in a terminal.`);
		if (moving) throw new FleetError("moving", `${this.name} is being moved to ${moving.to}.`);
		if (movedTo) throw new FleetError("moved", `${this.name} was moved to ${oneLine(movedTo)}.`);
	}

	/** Picks up where an earlier supervisor left off. */
	recover(): void {
		const { status, run, restartAt } = this.record;
		const hostRestarted = run !== undefined && run.bootId !== processTable.bootId();
		if (this.record.provisional && !hasProcess(status)) this.#services.discard(this);
		else if (restartAt && hostRestarted) this.#endRun("stop", { ...NO_ENDING, reason: REASON.hostRestarted });
		else if (restartAt) this.#scheduleRestart(restartAt);
		else if (!hasProcess(status)) this.releaseJob();
		// After a restart of the host, the pids in the record are other processes'.
		else if (!run || hostRestarted) this.#conclude(undefined, hostRestarted);
		else {
			this.run = new AgentRun(run, this.#services, () => this.#observe());
			if (status === "stopping") void this.run.stop();
			void this.#follow(this.run);
		}
	}

	/** The variables that a shell gave it, for a command from another machine, which brings none of its own. */
	get shellEnv(): Environment | undefined {
		return this.record.environment?.from === "supervisor" ? undefined : this.#env;
	}

	/**
	 * Resolves once it is online, for all callers in the order they came. A start that is under way ignores the arguments.
	 * It keeps the variables of its last start, and uses `env` only if those are gone.
	 */
	start(env: Environment | undefined, options: StartOptions = {}): Promise<void> {
		this.starting ??= this.#start(env, options).finally(() => {
			this.starting = undefined;
		});
		return this.starting;
	}

	async #start(env: Environment | undefined, { changes, replacesEnv }: StartOptions): Promise<void> {
		await this.changed.until(() => this.record.status !== "stopping" && this.run?.state?.phase !== "ending");
		if (!hasProcess(this.record.status)) {
			this.requireHere();
			const { reason } = this.record;
			const kept = replacesEnv ? undefined : this.#env;
			const launch = await this.#services.plan({ ...this.record, ...changes }, kept ?? env).catch((error) => {
				// A removal takes its files, and the error would ask the user to put them back.
				throw this.removed ? new FleetError("unknown_instance", `${this.name} was removed as it started.`) : error;
			});
			const from = !env ? "supervisor" : replacesEnv ? "command" : "wake";
			const environment = kept ? this.record.environment : { from, directory: env?.PWD, at: new Date().toISOString() };
			await this.#services.admit(() => {
				const stoppedMeanwhile = this.removed || this.record.moving || this.record.reason !== reason;
				if (stoppedMeanwhile || !this.#transition("start", { ...NO_ENDING, run: undefined, environment })) return;
				this.#env = kept ?? env;
				void this.#launch(launch);
			});
		}
		await this.changed.until(() => this.record.status !== "starting");
		if (this.record.status === "online") return;
		this.requireHere();
		throw (
			this.#startFailure ??
			new FleetError("start_failed", this.record.detail ?? `${this.name} was stopped as it started.`)
		);
	}

	/** Resolves once its processes are gone. Stopping a stopped instance only changes the reason. */
	async stop(reason: Reason, detail?: string): Promise<void> {
		const changes = { ...NO_ENDING, reason, detail };
		if (this.record.status === "stopped") {
			this.update(changes);
			this.releaseJob();
		} else if (this.record.status === "error") this.#endRun("stop", changes);
		else if (this.#transition("stop", changes)) void this.run?.stop();
		await this.changed.until(() => this.record.status !== "stopping");
	}

	/** Stops it only if that loses no work. Returns what was in the way. */
	async retire(reason: Reason, detail?: string, signal?: AbortSignal): Promise<string[]> {
		const obstacles = (await this.run?.agent?.call("retire", { reason }, signal)) ?? ["an agent that is not answering"];
		if (obstacles.length === 0) await this.stop(reason, detail);
		return obstacles;
	}

	/** Stores a change that leaves the status alone. */
	update(changes: Partial<InstanceRecord>): void {
		if (this.removed) return;
		this.record = { ...this.record, ...changes, lastSeenAt: new Date().toISOString() };
		this.#services.store.save(this.record);
		this.#announce();
	}

	/** Stores a change that only informs people, and so is not worth waiting for the disk. */
	annotate(
		changes: Partial<Pick<InstanceRecord, "readAt" | "unreadRuns" | "task" | "lastRun" | "work" | "failures">>,
	): void {
		if (this.removed) return;
		this.record = { ...this.record, ...changes };
		this.#services.store.saveLightly(this.record);
		this.#announce();
	}

	#announce(): void {
		this.changed.notify();
		this.#services.changed(this);
	}

	#transition(trigger: Trigger, changes: Partial<InstanceRecord>): boolean {
		const status = nextStatus(this.record.status, trigger);
		if (!status) return false;
		clearTimeout(this.#restart);
		this.update({ ...changes, status });
		const { id, label, reason, detail } = this.record;
		this.#services.log.info({ id, label, reason, detail }, status);
		return true;
	}

	async #launch(launch: Launch): Promise<void> {
		this.#startFailure = undefined;
		this.#releaseStartSlot = await this.#services.agentPool.takeStartSlot();
		if (this.record.status !== "starting") return this.#conclude(undefined);
		let agent: IdleAgent | undefined;
		try {
			agent = this.#services.agentPool.agentFor(launch);
			// An agent that is not on record could not be found again.
			this.#services.store.saveOrThrow({ ...this.record, run: agent.run });
		} catch (error) {
			agent?.dismiss();
			return this.#conclude({ failure: FleetError.from(error).toFailure() });
		}
		this.record = { ...this.record, run: agent.run };
		this.run = new AgentRun(agent.run, this.#services, () => this.#observe());
		await this.#follow(this.run, await agent.launch(launch));
	}

	async #follow(run: AgentRun, failure?: Failure): Promise<void> {
		await run.follow(async (agent) => {
			this.#env ??= await agent.call("environment", {});
			// The budget may have changed while there was no connection.
			const { budget } = this.record;
			if (budget !== undefined) await agent.call("setBudget", { budget, childCost: childCostOf(this.record) });
		});
		const written = this.journal.progress();
		const progress = written?.tag === run.id.tag ? written : undefined;
		this.#conclude(failure ? { failure } : progress?.exit);
	}

	#observe(): void {
		const state = this.run?.state;
		if (state?.phase === "ready" && this.record.status === "starting") this.#comeOnline(state);
		else if (state && this.record.status === "online" && !sameSetting(state.conversation, this.record))
			this.update(state.conversation);
		else this.#announce();
	}

	#comeOnline({ conversation }: AgentState): void {
		this.#releaseStartSlot();
		this.#transition("ready", { ...conversation, provisional: undefined, args: argsForLaterStarts(this.record.args) });
	}

	#conclude(exit: Exit | undefined, hostRestarted = false): void {
		const progress = this.journal.progress();
		const ranThisTime = progress?.tag === this.record.run?.tag && !exit?.failure;
		const { trigger, changes } = judgeEnding({ record: this.record, exit, hostRestarted }, Date.now(), Math.random());
		this.#releaseStartSlot();
		this.run = undefined;
		this.#startFailure = exit?.failure && FleetError.fromFailure(exit.failure);
		// Forget the environment after a failed start, so that a corrected key is used.
		if (exit?.failure) this.#env = undefined;
		this.#endRun(trigger, { ...(ranThisTime && { hasOpenJob: undefined, ...progress?.conversation }), ...changes });
	}

	#endRun(trigger: Trigger, changes: Partial<InstanceRecord>): void {
		this.#transition(trigger, changes);
		if (this.record.provisional) this.#services.discard(this);
		else if (this.record.restartAt) this.#scheduleRestart(this.record.restartAt);
		else if (this.record.hasOpenJob) this.releaseJob();
		else this.#abandonQueue();
	}

	/** An instance at rest keeps its job only for a move. If no move came to take it, the job carries on here. */
	releaseJob(): void {
		const { hasOpenJob, moving, reason } = this.record;
		if (!hasOpenJob || !this.atRest || moving) return;
		if (reason !== REASON.moving) this.#abandonQueue();
		else if (this.movesBeginning === 0) this.start(undefined).catch(() => this.atRest && this.#abandonQueue());
	}

	#abandonQueue(): void {
		try {
			this.journal.abandonQueue("The instance stopped before the prompt ran.");
			if (this.record.hasOpenJob) this.update({ hasOpenJob: undefined });
		} catch (error) {
			this.#services.log.warn({ err: error, id: this.record.id }, "could not clear the queue");
		}
	}

	#scheduleRestart(at: string): void {
		const restart = () =>
			this.start(undefined).catch((error) => {
				if (this.record.restartAt !== at) return;
				this.update({
					restartAt: undefined,
					detail: `${FleetError.from(error).message} Before that: ${this.record.detail}`,
				});
				this.#abandonQueue();
			});
		this.#restart = setTimeout(restart, Math.max(0, Date.parse(at) - Date.now()));
	}
}

/** Cost and outcomes change with every turn and stay in the agent's journal. These are worth rewriting the record for. */
const SETTING = ["cwd", "sessionId", "sessionFile", "sessionName", "model", "thinking"] as const;
const sameSetting = (a: Conversation, b: Conversation): boolean => SETTING.every((field) => a[field] === b[field]);
