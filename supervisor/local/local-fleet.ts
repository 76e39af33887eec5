import { rmSync } from "node:fs";
import { availableParallelism, hostname, loadavg } from "node:os";
import { join } from "node:path";
import type { Logger } from "pino";
import { unowned } from "../../pi/environment.ts";
import { locatePi } from "../../pi/locate.ts";
import { PARTIAL } from "../../pi/session/write.ts";
import type { Room } from "../../protocol/api/machines.ts";
import type { Requester } from "../../protocol/api/tasks.ts";
import type { Instance } from "../../protocol/instance.ts";
import { REASON } from "../../protocol/instance.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import { type Config, readConfig } from "../../state/config.ts";
import { FORMAT_VERSION } from "../../state/format.ts";
import { JobLog } from "../../state/job-log.ts";
import type { StatePaths } from "../../state/paths.ts";
import { PromptTexts } from "../../state/prompt-texts.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { type Loaded, RecordStore } from "../../state/store.ts";
import { hasProcess } from "../../state/transitions.ts";
import { namesIn } from "../../system/files.ts";
import { endProcesses } from "../../system/process-tree.ts";
import { discardWorkspace } from "../../workspace/index.ts";
import { BackgroundTasks } from "../background/tasks.ts";
import { Totals } from "../budget/totals.ts";
import { describe } from "../instance/describe.ts";
import { type InstanceServices, ManagedInstance } from "../instance/managed-instance.ts";
import { environmentFor, planLaunch } from "../instance/plan-launch.ts";
import { PromptTracker } from "../instance/prompt-tracker.ts";
import { agentOrRest } from "../instance/reach.ts";
import { Queues } from "../queues.ts";
import { OpenTasks } from "../tasks/open-tasks.ts";
import { AgentPool } from "./agent-pool.ts";
import { type HostedTask, Registry } from "./registry.ts";
import { RunSummaries } from "./run-summaries.ts";
import { SleepPolicy } from "./sleep-policy.ts";

/** How long start-up waits for agents to answer, so that the first `list` is already true. Slower ones join later. */
const ADOPTION_MS = 1_500;

/** The instances of this machine, and the parts that they share. */
export class LocalFleet {
	readonly paths: StatePaths;
	readonly log: Logger;
	readonly store: RecordStore;
	readonly registry = new Registry();
	/** By workspace, so that when several instances share one, only the last removal deletes it. */
	readonly #removals = new Queues();
	/** By instance. */
	readonly retries = new Queues();
	readonly summaries: RunSummaries;
	readonly jobLog: JobLog;
	readonly totals: Totals;
	readonly background: BackgroundTasks;
	/** The instances of other machines that are under a total and have a subagent running here. */
	readonly requesters = new Set<Requester>();
	/** The instances that agents have asked for, until each is running or has failed to start. */
	readonly childrenStarting = new Set<{ id: string; startedBy?: string }>();
	readonly openTasks = new OpenTasks();
	/** The machines that `--on auto` has just chosen, once for each choice. */
	readonly recentChoices = new Set<{ name: string }>();
	readonly #prompts = new WeakMap<ManagedInstance, PromptTracker>();
	readonly #sleep: SleepPolicy;
	readonly #discards = new Map<string, Promise<void>>();
	readonly #agentPool: AgentPool;
	readonly #services: InstanceServices;
	/** The name that its instances report. */
	machine = hostname();

