import { setTimeout as sleep } from "node:timers/promises";
import { definedVariables } from "../pi/environment.ts";
import { SUPERVISOR_API, type SupervisorApi } from "../protocol/api/supervisor.ts";
import { backoffDelayMs } from "../protocol/backoff.ts";
import { unlessAborted } from "../protocol/bell.ts";
import { FleetError, hasCode, messageOf } from "../protocol/errors.ts";
import { Caller } from "../protocol/peer/caller.ts";
import type { CallName, ItemOf, ParamsOf, ResultOf, StreamName } from "../protocol/peer/methods.ts";
import { connectTo } from "../protocol/peer/unix.ts";
import { defaultStateDir, type StatePaths, statePaths } from "../state/paths.ts";

const START_TIMEOUT_MS = 30_000;
const POLL_MS = 25;
/** Between our attempts to start a supervisor. After losing one, it also lets a service manager restart its own first. */
const START_INTERVAL_MS = 1_000;
const RETRY = { baseDelayMs: 10, maxDelayMs: 2_000 };

export type ConnectOptions = {
	/** Defaults to PI_FLEET_DIR, else PI_ORCHESTRATOR_DIR, else ~/.pi/orchestrator. */
	stateDir?: string;
	/** For the instances that this client starts. Defaults to the process's own. */
	env?: NodeJS.ProcessEnv;
	/** Whether to start a supervisor when none runs. Defaults to true. */
	start?: boolean;
};

type Supervisor = Caller<SupervisorApi>;
/** Parameters that are worked out for each attempt. `ageMs` is 0 for the first. */
type Params<Name extends keyof SupervisorApi> =
	ParamsOf<SupervisorApi[Name]> | ((ageMs: number) => ParamsOf<SupervisorApi[Name]>);

/** A connection to the supervisor that outlasts the supervisor. Every request in the API is safe to send again. */
export class Connection {
	readonly paths: StatePaths;
	readonly #env: NodeJS.ProcessEnv;
	readonly #mayStart: boolean;
	readonly #lifetime = new AbortController();
	#supervisor: Supervisor | undefined;
	#connecting: Promise<Supervisor> | undefined;

	constructor({ env = process.env, stateDir, start = true }: ConnectOptions) {
		this.paths = statePaths(defaultStateDir(stateDir ? { PI_FLEET_DIR: stateDir } : env));
		this.#env = env;
		this.#mayStart = start;
	}

	async call<Name extends CallName<SupervisorApi>>(
		method: Name,
		params: Params<Name>,
		signal?: AbortSignal,
	): Promise<ResultOf<SupervisorApi[Name]>> {
		const firstSentAt = performance.now();
		for (let failures = 0; ; ) {
			const supervisor = this.#current ?? (await this.open(signal));
			try {
				const ageMs = failures > 0 ? performance.now() - firstSentAt : 0;
				return await supervisor.call(method, typeof params === "function" ? params(ageMs) : params, signal);
			} catch (error) {
				await this.#recoverFrom(error, ++failures, signal);
			}
		}
	}

	/** Opens the stream again whenever it is cut, so `params` should say where to carry on from. */
	async *stream<Name extends StreamName<SupervisorApi>>(
		method: Name,
		params: () => ParamsOf<SupervisorApi[Name]>,
		signal?: AbortSignal,
	): AsyncGenerator<ItemOf<SupervisorApi[Name]>> {
		for (let failures = 0; ; ) {
			const supervisor = await this.open(signal);
			try {
				for await (const item of supervisor.stream(method, params(), signal)) {
					failures = 0;
					yield item;
				}
				return;
			} catch (error) {
				await this.#recoverFrom(error, ++failures, signal);
			}
		}
	}

	async open(signal?: AbortSignal): Promise<Supervisor> {
		if (this.#current) return this.#current;
		this.#connecting ??= this.#connect().finally(() => {
			this.#connecting = undefined;
		});
		return unlessAborted(this.#connecting, signal);
	}

	close(): void {
		this.#lifetime.abort(new FleetError("disconnected", "The client was closed."));
		this.#supervisor?.close(this.#lifetime.signal.reason);
	}

	get #current(): Supervisor | undefined {
		return this.#supervisor?.closed.aborted ? undefined : this.#supervisor;
	}

	async #recoverFrom(error: unknown, failures: number, signal?: AbortSignal): Promise<void> {
		if (!hasCode(error, "disconnected") || this.#lifetime.signal.aborted) throw error;
		await unlessAborted(sleep(backoffDelayMs(RETRY, failures, Math.random())), signal);
	}

	async #connect(): Promise<Supervisor> {
		const began = performance.now();
		let nextStartAt = this.#supervisor ? began + START_INTERVAL_MS : began;
		while (true) {
			this.#lifetime.signal.throwIfAborted();
			try {
				return this.#adopt(await Caller.open(await connectTo(this.paths.socket), SUPERVISOR_API));
			} catch (error) {
				if (hasCode(error, "incompatible")) throw error;
				const absent = hasCode(error, "ENOENT", "ENOTDIR", "ECONNREFUSED");
				const waitedEnough = performance.now() - began > (absent ? START_TIMEOUT_MS : START_TIMEOUT_MS / 3);
				if (hasCode(error, "EACCES") || waitedEnough || (absent && !this.#mayStart && !this.#supervisor)) {
					const cause = absent ? "is not running" : `does not answer: ${messageOf(error)}`;
					throw new FleetError(
						"supervisor_unavailable",
						`The supervisor of ${this.paths.dir} ${cause}`.replace(/\.?$/, "."),
						{ cause: error },
					);
				}
				if (absent && this.#mayStart && performance.now() >= nextStartAt) {
					const { startSupervisor } = await import("./start-supervisor.ts");
					await startSupervisor(this.paths.dir, this.#env);
					nextStartAt = performance.now() + START_INTERVAL_MS;
				} else await sleep(POLL_MS);
			}
		}
	}

	#adopt(supervisor: Supervisor): Supervisor {
		this.#supervisor = supervisor;
		if (this.#lifetime.signal.aborted) this.close();
		// Requests are taken in order, so nothing needs to wait for this one.
		supervisor.call("introduce", { env: definedVariables(this.#env) }).catch(() => {});
		return supervisor;
	}
}
