import { once } from "node:events";
import { chmodSync, existsSync } from "node:fs";
import { createServer } from "node:net";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import { FleetClient } from "../client/fleet-client.ts";
import { PEER_API, SUPERVISOR_API } from "../protocol/api/supervisor-api.ts";
import { FleetError, messageOf } from "../protocol/errors.ts";
import { REASON } from "../protocol/instance.ts";
import type { Link } from "../protocol/peer/link.ts";
import { serve } from "../protocol/peer/serve.ts";
import { connectTo, listenAt } from "../protocol/peer/unix.ts";
import type { StatePaths } from "../state/paths.ts";
import { loadRecords } from "../state/store.ts";
import { lockStateDir } from "../state/supervisor-lock.ts";
import { makeDir } from "../system/files.ts";
import { forgetEndedProcesses } from "../system/process-records.ts";
import { identify } from "../system/process-table.ts";
import { deleteExpired, rollBackInterrupted } from "../workspace/index.ts";
import { type ApiContext, clientHandlers, fleetSites, peerHandlers } from "./apis.ts";
import { Keeper } from "./background/keeper.ts";
import { Relay } from "./background/relay.ts";
import { endCommandsOf } from "./inside/command.ts";
import { CallOffs } from "./land/call-offs.ts";
import { PlannedLandings } from "./land/planned-landings.ts";
import { InstanceFactory } from "./local/instance-factory.ts";
import { LocalFleet } from "./local/local-fleet.ts";
import { MachineAbilities } from "./local/machine-abilities.ts";
import { openLog } from "./log.ts";
import { Machines } from "./machines/machines.ts";
import { SILENCE_MS } from "./machines/remote-machine.ts";
import { Notifier } from "./notifier.ts";
import { Coordinator } from "./transfer/coordinator.ts";
import { serveUpstream } from "./upstream-socket.ts";

const TICK_MS = 500;
const DAY_MS = 86_400_000;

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

/** A link is made from its handlers, so they can only look it up later. */
const clientOn = (link: () => Link): Pick<Link, "has" | "delivered"> => ({
	has: (feature) => link().has(feature),
	delivered: () => link().delivered(),
});

/** The daemon of one state directory. Instances do not depend on it: it may end at any moment, and the next carries on. */
export class OrchestratorSupervisor {
	readonly log: Logger;
	/** Resolves once it has been asked to end and has let go of the state directory. The process should then exit. */
	readonly ended: Promise<void>;
	/** It ended because its package was upgraded, so the process should become the new supervisor. */
	restarts = false;
	readonly #parts: Omit<ApiContext, "client">;
	readonly #machines: Machines;
	readonly #lifetime = new AbortController();
	readonly #server = createServer((socket) => this.#serveClient(socket));
	readonly #upstreamServer = createServer({ allowHalfOpen: true });

	static async start(paths: StatePaths, { logToStderr = false } = {}): Promise<OrchestratorSupervisor> {
		// Refuse state from a later release before anything is written.
		// An invalid config fails only the requests that read it, so that instances can always be stopped.
		loadRecords(paths);

		prepareStateDir(paths);
		const lockLost = Promise.withResolvers<Error>();
		const unlock = await lockStateDir(paths, lockLost.resolve);
		await refuseIfUpstreamRuns(paths);
		const { log, close } = openLog(paths.log, logToStderr);
		const supervisor = new OrchestratorSupervisor(new LocalFleet(paths, loadRecords(paths), log), async () => {
			// The log is closed first, because the next supervisor opens it as soon as the lock is free.
			await close();
			await unlock().catch((error) => console.error(`Could not release ${paths.lock}: ${messageOf(error)}`));
		});
		void lockLost.promise.then((error) => {
			// Another supervisor may own these files by now, so nothing more is written or removed.
			log.fatal({ err: error }, "lost the lock on the state directory");
			process.exit(1);
		});
		await supervisor.#open();
		return supervisor;
	}

	private constructor(fleet: LocalFleet, release: () => Promise<void>) {
		this.log = fleet.log;
		this.#machines = new Machines(fleet, ({ socket, member }) => this.#serveOperator(socket, member.id));
		const callOffs = new CallOffs();
		this.#parts = {
			callOffs,
			fleet,
			factory: new InstanceFactory(fleet),
			abilities: new MachineAbilities(fleet),
			coordinator: new Coordinator(fleet.log),
			keeper: new Keeper(fleet, this.#lifetime.signal),
			landings: new PlannedLandings(fleet.paths.landings, fleet.log, this.#lifetime.signal, callOffs),
			machines: this.#machines,
			restart: () => {
				this.restarts = true;
				this.end();
			},
		};
		this.ended = once(this.#lifetime.signal, "abort").then(async () => {
			this.#server.close();
			this.#upstreamServer.close();
			fleet.totals.close();
			await this.#machines.close();
			fleet.store.flush();
			this.log.info("supervisor ended");
			await release();
		});
	}

