import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { definedVariables, INSTANCE_VARIABLE } from "../pi/environment.ts";
import { LISTING_API } from "../protocol/api/listing.ts";
import type { SupervisorApi } from "../protocol/api/supervisor-api.ts";
import { backoffDelayMs } from "../protocol/backoff.ts";
import { unlessAborted } from "../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../protocol/errors.ts";
import { Caller } from "../protocol/peer/caller.ts";
import type { CallName, ItemOf, ParamsOf, ResultOf, StreamName } from "../protocol/peer/methods.ts";
import { connectTo } from "../protocol/peer/unix.ts";
import { addressRemedy } from "../protocol/remedies/for-instance.ts";
import { defaultStateDir, type StatePaths, statePaths } from "../state/paths.ts";
import { SANDBOX_VARIABLE } from "../system/sandbox/mark.ts";

const START_TIMEOUT_MS = 30_000;
const POLL_MS = 25;
/** The wait between attempts to start a supervisor. It also gives a service manager time to restart one that was lost. */
const START_INTERVAL_MS = 1_000;
/** This many tries take about a minute. */
const MAX_ABSENT_TRIES = 15;
const RETRY = { baseDelayMs: 10, maxDelayMs: 2_000 };
const SUPERVISOR = {
	name: "The running supervisor",
	upgrade: "Run `pi-fleet shutdown`, then try again. The next supervisor is this release, and instances keep running.",
};

/** The methods whose schemas have been loaded. */
const known = { ...LISTING_API } as SupervisorApi;
let loading: Promise<unknown> | undefined;

function loadWholeApi(): Promise<unknown> {
	loading ??= import("../protocol/api/supervisor-api.ts").then(({ SUPERVISOR_API }) =>
		Object.assign(known, SUPERVISOR_API),
	);
	return loading;
}

/** For giving up on a request that may have taken effect. */
const inDoubt = (error: unknown) =>
	new FleetError("outcome_unknown", `${messageOf(error)} The link was lost during the request.`);

/** Makes the remedy name the instance that the request was about. A transfer has it in its `source`. */
function forRequest(error: unknown, params: unknown): unknown {
	const { source, instance = source?.instance } = params as { instance?: string; source?: { instance?: string } };
	return instance ? addressRemedy(error, instance) : error;
}

/** Monotonic, without the modules that `performance` loads. */
const nowMs = () => process.uptime() * 1000;

export type ConnectOptions = {
	/** Defaults to PI_FLEET_DIR, else PI_ORCHESTRATOR_DIR, else ~/.pi/orchestrator. */
	stateDir?: string;
	/** For the instances that this client starts. Defaults to the process's own. */
	env?: NodeJS.ProcessEnv;
	/** Whether to start a supervisor when none runs. Defaults to true. */
	start?: boolean;
	/** Told when the connection to the supervisor is lost, and when it is back. */
	onLink?: (up: boolean) => void;
};

type Supervisor = Caller<SupervisorApi>;
/** Parameters that are worked out for each attempt. `ageMs` is 0 for the first. */
type Params<Name extends keyof SupervisorApi> =
	ParamsOf<SupervisorApi[Name]> | ((ageMs: number) => ParamsOf<SupervisorApi[Name]>);

/** A connection to the supervisor that outlasts the supervisor. It sends a request again as its method allows. */
export class Connection {
	readonly paths: StatePaths;
	readonly #env: NodeJS.ProcessEnv;
	readonly #withheld: NodeJS.ProcessEnv;
	readonly #mayStart: boolean;
	readonly #onLink: ConnectOptions["onLink"];
	readonly #lifetime = new AbortController();
	#supervisor: Supervisor | undefined;
	#connecting: Promise<Supervisor> | undefined;

	/** A supervisor that this connection starts does not inherit the `withheld` variables. Requests still carry them. */
	constructor({ env = process.env, stateDir, start = true, onLink }: ConnectOptions, withheld: string[] = []) {
		this.#withheld = Object.fromEntries(withheld.map((name) => [name, undefined]));
		this.#onLink = onLink;
		this.paths = statePaths(defaultStateDir(stateDir ? { PI_FLEET_DIR: stateDir } : env));
		// The supervisor has another working directory.
		this.#env = env.PI_FLEET_PI?.includes("/") ? { ...env, PI_FLEET_PI: resolve(env.PI_FLEET_PI) } : env;
		this.#mayStart = start;
	}

