import { rmSync } from "node:fs";
import { hostname } from "node:os";
import type { Logger } from "pino";
import type { Instance, Reason } from "../protocol/instance.ts";
import { type Config, readConfig } from "../state/config.ts";
import { FORMAT_VERSION } from "../state/files.ts";
import type { StatePaths } from "../state/paths.ts";
import type { InstanceRecord } from "../state/record.ts";
import { type Loaded, RecordStore } from "../state/store.ts";
import { hasProcess } from "../state/transitions.ts";
import { describe } from "./instance/describe.ts";
import { type Host, ManagedInstance } from "./instance/managed-instance.ts";
import { environmentFor, planLaunch } from "./instance/plan-launch.ts";
import { agentOrRest } from "./instance/reach.ts";
import { Registry } from "./registry.ts";
import { SleepPolicy } from "./sleep.ts";
import { Starter } from "./starter.ts";

/** How long start-up waits for agents to answer, so that the first `list` is already true. Slower ones join later. */
const ADOPTION_MS = 1_500;

/** The instances of this machine, and the parts that they share. */
export class LocalFleet {
	readonly paths: StatePaths;
	readonly log: Logger;
	readonly store: RecordStore;
	readonly registry = new Registry();
	readonly #sleep = new SleepPolicy(this.registry);
	readonly #host: Host;
	/** The name that its instances report. */
	machine = hostname();

	constructor(paths: StatePaths, loaded: Loaded, log: Logger) {
		this.paths = paths;
		this.log = log;
		this.store = new RecordStore(paths, loaded, (message) => log.warn(message));
		this.#host = {
			paths,
			log,
			store: this.store,
			starter: new Starter(paths),
			plan: async (record, env) => planLaunch(record, await environmentFor(env, this.config), paths),
			admit: (enter) => this.#sleep.admit(this.config.maxRunning, enter),
			changed: (instance) => this.registry.changed(instance),
			discard: (instance) => this.discard(instance),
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

	async recover(): Promise<void> {
		for (const instance of this.registry.all) instance.recover();
		const patience = AbortSignal.timeout(ADOPTION_MS);
		const online = [...this.registry.running].filter(({ record }) => record.status === "online");
		await Promise.allSettled(online.map((instance) => agentOrRest(instance, patience)));
		this.store.flush();
	}

	tick(): void {
		if (this.registry.running.size > 0) this.#sleep.tick(this.config.sleepAfterSeconds);
	}

	describe({ record, run }: ManagedInstance): Instance {
		return describe(record, run?.state, this.machine);
	}

	/** A label that is empty or taken is replaced by a free one. */
	add(record: InstanceRecord): ManagedInstance {
		const label = this.registry.freeLabel(record.label);
		const instance = new ManagedInstance({ ...record, label, formatVersion: FORMAT_VERSION }, this.#host);
		this.registry.add(instance);
		return instance;
	}

	/** Forgets an instance that has no process. Its session file stays. */
	remove(instance: ManagedInstance): void {
		if (instance.removed) return;
		this.registry.remove(instance);
		this.store.remove(instance.record.id);
	}

	/** For an instance that never came online. Its session file is one that we made for it, and nobody has used. */
	discard(instance: ManagedInstance): void {
		this.remove(instance);
		if (instance.record.sessionFile) rmSync(instance.record.sessionFile, { force: true });
	}

	/** The retired orchestrator's instances died with it. */
	#import(record: InstanceRecord): void {
		const status = hasProcess(record.status) ? "stopped" : record.status;
		this.add(record).update({ status, reason: "imported" satisfies Reason });
	}
}
