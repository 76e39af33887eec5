import type { Logger } from "pino";
import { Channels, type TrustedPeer } from "../../mesh/channel/channels.ts";
import type { Membership } from "../../mesh/pairing/membership.ts";
import { type Member, Roster } from "../../mesh/roster.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { LinkTiming, RelayLink, RelayLinkOptions } from "../relay/link.ts";
import { type LinkState, Uplink } from "../relay/uplink.ts";
import type { Seen } from "../wire/frames.ts";

/** `online` and `lastSeenAt` come from radius, which could lie. Only a channel proves that a machine is there. */
export type MachineView = Member & { self: boolean; admin: boolean; online: boolean; lastSeenAt?: string };

type FleetConnectionOptions = {
	env: NodeJS.ProcessEnv;
	log: Logger;
	timing: LinkTiming & { handshakeMs: number };
	accept: (peer: TrustedPeer) => void;
	onChange: () => void;
};

/** Keeps this machine connected to its fleet, and applies roster changes to the link and the open channels. */
export class FleetConnection {
	readonly membership: Membership;
	readonly #options: FleetConnectionOptions;
	readonly #channels: Channels;
	readonly #uplink: Uplink | undefined;
	readonly #seen = new Map<string, { online: boolean; atMs: number }>();

	constructor(membership: Membership, options: FleetConnectionOptions) {
		const { env, log, timing, accept } = options;
		this.membership = membership;
		this.#options = options;
		this.#channels = new Channels(membership, accept, timing.handshakeMs, log);
		membership.onChange = () => this.#membershipChanged();
		const link: RelayLinkOptions = {
			env,
			timing,
			introduce: (nonce) => membership.login(nonce),
			onStream: (raw, from) => this.#channels.answer(raw, from),
			onNews: (news) => (news.type === "roster" ? membership.adopt(news.roster) : this.#note(news.machines)),
		};
		if (!this.#revoked) this.#uplink = new Uplink(membership.stored.radiusUrls, link, () => this.#linkChanged());
	}

	get link(): RelayLink | undefined {
		return this.#uplink?.link;
	}

	get state(): LinkState {
		if (this.#uplink && !this.#revoked) return this.#uplink.state;
		return { status: "down", failure: new FleetError("revoked", "This machine has been revoked.").toFailure() };
	}

	get machines(): MachineView[] {
		const { id, members, roster } = this.membership;
		return members.map((member) => {
			const self = member.id === id;
			const seen = self ? { online: true, atMs: Date.now() } : this.#seen.get(member.id);
			return {
				...member,
				self,
				admin: member.id === roster.admin,
				online: Boolean(this.link && seen?.online),
				lastSeenAt: seen && new Date(seen.atMs).toISOString(),
			};
		});
	}

	async call(member: Member, purpose: "drive" | "compare"): ReturnType<Channels["call"]> {
		if (this.link) return this.#channels.call(this.link.dial(member.id), member, purpose);
		const { state } = this;
		const failure = state.status === "down" ? state.failure : undefined;
		const cause = failure?.message ?? "This machine is still connecting to radius.";
		throw new FleetError("unreachable", `Cannot reach ${member.name}. ${cause}`, { remedy: failure?.remedy });
	}

	/** Resolves with true if `member` answers in time with our roster or a newer one. */
	shareRoster(member: Member, deadlineMs: number): Promise<boolean> {
		const { fleet, version } = this.membership.roster;
		const shared = this.call(member, "compare").then(({ socket, welcome }) => {
			socket.destroy();
			const theirs = Roster.verify(welcome.roster);
			return theirs.fleet === fleet && theirs.version >= version;
		});
		return unlessAborted(shared, AbortSignal.timeout(deadlineMs)).catch(() => false);
	}

	close(): void {
		this.#uplink?.close();
	}

	get #revoked(): boolean {
		return !this.membership.roster.member(this.membership.id);
	}

	#membershipChanged(): void {
		this.#channels.closeRevoked();
		if (this.#revoked) this.close();
		this.#tellRadius();
		this.#options.onChange();
	}

	#linkChanged(): void {
		const { log, onChange } = this.#options;
		log.info(this.state, "radius link");
		const grant = this.link?.pass?.grant;
		try {
			// Radius issues a new grant when its API key has changed.
			if (grant && grant !== this.membership.stored.grant) this.membership.commit({ grant });
		} catch (err) {
			log.warn({ err }, "cannot store the new grant");
		}
		// The roster may have changed since the login was sent.
		this.#tellRadius();
		onChange();
	}

	#tellRadius(): void {
		this.link?.send({ type: "update", roster: this.membership.roster.signed, tickets: this.membership.tickets });
	}

	#note(locations: Seen[]): void {
		let changed = false;
		for (const { id, online, agoMs } of locations.filter(({ id }) => this.membership.roster.member(id))) {
			changed ||= online !== this.#seen.get(id)?.online;
			this.#seen.set(id, { online, atMs: Date.now() - agoMs });
		}
		if (changed) this.#options.onChange();
	}
}