	async call<Name extends CallName<SupervisorApi>>(
		method: Name,
		params: Params<Name>,
		signal?: AbortSignal,
	): Promise<ResultOf<SupervisorApi[Name]>> {
		const firstSentAt = nowMs();
		for (let failures = 0; ; ) {
			const supervisor = await (method === "list" ? this.#connected(signal) : this.open(signal));
			const sent = typeof params === "function" ? params(failures > 0 ? nowMs() - firstSentAt : 0) : params;
			try {
				return await supervisor.call(method, sent, signal);
			} catch (thrown) {
				const error = forRequest(thrown, sent);
				this.#refuseRetry(method, error, failures > MAX_ABSENT_TRIES && hasCode(error, "unreachable"));
				await this.#recoverFrom(error, ++failures, failures > 1 || method === "outcome", signal);
			}
		}
	}

	/** Opens the stream again whenever it is cut, so `params` should say where to carry on from. */
	async *stream<Name extends StreamName<SupervisorApi>>(
		method: Name,
		params: () => ParamsOf<SupervisorApi[Name]>,
		signal?: AbortSignal,
	): AsyncGenerator<ItemOf<SupervisorApi[Name]>> {
		for (let failures = 0, begun = false; ; begun = true) {
			const supervisor = await this.open(signal);
			const sent = params();
			try {
				for await (const item of supervisor.stream(method, sent, signal)) {
					[failures, begun] = [0, true];
					yield item;
				}
				return;
			} catch (thrown) {
				const error = forRequest(thrown, sent);
				this.#refuseRetry(method, error, failures > MAX_ABSENT_TRIES && hasCode(error, "disconnected", "unreachable"));
				await this.#recoverFrom(error, ++failures, begun, signal);
			}
		}
	}

	async open(signal?: AbortSignal): Promise<Supervisor> {
		await loadWholeApi();
		return this.#connected(signal);
	}

	/** As `open`, for the methods of `part` alone. That spares a short command the time to load all the others. */
	openFor(part: Partial<SupervisorApi>, signal?: AbortSignal): Promise<Supervisor> {
		Object.assign(known, part);
		return this.#connected(signal);
	}

	async #connected(signal?: AbortSignal): Promise<Supervisor> {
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

	/** What the instances that this client starts are given. */
	get env(): NodeJS.ProcessEnv {
		return this.#env;
	}

	/** Aborts when this client is closed. */
	get closed(): AbortSignal {
		return this.#lifetime.signal;
	}

	get #current(): Supervisor | undefined {
		return this.#supervisor?.closed.aborted ? undefined : this.#supervisor;
	}

	/** Throws if the method's own rule says that it is not to be sent again. */
	#refuseRetry(method: keyof SupervisorApi, error: unknown, hasTriedEnough: boolean): void {
		const { retry } = known[method];
		const wasCutOff = hasCode(error, "disconnected") && !this.#lifetime.signal.aborted;
		if (retry === "never" ? wasCutOff : retry === "bounded" && hasTriedEnough) throw inDoubt(error);
	}

	/** A machine that is unreachable from the outset is an error. One that goes after the work has `begun` is waited for. */
	async #recoverFrom(error: unknown, failures: number, begun: boolean, signal?: AbortSignal): Promise<void> {
		const passing = hasCode(error, "disconnected") || (begun && hasCode(error, "unreachable"));
		if (!passing || this.#lifetime.signal.aborted) throw error;
		await unlessAborted(sleep(backoffDelayMs(RETRY, failures, Math.random())), signal);
	}

	async #connect(): Promise<Supervisor> {
		if (process.env[SANDBOX_VARIABLE])
			throw new FleetError("sandboxed", "This runs in a sandbox, which cannot reach a supervisor.", {
				remedy: "A subagent here runs in the foreground, on this machine. Anything else has to be done from outside.",
			});
		const began = nowMs();
		let nextStartAt = this.#supervisor ? began + START_INTERVAL_MS : began;
		while (true) {
			this.#lifetime.signal.throwIfAborted();
			try {
				return this.#adopt(await Caller.open(await connectTo(this.paths.socket), known, { peer: SUPERVISOR }));
			} catch (error) {
				if (hasCode(error, "incompatible")) throw error;
				const absent = hasCode(error, "ENOENT", "ENOTDIR", "ECONNREFUSED");
				const waitedEnough = nowMs() - began > (absent ? START_TIMEOUT_MS : START_TIMEOUT_MS / 3);
				if (hasCode(error, "EACCES") || waitedEnough || (absent && !this.#mayStart && !this.#supervisor)) {
					const cause = absent ? "is not running" : `does not answer: ${messageOf(error)}`;
					throw new FleetError(
						"supervisor_unavailable",
						`The supervisor of ${this.paths.dir} ${cause}`.replace(/\.?$/, "."),
						{ cause: error },
					);
				}
				if (absent && this.#mayStart && nowMs() >= nextStartAt) {
					const { startSupervisor } = await import("./launch-supervisor.ts");
					await startSupervisor(this.paths.dir, { ...this.#env, ...this.#withheld });
					nextStartAt = nowMs() + START_INTERVAL_MS;
				} else await sleep(POLL_MS);
			}
		}
	}

	#adopt(supervisor: Supervisor): Supervisor {
		if (this.#supervisor) this.#onLink?.(true);
		supervisor.closed.addEventListener("abort", () => this.#lifetime.signal.aborted || this.#onLink?.(false));
		this.#supervisor = supervisor;
		if (this.#lifetime.signal.aborted) this.close();
		// A program inside an instance is that instance's, whichever variables it gives to those that it starts.
		const caller = process.env[INSTANCE_VARIABLE] || this.#env[INSTANCE_VARIABLE];
		// Requests are taken in order, so nothing needs to wait for this one.
		supervisor
			.call("introduce", { env: definedVariables({ ...this.#env, [INSTANCE_VARIABLE]: caller }) })
			.catch(() => {});
		return supervisor;
	}
}
