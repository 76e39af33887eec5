import { rmSync } from "node:fs";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { presenceConfigured } from "../../mesh/configured.ts";
import manifest from "../../package.json" with { type: "json" };
import type { RadiusState } from "../../protocol/api/machines.ts";
import { FleetError } from "../../protocol/errors.ts";
import { type Instance, parseAddress } from "../../protocol/instance.ts";
import { listenAt } from "../../protocol/peer/unix.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Mesh, TrustedPeer } from "../../radius/member/mesh.ts";
import type { Presence } from "../../radius/presence/presence.ts";
import { LedgerExchange } from "../budget/exchange.ts";
import { ChangeFeed } from "../change-feed.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import { RemoteMachine } from "./remote-machine.ts";

const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** This machine's place in a fleet. Until it is in one or radius is configured, none of radius's code is loaded and nothing is dialled. */
export class Machines {
	/** The addresses of the instances that change, on any machine. */
	readonly feed = new ChangeFeed<string>();
	mesh: Mesh | undefined;
	readonly #fleet: LocalFleet;
	readonly #accept: (peer: TrustedPeer) => void;
	/** By the id of the machine's key, since a name can be given again. */
	readonly #remotes = new Map<string, RemoteMachine>();
	readonly #ledgers: LedgerExchange;
	readonly #lifetime = new AbortController();
	/** Takes the streams that operators open over SSH. */
	readonly #peerServer = createServer((raw) => this.mesh?.answer(raw.on("error", () => {})));
	#presence: Presence | undefined;
	#loading: Promise<Mesh> | undefined;

	/** `accept` is given each channel that an operator opens to this machine. */
	constructor(fleet: LocalFleet, accept: (peer: TrustedPeer) => void) {
		this.#fleet = fleet;
		this.#accept = accept;
		this.#ledgers = new LedgerExchange(fleet);
	}

	get remotes(): RemoteMachine[] {
		return [...this.#remotes.values()];
	}

	get radius(): RadiusState {
		const link = this.mesh?.link;
		return { status: "off", ...(link?.status === "up" && { url: link.url }), ...this.#presence?.state };
	}

	async start(): Promise<void> {
		this.#followLocalInstances().catch(
			(err) => this.#lifetime.signal.aborted || this.#fleet.log.error({ err }, "stopped following local instances"),
		);
		if (presenceConfigured(this.#fleet.paths.dir, process.env)) await this.load();
	}

	load(): Promise<Mesh> {
		this.#loading ??= this.#load();
		return this.#loading;
	}

	/** Returns undefined for this machine. */
	named(name: string | undefined): RemoteMachine | undefined {
		if (name === undefined || sameName(name, this.#fleet.machine)) return undefined;
		const remote = this.remotes.find((other) => sameName(other.name, name));
		if (remote) return remote;
		const link = this.mesh?.link;
		if (this.mesh?.members.some((member) => sameName(member.name, name)) && this.mesh.self) {
			throw new FleetError("not_operator", `${this.#fleet.machine} is a worker, so it cannot drive ${name}.`);
		}
		if (!this.mesh?.self && link?.status === "down") throw FleetError.fromFailure(link.failure);
		throw new FleetError("unknown_machine", `There is no machine called "${oneLine(name, 64)}".`);
	}

	/** Splits an address into its machine, if that is not this one, and the rest. */
	locate(address: string): { remote: RemoteMachine | undefined; instance: string } {
		const { machine, instance } = this.#fleet.registry.has(address) ? { instance: address } : parseAddress(address);
		return { remote: this.named(machine), instance };
	}

	isOperator(name: string): boolean {
		return this.mesh?.members.some((member) => sameName(member.name, name) && member.role === "operator") ?? false;
	}

	/** The instance with this `address` field, as last heard. */
	known(address: string): Instance | undefined {
		const { machine, instance: id } = parseAddress(address);
		if (machine) return this.remotes.find(({ name }) => name === machine)?.known(id);
		const local = this.#fleet.registry.get(id);
		return local && this.#fleet.describe(local);
	}

	addresses(): string[] {
		const remote = this.remotes.flatMap((machine) => machine.all().map(({ address }) => address));
		return [...this.#fleet.registry.all.map(({ record }) => record.id), ...remote];
	}

	async close(): Promise<void> {
		this.#lifetime.abort();
		this.#peerServer.close();
		for (const remote of this.remotes) remote.close();
		await this.#presence?.close();
		this.mesh?.close();
	}

	async #load(): Promise<Mesh> {
		const [{ Mesh }, { Presence }] = await Promise.all([
			import("../../radius/member/mesh.ts"),
			import("../../radius/presence/presence.ts"),
		]);
		const { paths, log, registry } = this.#fleet;
		const surroundings = { stateDir: paths.dir, log, env: process.env };
		const mesh = new Mesh({ ...surroundings, accept: this.#accept });
		this.mesh = mesh;
		this.#presence = new Presence({
			...surroundings,
			mesh,
			socketPath: paths.upstreamSocket,
			version: manifest.version,
			onRegistered: (id, radiusPiId) => registry.get(id)?.update({ radiusPiId }),
		});
		mesh.subscribe(() => this.#followRoster(mesh));
		this.#followRoster(mesh);
		this.#announceOnline();
		await listenAt(this.#peerServer, paths.peerSocket);
		return mesh;
	}

	#followRoster(mesh: Mesh): void {
		if (this.#lifetime.signal.aborted) return;
		this.#fleet.machine = mesh.self?.name ?? hostname();
		const driven = mesh.self?.role === "operator" ? mesh.members.filter(({ self }) => !self) : [];
		const fileOf = (id: string) => join(this.#fleet.paths.machines, `${encodeURIComponent(id)}.json`);
		for (const [id, remote] of this.#remotes) {
			if (driven.some((member) => member.id === id)) continue;
			this.#remotes.delete(id);
			remote.close();
			rmSync(fileOf(id), { force: true });
			for (const { address } of remote.all()) this.feed.publish(address);
		}
		for (const { id, name, online, ssh } of driven) {
			const changed = (address: string) => this.feed.publish(address);
			if (!this.#remotes.has(id))
				this.#remotes.set(
					id,
					new RemoteMachine({
						name,
						log: this.#fleet.log,
						file: fileOf(id),
						dial: () => mesh.dial(name),
						usesSsh: () => mesh.members.some((member) => member.id === id && member.ssh),
						changed,
						linked: (link) => void this.#ledgers.follow(name, link),
					}),
				);
			else if (online || ssh) this.#remotes.get(id)?.dialNow();
		}
	}

	async #followLocalInstances(): Promise<void> {
		for await (const changed of this.#fleet.registry.feed.read(() => [], this.#lifetime.signal)) {
			for (const { record } of changed) this.feed.publish(record.id);
			this.#announceOnline();
		}
	}

	#announceOnline(): void {
		this.#presence?.update(
			[...this.#fleet.registry.running].map(({ record }) => record).filter(({ status }) => status === "online"),
		);
	}
}