	constructor(paths: StatePaths, loaded: Loaded, log: Logger) {
		this.paths = paths;
		this.log = log;
		this.#sleep = new SleepPolicy(this.registry, log);
		this.#agentPool = new AgentPool(paths);
		this.store = new RecordStore(paths, loaded, (message) => log.warn(message));
		this.jobLog = new JobLog(paths.jobs, (err) => log.warn({ err }, "could not log a job"));
		this.summaries = new RunSummaries({
			jobLog: this.jobLog,
			registry: this.registry,
			store: paths.workspaces,
			limitBytes: () => this.config.maxTransferBytes,
			promptsOf: (instance) => this.promptsOf(instance),
		});
		this.totals = new Totals({ dir: paths.totals, log, machine: () => this.machine });
		this.background = new BackgroundTasks(paths.background, log);
		this.#services = {
			paths,
			log,
			store: this.store,
			agentPool: this.#agentPool,
			plan: async (record, env) => planLaunch(record, await environmentFor(env, () => this.config), paths),
			admit: (enter) => this.#sleep.admit(this.config.maxRunning, enter),
			changed: (instance) => {
				this.summaries.observe(instance);
				this.totals.observe(instance);
				this.registry.changed(instance);
			},
			discard: (instance) => void this.discard(instance),
		};
		for (const record of loaded.records) {
			if (record.formatVersion) this.add(record);
			else this.#import(record);
		}
	}

	/** Read afresh each time, so that an edit needs no restart. */
	get config(): Config {
		return readConfig(this.paths.config);
	}

	get room(): Room {
		const { maxRunning, tags } = this.config;
		const { running, hosted } = this.registry;
		const working = [...running].filter(({ run }) => run?.state?.activity !== "idle").length + hosted.size;
		const machine = { cores: availableParallelism(), load: loadavg()[0] ?? 0, freeBytes: process.availableMemory() };
		return { ...machine, running: running.size + hosted.size, working, maxRunning, tags };
	}

	/** Counts a subagent of another machine's towards `maxRunning`, until the returned function is called. */
	async host(task: HostedTask): Promise<() => void> {
		await this.#services.admit(() => this.registry.hosted.add(task));
		return () => this.registry.hosted.delete(task);
	}

	async recover(): Promise<void> {
		const { sessions } = this.paths;
		for (const name of namesIn(sessions)) if (name.endsWith(PARTIAL)) rmSync(join(sessions, name));
		for (const instance of this.registry.all) instance.recover();
		// Most instances have no prompt to follow, and go without a tracker until they are used.
		const hasPrompts = ({ record }: ManagedInstance) =>
			new PromptTexts(this.paths.instance(record.id)).ids().length > 0;
		for (const instance of this.registry.all.filter(hasPrompts)) this.promptsOf(instance).recover();
		const patience = AbortSignal.timeout(ADOPTION_MS);
		const online = [...this.registry.running].filter(({ record }) => record.status === "online");
		const env = unowned(process.env);
		// A missing Pi is for the first spawn to report.
		locatePi(env).then(
			(pi) => this.#agentPool.expect({ pi, env }),
			(err) => this.log.warn({ err }, "found no Pi to keep ready"),
		);
		await Promise.allSettled(online.map((instance) => agentOrRest(instance, patience)));
		this.store.flush();
	}

	tick(): void {
		const { config } = this;
		this.#sleep.tick(config.sleepAfterSeconds);
		this.#agentPool.maintainSpares(config);
	}

	describe(instance: ManagedInstance): Instance {
		return {
			...describe(instance.record, instance.run?.state, this.machine),
			task: this.#prompts.get(instance)?.task ?? instance.record.task,
			totals: this.totals.describe(instance),
			backgroundTasks: this.background.namesFor(instance.record.id),
			summarizing: this.summaries.isUnderWay(instance) || undefined,
		};
	}

	promptsOf(instance: ManagedInstance): PromptTracker {
		const prompts =
			this.#prompts.get(instance) ?? new PromptTracker(instance, this.paths.instance(instance.record.id), this.jobLog);
		this.#prompts.set(instance, prompts);
		return prompts;
	}

	/** Marks the outcome that ended at `at` as read. Without `at`, it marks the last outcome and every failure. */
	markRead(instance: ManagedInstance, at?: string): void {
		const lastAt = instance.conversation.outcome?.at ?? "";
		const readAt = at ?? lastAt;
		// A prompt that was skipped ends after the last run, and reading it says nothing about that run.
		if (readAt <= lastAt && readAt > (instance.record.readAt ?? "")) instance.annotate({ readAt });
		this.promptsOf(instance).markFailuresRead((failure) => at === undefined || failure.at === at);
	}

	/** A label that is empty or taken is replaced by a free one. */
	add(record: InstanceRecord): ManagedInstance {
		const label = this.registry.freeLabel(record.label);
		const instance = new ManagedInstance({ ...record, label, formatVersion: FORMAT_VERSION }, this.#services);
		this.registry.add(instance);
		this.totals.observe(instance);
		return instance;
	}

	transferLimit(signal: AbortSignal) {
		return { signal, limitBytes: this.config.maxTransferBytes };
	}

	/** Runs `work` once no removal of the instance or its workspace is under way, and holds later ones back. */
	afterRemovals<T>({ record }: ManagedInstance, work: () => Promise<T>): Promise<T> {
		return this.#removals.inTurn(record.workspace?.id ?? record.id, work);
	}

	/** A clone made without --worktree works in its source's workspace, which stays until the last of them goes. */
	sharesWorkspace(instance: ManagedInstance): boolean {
		const id = instance.record.workspace?.id;
		return this.registry.all.some((other) => other !== instance && other.record.workspace?.id === id);
	}

	/** The set-up command may have left a server running, or have outlived the supervisor that ran it. */
	async endSetupProcesses({ setup, id }: Workspace): Promise<void> {
		if (setup) await endProcesses(id);
	}

	/** Forgets an instance that has no process. Its session file stays. */
	forget(instance: ManagedInstance): void {
		if (instance.removed) return;
		this.totals.release(instance);
		this.registry.remove(instance);
		this.store.remove(instance.record.id);
	}

	/**
	 * For an instance that never came online. Its session file is one that we made for it, and nobody has used.
	 * Clients lose sight of it at once. Its record goes last, so that the next supervisor can finish the job.
	 */
	async discard(instance: ManagedInstance): Promise<void> {
		const { id, sessionFile } = instance.record;
		if (sessionFile) rmSync(sessionFile, { force: true });
		if (!instance.removed) {
			this.totals.discard(instance);
			this.registry.remove(instance);
			const clearing = this.#discardWorkspace(instance)
				.then(() => this.store.remove(id))
				.catch((err) => this.log.warn({ err }, "could not clear away an instance that failed to start"))
				.finally(() => this.#discards.delete(id));
			this.#discards.set(id, clearing);
		}
		await this.discarding(id);
	}

	/** Until this resolves, the id cannot be used again. */
	discarding(id: string): Promise<void> | undefined {
		return this.#discards.get(id);
	}

	/**
	 * Frees a label for an instance that is moving back, if only its own old address has it.
	 * That record stays, since an unfinished earlier move may still ask whether it arrived.
	 */
	freeLabelOfOldAddress(label: string | undefined): void {
		const old = label && this.registry.has(label) ? this.registry.find(label) : undefined;
		if (old?.record.movedTo) this.registry.relabel(old, `${label}-moved`);
	}

	async #discardWorkspace(instance: ManagedInstance): Promise<void> {
		const { workspace } = instance.record;
		if (!workspace || this.sharesWorkspace(instance)) return;
		await this.endSetupProcesses(workspace);
		await discardWorkspace(this.paths.workspaces, workspace, new AbortController().signal);
	}

	/** The retired orchestrator's instances died with it. */
	#import(record: InstanceRecord): void {
		const status = hasProcess(record.status) ? "stopped" : record.status;
		this.add(record).update({ status, reason: REASON.imported });
	}
}
