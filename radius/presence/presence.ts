import { hostname } from "node:os";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { httpUrl } from "../../mesh/radius-url.ts";
import type { Backoff } from "../../protocol/backoff.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { type Failure, FleetError } from "../../protocol/errors.ts";
import { readMachine, recordRegistration } from "../../state/machine.ts";
import type { Mesh } from "../member/mesh.ts";
import { type Access, accessTo } from "../net/address.ts";
import { RadiusClient } from "../net/radius-client.ts";
import { PRESENCE_BACKOFF, Registration } from "./registration.ts";

const DEFAULT_RADIUS_URL = "https://radius.pi.dev/";
const CLOSE_DEADLINE_MS = 500;

export type OnlineInstance = { id: string; cwd: string; label?: string; sessionId?: string };
export type PresenceState =
	| { status: "off" | "connecting" }
	| { status: "ok"; url: string; machineId: string }
	| { status: "failing"; failure: Failure };

export type PresenceOptions = {
	stateDir: string;
	socketPath: string;
	version: string;
	env: NodeJS.ProcessEnv;
	log: Logger;
	/** Called again for the same instance whenever it has had to register afresh. */
	onRegistered: (instanceId: string, radiusPiId: string) => void;
	onChange?: () => void;
	/** While the machine is in a fleet, presence goes to the radius that it is linked to, and the API key is not used. */
	mesh?: Mesh;
	timing?: { backoff?: Backoff; deadlineMs?: number };
};

/** Announces this machine and its online instances to radius. Nothing here makes a caller wait, except `close`. */
export class Presence {
	readonly #options: PresenceOptions;
	readonly #unsubscribe: (() => void) | undefined;
	readonly #registrations = new Map<string, { instance: OnlineInstance; registration: Registration }>();
	#online = new Map<string, OnlineInstance>();
	#session: { access: Access; client: RadiusClient; machine: Registration; machineId?: string } | undefined;
	#misconfigured: FleetError | undefined;

	constructor(options: PresenceOptions) {
		this.#options = options;
		this.#unsubscribe = options.mesh?.subscribe(() => this.#follow());
		this.#follow();
	}

	get state(): PresenceState {
		const link = this.#options.mesh?.link;
		if (link?.status === "down") return { status: "failing", failure: link.failure };
		const registrations = [
			this.#session?.machine,
			...this.#registrations.values().map(({ registration }) => registration),
		];
		const failure = this.#misconfigured ?? registrations.find((registration) => registration?.failure)?.failure;
		if (failure) return { status: "failing", failure: failure.toFailure() };
		if (!this.#session) return { status: link?.status === "connecting" ? "connecting" : "off" };
		const { access, machineId } = this.#session;
		return machineId ? { status: "ok", url: access.base, machineId } : { status: "connecting" };
	}

	/** Takes the full set of online instances each time. Radius is updated in the background. */
	update(instances: Iterable<OnlineInstance>): void {
		this.#online = new Map(
			Array.from(instances, ({ id, cwd, label, sessionId }) => [id, { id, cwd, label, sessionId }]),
		);
		this.#reconcile();
	}

	/** Tells radius that the machine is leaving, but waits only briefly for the reply. */
	async close(): Promise<void> {
		this.#unsubscribe?.();
		const session = this.#session;
		const instances = Array.from(this.#registrations.values(), ({ registration }) => registration.release());
		this.#session = undefined;
		this.#registrations.clear();
		session?.machine.abandon();
		const goodbye = Promise.all(instances).then(() => session?.machine.release());
		await unlessAborted(goodbye, AbortSignal.timeout(CLOSE_DEADLINE_MS)).catch(() => {});
		session?.client.close();
	}

	/** Registers everything again whenever radius's address or our credential changes. */
	#follow(): void {
		const { mesh, env } = this.#options;
		try {
			const access = mesh && mesh.link.status !== "off" ? mesh.presenceAccess : keyAccess(env);
			if (isDeepStrictEqual(access, this.#session?.access)) return;
			this.#abandonInstances();
			this.#session?.machine.abandon();
			this.#session?.client.close();
			this.#session = undefined;
			this.#misconfigured = undefined;
			if (access) this.#start(access);
		} catch (error) {
			this.#misconfigured = FleetError.from(error);
		}
	}

	#start(access: Access): void {
		const { stateDir, socketPath, version, env, log, mesh, timing } = this.#options;
		const client = new RadiusClient(access, env, timing?.deadlineMs);
		const machine = new Registration(client, {
			kind: "machines",
			registration: async () => {
				const known = await readMachine(stateDir);
				return {
					machineId: known?.id,
					label: mesh?.self?.name ?? known?.label,
					hostname: hostname(),
					platform: process.platform,
					arch: process.arch,
					version,
					capabilities: { spawn: true, relay: Boolean(mesh?.self), iroh: false },
				};
			},
			heartbeat: { cwd: stateDir, socketPath },
			backoff: timing?.backoff ?? PRESENCE_BACKOFF,
			onRegistered: async (machineId) => {
				await recordRegistration(stateDir, machineId).catch((err) => log.warn({ err }, "cannot write machine.json"));
				if (this.#session?.client !== client) return;
				this.#session.machineId = machineId;
				this.#abandonInstances();
				this.#reconcile();
				this.#changed();
			},
			onChange: () => this.#changed(),
		});
		this.#session = { access, client, machine };
	}

	#reconcile(): void {
		for (const [id, { instance, registration }] of this.#registrations) {
			if (isDeepStrictEqual(instance, this.#online.get(id))) continue;
			this.#registrations.delete(id);
			void registration.release();
		}
		if (!this.#session?.machineId) return;
		const { client, machineId } = this.#session;
		for (const [id, instance] of this.#online) {
			if (!this.#registrations.has(id))
				this.#registrations.set(id, { instance, registration: this.#announce(client, machineId, instance) });
		}
	}

	#announce(client: RadiusClient, machineId: string, { id, ...described }: OnlineInstance): Registration {
		const { mesh, timing, onRegistered } = this.#options;
		return new Registration(client, {
			kind: "pis",
			registration: () => ({
				...described,
				machineId,
				hostname: hostname(),
				pid: process.pid,
				transport: "local-rpc",
				capabilities: { rpc: true, relay: Boolean(mesh?.self), iroh: false },
			}),
			heartbeat: {},
			backoff: timing?.backoff ?? PRESENCE_BACKOFF,
			onRegistered: (radiusPiId) => onRegistered(id, radiusPiId),
			onChange: () => this.#changed(),
		});
	}

	#abandonInstances(): void {
		for (const { registration } of this.#registrations.values()) registration.abandon();
		this.#registrations.clear();
	}

	#changed(): void {
		this.#options.log.info(this.state, "presence");
		this.#options.onChange?.();
	}
}

function keyAccess(env: NodeJS.ProcessEnv): Access | undefined {
	const token = env.PI_RADIUS_API_KEY?.trim();
	if (!token) return undefined;
	const fullBase = env.PI_RADIUS_ORCHESTRATOR_URL;
	if (fullBase) return { base: httpUrl(fullBase).href.replace(/\/?$/, "/"), token };
	return accessTo(httpUrl(env.PI_RADIUS_URL || DEFAULT_RADIUS_URL).origin, token);
}