	/** Leaves the instances running. */
	end(): void {
		void this.#parts.fleet.openTasks.handIn().then(() => this.#lifetime.abort());
	}

	async #open(): Promise<void> {
		const { fleet, coordinator, keeper } = this.#parts;
		const { paths } = fleet;
		const { signal } = this.#lifetime;
		await rollBackInterrupted(paths.workspaces, signal);
		await fleet.recover();
		await this.#machines.start();
		const self = new FleetClient({ stateDir: paths.dir, start: false });
		this.#upstreamServer.on("connection", (socket) => void serveUpstream(socket, self));
		await Promise.all([listenAt(this.#server, paths.socket), listenAt(this.#upstreamServer, paths.upstreamSocket)]);

		const sites = fleetSites(
			{ ...this.#parts, client: { has: () => true, delivered: async () => {} } },
			this.#machines,
		);
		this.#every(TICK_MS, () => fleet.tick());
		this.#every(DAY_MS, forgetEndedProcesses);
		this.#every(DAY_MS, () => existsSync(paths.workspaces) && deleteExpired(paths.workspaces, signal));
		const logFault = (what: string) => (err: unknown) => signal.aborted || this.log.error({ err }, what);
		coordinator
			.finishInterruptedMoves(this.#machines, sites, signal)
			.catch(logFault("stopped finishing interrupted moves"));
		const notifier = new Notifier(fleet);
		notifier.follow(this.#machines, signal).catch(logFault("stopped notifying"));
		this.#every(TICK_MS, () => notifier.noticeStalls(this.#machines));
		this.#parts.landings.recover(sites);
		keeper.follow().catch(logFault("stopped attending to background tasks"));
		const relay = new Relay(fleet, this.#machines, sites, signal);
		this.#every(TICK_MS, () => keeper.tick());
		this.#every(TICK_MS, () => relay.tick());
		this.#every(DAY_MS, () => fleet.background.deleteExpired());
		this.log.info({ instances: fleet.registry.all.length }, "supervisor listening");
	}

	/** Runs `job` now and at each interval. A failure that repeats, such as an invalid config, is logged once. */
	#every(intervalMs: number, job: () => unknown): void {
		let lastFailure: string | undefined;
		const run = async () => {
			try {
				await job();
				lastFailure = undefined;
			} catch (err) {
				if (messageOf(err) !== lastFailure) this.log.warn({ err }, "a periodic job failed");
				lastFailure = messageOf(err);
			}
		};
		void run();
		setInterval(run, intervalMs);
	}

	readonly #onFault = (err: unknown, method: string) => this.log.error({ err, method }, "request failed");

	#serveClient(socket: Duplex): void {
		const handlers = clientHandlers({ ...this.#parts, client: clientOn(() => link) }, this.#machines);
		const shutdown = ({ stopInstances }: { stopInstances: boolean }) => this.#shutdown(stopInstances);
		const link: Link = serve(socket, SUPERVISOR_API, { ...handlers, shutdown }, { onFault: this.#onFault });
	}

	#serveOperator(socket: Duplex, machineId: string): void {
		const handlers = peerHandlers({ ...this.#parts, client: { machineId, ...clientOn(() => link) } });
		const link: Link = serve(socket, PEER_API, handlers, {
			onFault: this.#onFault,
			silenceMs: SILENCE_MS,
		});
	}

	async #shutdown(stopInstances: boolean) {
		const { registry, background, openTasks } = this.#parts.fleet;
		if (stopInstances) await background.stopAll("The fleet was shut down.");
		const running = () => registry.all.filter(({ atRest }) => !atRest);
		while (stopInstances && running().length > 0)
			await Promise.all(running().map((instance) => instance.stop(REASON.byRequest)));
		if (stopInstances) await Promise.all(registry.all.map(({ record }) => endCommandsOf(record.id)));
		// The caller waits only briefly for this process to exit.
		await openTasks.handIn();
		// The reply, and those to anyone waiting on a stopped instance, go out first.
		setImmediate(() => this.end());
		return { pid: process.pid, started: identify(process.pid)?.started ?? "", leftRunning: registry.running.size };
	}
}
