import { rmSync } from "node:fs";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import { notOperator, type TrustedPeer } from "../../mesh/channel/channels.ts";
import { membershipFile } from "../../mesh/configured.ts";
import { issueInvite, removeMember, requireAdminKey } from "../../mesh/pairing/admin.ts";
import { encodeToken } from "../../mesh/pairing/invite-token.ts";
import { Membership } from "../../mesh/pairing/membership.ts";
import type { MachineRole, Member } from "../../mesh/roster.ts";
import { SshTransport } from "../../mesh/ssh/transport.ts";
import { Condition, unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { type Access, accessTo } from "../net/address.ts";
import { LINK_TIMING, type RelayLink } from "../relay/link.ts";
import type { LinkState } from "../relay/uplink.ts";
import { Administration } from "./administration.ts";
import { FleetConnection, type MachineView } from "./fleet-connection.ts";
import { createFleet, type InitRequest, type JoinRequest, joinFleet, type PairingOptions } from "./init-and-join.ts";

export type { LinkState, MachineView, Member, TrustedPeer };

const TIMING = { ...LINK_TIMING, handshakeMs: 10_000, inviteMs: 600_000, acknowledgeMs: 5_000, surveyMs: 500 };

export type MeshOptions = {
	stateDir: string;
	log: Logger;
	env: NodeJS.ProcessEnv;
	/** Called with each channel that an operator opens to this machine. */
	accept: (peer: TrustedPeer) => void;
	timing?: Partial<typeof TIMING>;
};

/** `operators` names the other machines that can now drive this one. */
export type Joined = { self: Member; operators: string[] };

/** The lists hold machine names, including this one's. A `local` revocation applies on this machine only. */
export type Revocation = { scope: "fleet" | "local"; acknowledged: string[]; pending: string[] };

/** A supervisor's part in a fleet: pairing, the roster, and verified channels to the other machines. */
export class Mesh {
	readonly administration: Administration;
	readonly ssh: SshTransport;
	readonly #pairingOptions: PairingOptions;
	readonly #options: MeshOptions;
	readonly #timing: typeof TIMING;
	readonly #lifetime = new AbortController();
	readonly #listeners = new Set<() => void>();
	readonly #changes = new Condition();
	#connection: FleetConnection | undefined;
	/** Why fleet.json cannot be used. The file is then left alone. */
	#fileError: FleetError | undefined;
	#pairing = false;

	/** Starts connecting if this machine is in a fleet. Never throws: a damaged fleet.json shows in `link`. */
	constructor(options: MeshOptions) {
		this.#options = options;
		this.#timing = { ...TIMING, ...options.timing };
		const { signal } = this.#lifetime;
		this.#pairingOptions = { file: membershipFile(options.stateDir), env: options.env, timing: this.#timing, signal };
		this.ssh = new SshTransport(options.env, signal);
		this.administration = new Administration(
			{
				current: () => {
					if (this.#fileError) throw this.#fileError;
					return this.#connection?.membership;
				},
				require: () => this.#requireConnection().membership,
				enter: (membership) => {
					this.#connect(membership);
					this.#changed();
				},
			},
			this.#pairingOptions,
		);
		try {
			const membership = Membership.load(this.#pairingOptions.file);
			if (membership) this.#connect(membership);
		} catch (error) {
			this.#fileError = FleetError.from(error);
			options.log.error(this.#fileError.toFailure(), "cannot take part in the fleet");
		}
	}

	/** Undefined before `init` or `join`, and after being revoked. */
	get self(): Member | undefined {
		return this.#connection?.membership.member(this.#connection.membership.id);
	}

	get link(): LinkState {
		if (this.#fileError) return { status: "down", failure: this.#fileError.toFailure() };
		return this.#connection?.state ?? { status: "off" };
	}

	/** Every member, this machine included, with its last known state. `survey` refreshes that state. */
	get members(): MachineView[] {
		return this.#connection?.machines ?? [];
	}

	get presenceAccess(): Access | undefined {
		const link = this.#connection?.link;
		return link?.pass && accessTo(link.url, link.pass.token);
	}

	/**
	 * Calls `listener` when the roster or the link changes, or a member comes or goes. Returns an unsubscribe function.
	 */
	subscribe(listener: () => void): () => void {
		this.#listeners.add(listener);
		return () => this.#listeners.delete(listener);
	}

	/** Asks radius who is connected. If radius is slow or unreachable, returns the last known state. */
	async survey(): Promise<MachineView[]> {
		const link = this.#connection?.link;
		link?.send({ type: "who" });
		await settled(link, this.#timing.surveyMs);
		return this.members;
	}

	/** `apiKey` defaults to PI_RADIUS_API_KEY, and is not stored. */
	init(request: InitRequest): Promise<Joined> {
		return this.#pair((surroundings) => createFleet(request, surroundings));
	}

	join(request: JoinRequest): Promise<Joined> {
		return this.#pair((surroundings) => joinFleet(request, surroundings));
	}

	async invite(role: MachineRole): Promise<{ token: string; expiresAt: string }> {
		const connection = this.#requireConnection();
		requireAdminKey(connection.membership);
		if (connection.state.status === "off") {
			const remedy = "Add a worker with `pi-fleet add NAME --ssh DESTINATION`, or run `pi-fleet radius use URL` first.";
			throw new FleetError("bad_request", "An invite needs a radius, and this fleet has none.", { remedy });
		}
		await this.#linkUp();
		if (connection.state.status === "down") throw FleetError.fromFailure(connection.state.failure);
		const invite = issueInvite(connection.membership, role, this.#timing.inviteMs);
		await settled(connection.link, this.#timing.connectMs);
		return { token: encodeToken(invite), expiresAt: new Date(invite.expiresAtMs).toISOString() };
	}

	/**
	 * Takes effect here at once, even without radius. Acknowledgements arrive inside TLS, so radius cannot forge them.
	 */
	async revoke(name: string): Promise<Revocation> {
		const connection = this.#requireConnection();
		const { membership } = connection;
		const { id } = membership.named(name);
		if (id === membership.id) {
			throw new FleetError("bad_request", "A machine cannot revoke itself.", {
				remedy: "Run this on another machine, or leave with `pi-fleet leave`.",
			});
		}
		const scope = membership.stored.adminKey ? "fleet" : "local";
		if (scope === "fleet") removeMember(membership, id);
		else membership.enforce({ barred: [...membership.stored.barred, id] });

		const { members } = membership;
		const { acknowledgeMs } = this.#timing;
		const knows = (member: Member) =>
			member.id === membership.id || (scope === "fleet" && connection.shareRoster(member, acknowledgeMs));
		const [heard] = await Promise.all([Promise.all(members.map(knows)), settled(connection.link, acknowledgeMs)]);
		const names = (wanted: boolean) => members.filter((_, at) => heard[at] === wanted).map(({ name }) => name);
		return { scope, acknowledged: names(true), pending: names(false) };
	}

	/**
	 * Opens a channel to drive another machine.
	 *
	 * Contract:
	 * - Resolves once that machine has proved its key and welcomed ours.
	 * - Fails at once with `unreachable` when neither SSH nor radius leads there.
	 * - The channel is destroyed on any loss and when either end is revoked. Its end never means success.
	 */
	async dial(name: string): Promise<Duplex> {
		const connection = this.#requireConnection();
		const member = connection.membership.named(name);
		if (this.self?.role === "worker") throw notOperator(this.self);
		return (await connection.call(member, "drive")).socket;
	}

	/** Takes a stream that has come in over SSH. Its caller still has to prove its key. */
	answer(raw: Duplex): void {
		if (this.#connection) this.#connection.answer(raw);
		else raw.destroy();
	}

	/** Forgets this machine's keys. Returns its name, and that of the admin if the roster there still has it. */
	leave({ force = false }): { name: string; admin?: string } {
		const membership = this.#connection?.membership ?? this.#requireConnection().membership;
		const { roster, stored, id } = membership;
		if (stored.adminKey && roster.members.length > 1 && !force) {
			const hasSuccessor = roster.members.some((other) => other.id !== id && other.role === "operator");
			const way = hasSuccessor
				? "Run `pi-fleet admin hand-over NAME`, or revoke the others"
				: "Revoke the others first";
			const remedy = `${way}. With --force they are left without an admin.`;
			throw new FleetError("bad_request", "This machine holds the fleet's only admin key.", { remedy });
		}
		const name = roster.member(id)?.name;
		rmSync(this.#pairingOptions.file);
		this.#connection?.close();
		this.#connection = undefined;
		this.#changed();
		return { name: name ?? "", admin: name && roster.admin !== id ? roster.member(roster.admin)?.name : undefined };
	}

	close(): void {
		this.#lifetime.abort();
		this.#connection?.close();
	}

	async #pair(enter: (surroundings: PairingOptions) => Promise<Membership>): Promise<Joined> {
		this.#requireNotInFleet();
		const { signal } = this.#lifetime;
		this.#pairing = true;
		try {
			const membership = await enter(this.#pairingOptions);
			signal.throwIfAborted();
			this.#connect(membership);
		} finally {
			this.#pairing = false;
		}
		this.#changed();
		await this.#linkUp();
		const { self } = this;
		if (!self) throw new FleetError("revoked", "This machine was revoked as it joined.");
		const operators = this.members.filter(({ id, role }) => role === "operator" && id !== self.id);
		return { self, operators: operators.map(({ name }) => name) };
	}

	#connect(membership: Membership): void {
		this.#connection?.close();
		this.#connection = new FleetConnection(membership, {
			...this.#options,
			timing: this.#timing,
			ssh: this.ssh,
			onChange: () => this.#changed(),
		});
	}

	/** Waits briefly for the link to come up. It never rejects, so the caller must check `link` afterwards. */
	async #linkUp(): Promise<void> {
		await this.#changes
			.until(() => ["up", "off"].includes(this.link.status), AbortSignal.timeout(this.#timing.connectMs))
			.catch(() => {});
	}

	#requireNotInFleet(): void {
		if (this.#fileError) throw this.#fileError;
		if (this.#pairing) throw new FleetError("overloaded", "Another `init` or `join` is under way.");
		const { self, link } = this;
		// A machine that was revoked while offline learns of it only from radius, which could lie. So it may join again,
		// but not if that would overwrite an admin key.
		const wasRevoked =
			link.status === "down" && link.failure.code === "revoked" && !this.#connection?.membership.stored.adminKey;
		if (self && !wasRevoked)
			throw new FleetError("already_joined", `This machine is already in a fleet, as "${self.name}".`);
	}

	#requireConnection(): FleetConnection {
		if (this.#connection && this.self) return this.#connection;
		const { link } = this;
		if (link.status === "down") throw FleetError.fromFailure(link.failure);
		throw new FleetError("not_joined", "This machine is not in a fleet.");
	}

	#changed(): void {
		this.#changes.notify();
		for (const listener of this.#listeners) {
			try {
				listener();
			} catch (err) {
				this.#options.log.error({ err }, "a listener to the fleet failed");
			}
		}
	}
}

async function settled(link: RelayLink | undefined, deadlineMs: number): Promise<void> {
	if (link) await unlessAborted(link.settled(), AbortSignal.timeout(deadlineMs)).catch(() => {});
}
