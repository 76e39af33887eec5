import { chmodSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import type { Logger } from "pino";
import { FleetClient } from "../client/fleet-client.ts";
import { identify } from "../pi/process-table.ts";
import { SUPERVISOR_API, type SupervisorApi } from "../protocol/api/supervisor.ts";
import { FleetError, messageOf } from "../protocol/errors.ts";
import type { Handlers } from "../protocol/peer/methods.ts";
import { serve } from "../protocol/peer/serve.ts";
import { connectTo, listenAt } from "../protocol/peer/unix.ts";
import { readConfig } from "../state/config.ts";
import { makeDir } from "../state/files.ts";
import type { StatePaths } from "../state/paths.ts";
import { loadRecords } from "../state/store.ts";
import { lockStateDir } from "../state/supervisor-lock.ts";
import { LocalFleet } from "./fleet.ts";
import type { Context } from "./handlers/context.ts";
import { lifecycleHandlers } from "./handlers/lifecycle.ts";
import { observeHandlers } from "./handlers/observe.ts";
import { talkHandlers } from "./handlers/talk.ts";
import { openLog } from "./log.ts";
import { Nursery } from "./nursery.ts";
import { serveUpstream } from "./upstream-socket.ts";

const TICK_MS = 500;

function prepareStateDir(paths: StatePaths): void {
	try {
		for (const dir of [paths.dir, paths.instances, paths.sessions, paths.run]) makeDir(dir);
		chmodSync(paths.dir, 0o700);
	} catch (error) {
		throw new FleetError("state_unwritable", `Could not set up ${paths.dir}: ${messageOf(error)}`);
	}
}

/** The retired orchestrator takes no lock, so only its socket shows that it is there. */
async function refuseIfUpstreamRuns(paths: StatePaths): Promise<void> {
	const socket = await connectTo(paths.upstreamSocket).catch(() => undefined);
	if (!socket) return;
	socket.destroy();
	throw new FleetError(
		"supervisor_unavailable",
		`Pi's old orchestrator is already running on ${paths.upstreamSocket}.`,
		{
			remedy: "Stop it, or set PI_FLEET_DIR to another directory.",
		},
	);
}

/** The daemon of one state directory. Instances do not depend on it: it may end at any moment, and the next carries on. */
export class OrchestratorSupervisor {
	readonly log: Logger;
	readonly #fleet: LocalFleet;
	readonly #nursery: Nursery;
	readonly #ending = Promise.withResolvers<void>();
	/** Resolves once it has been asked to end and has let go of the state directory. The process should then exit. */
	readonly ended: Promise<void>;

	static async start(paths: StatePaths, { logToStderr = false } = {}): Promise<OrchestratorSupervisor> {
		// Both refuse before anything is written.
		readConfig(paths.config);
		loadRecords(paths);

		prepareStateDir(paths);
		const lockLost = Promise.withResolvers<Error>();
		const unlock = await lockStateDir(paths, lockLost.resolve);
		await refuseIfUpstreamRuns(paths);
		const { log, close } = openLog(paths.log, logToStderr);
		const supervisor = new OrchestratorSupervisor(new LocalFleet(paths, loadRecords(paths), log), async () => {
			await close();
			await unlock().catch(() => {});
		});
		void lockLost.promise.then((error) => {
			// Another supervisor may own these files by now, so nothing more is written or removed.
			log.fatal({ err: error }, "lost the lock on the state directory");
			process.exit(1);
		});
		await supervisor.#open();
		return supervisor;
	}

	readonly #server = createServer((socket) => this.#serve(socket));
	readonly #upstreamServer = createServer({ allowHalfOpen: true });

	private constructor(fleet: LocalFleet, letGo: () => Promise<void>) {
		this.log = fleet.log;
		this.#fleet = fleet;
		this.#nursery = new Nursery(fleet);
		this.ended = this.#ending.promise.then(async () => {
			this.#server.close();
			this.#upstreamServer.close();
			fleet.store.flush();
			this.log.info("supervisor ended");
			await letGo();
		});
	}

	/** Leaves the instances running. */
	end(): void {
		this.#ending.resolve();
	}

	async #open(): Promise<void> {
		const { paths } = this.#fleet;
		await this.#fleet.recover();
		const self = new FleetClient({ stateDir: paths.dir, start: false });
		this.#upstreamServer.on("connection", (socket) => void serveUpstream(socket, self));
		await Promise.all([listenAt(this.#server, paths.socket), listenAt(this.#upstreamServer, paths.upstreamSocket)]);
		setInterval(() => this.#tick(), TICK_MS);
		this.log.info({ instances: this.#fleet.registry.all.length }, "supervisor listening");
	}

	#tick(): void {
		try {
			this.#fleet.tick();
		} catch {
			// The config is invalid. The next start says so to someone who can fix it.
		}
	}

	#serve(socket: Socket): void {
		const context: Context = { fleet: this.#fleet, nursery: this.#nursery, client: {} };
		const handlers: Handlers<SupervisorApi> = {
			...lifecycleHandlers(context),
			...talkHandlers(context),
			...observeHandlers(context),
			introduce({ env }) {
				context.client.env = env;
				return {};
			},
			shutdown: ({ stopInstances }) => this.#shutdown(stopInstances),
		};
		serve(socket, SUPERVISOR_API, handlers, {
			onFault: (err, method) => this.log.error({ err, method }, "request failed"),
		});
	}

	async #shutdown(stopInstances: boolean) {
		const { registry } = this.#fleet;
		const restless = () => registry.all.filter(({ atRest }) => !atRest);
		while (stopInstances && restless().length > 0)
			await Promise.all(restless().map((instance) => instance.stop("by request")));
		// The reply, and those to anyone waiting on a stopped instance, go out first.
		setImmediate(() => this.end());
		return { pid: process.pid, started: identify(process.pid)?.started ?? "", leftRunning: registry.running.size };
	}
}
