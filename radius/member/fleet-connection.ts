import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import { Channels, type TrustedPeer } from "../../mesh/channel/channels.ts";
import type { Membership } from "../../mesh/pairing/membership.ts";
import { type Member, Roster } from "../../mesh/roster.ts";
import { SSH_PATIENCE_MS, type SshTransport } from "../../mesh/ssh/transport.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { shellWord } from "../../protocol/text.ts";
import type { LinkTiming, RelayLink, RelayLinkOptions } from "../relay/link.ts";
import { type LinkState, Uplink } from "../relay/uplink.ts";
import type { Seen } from "../wire/frames.ts";

/** `online` and `lastSeenAt` come from radius, which could lie. Only a channel proves that a machine is there. */
export type MachineView = Member & {
	self: boolean;
	admin: boolean;
	online: boolean;
	lastSeenAt?: string;
	ssh?: string;
};

/** A change of radius or of admin key may have come over the link that it ends, and its reply has to go out first. */
const SWITCH_DELAY_MS = 1_000;

type FleetConnectionOptions = {
	env: NodeJS.ProcessEnv;
	log: Logger;
	timing: LinkTiming & { handshakeMs: number };
	accept: (peer: TrustedPeer) => void;
	ssh: SshTransport;
	onChange: () => void;
};

/** ssh has logged in, so the usual remedy, which is about radius, would mislead. */
function afterLogin(error: unknown, { name }: Member, destination: string): unknown {
	if (!hasCode(error, "unreachable")) return error;
	const remedy = `Run \`pi-fleet doctor\` there. If it has left this fleet, run \`pi-fleet revoke ${name}\` and \`pi-fleet add ${name} --ssh ${shellWord(destination)}\` on the admin.`;
	return new FleetError("unreachable", messageOf(error), { cause: error, remedy });
}

/** Keeps this machine connected to its fleet, and applies roster changes to the link and the open channels. */
export class FleetConnection {
	readonly membership: Membership;
	readonly #options: FleetConnectionOptions;
	readonly #channels: Channels;
	readonly #seen = new Map<string, { online: boolean; atMs: number }>();
	#uplink: Uplink | undefined;
	/** The fleet and the URLs that the uplink was opened for. */
	#uplinkFor = "";
	#switching: NodeJS.Timeout | undefined;

	constructor(membership: Membership, options: FleetConnectionOptions) {
		const { log, timing, accept } = options;
		this.membership = membership;
		this.#options = options;
		this.#channels = new Channels(membership, accept, timing.handshakeMs, log);
		membership.onChange = () => this.#membershipChanged();
		this.#openUplink();
	}

	get link(): RelayLink | undefined {
		return this.#uplink?.link;
	}

	get state(): LinkState {
		if (!this.#revoked) return this.#uplink?.state ?? { status: "off" };
		return { status: "down", failure: new FleetError("revoked", "This machine has been revoked.").toFailure() };
	}

	get machines(): MachineView[] {
		const { id, members, roster, stored } = this.membership;
		return members.map((member) => {
			const self = member.id === id;
			const seen = self ? { online: true, atMs: Date.now() } : this.#seen.get(member.id);
			return {
				...member,
				self,
				admin: member.id === roster.admin,
				online: this.link ? Boolean(seen?.online) : this.#channels.isOpenWith(member.id),
				ssh: stored.ssh?.[member.id],
				lastSeenAt: seen && new Date(seen.atMs).toISOString(),
			};
		});
	}

	/** SSH is tried first where it is set up, and radius if that fails and the machine is there. */
	async call(member: Member, purpose: "drive" | "compare"): ReturnType<Channels["call"]> {
		const destination = this.membership.stored.ssh?.[member.id];
		try {
			const raw = destination && (await this.#options.ssh.dial(destination, "peer"));
			if (raw)
				return await this.#channels
					.call(raw, member, purpose, SSH_PATIENCE_MS)
					.catch((error) => Promise.reject(afterLogin(error, member, destination)));
		} catch (error) {
			if (!this.link || !this.#seen.get(member.id)?.online) throw error;
		}
		if (this.link) return this.#channels.call(this.link.dial(member.id), member, purpose);
		const { state } = this;
		if (state.status === "off") {
			const remedy = `Run \`pi-fleet add ${member.name} --ssh DESTINATION\`, or \`pi-fleet radius use URL\`.`;
			throw new FleetError("unreachable", `This machine has no way to reach ${member.name}.`, { remedy });
		}
		const failure = state.status === "down" ? state.failure : undefined;
		const cause = failure?.message ?? "This machine is still connecting to radius.";
		throw new FleetError("unreachable", `Cannot reach ${member.name}. ${cause}`, { remedy: failure?.remedy });
	}

	/** Takes a stream that has come in over SSH. */
	answer(raw: Duplex): void {
		this.#channels.answer(raw, "ssh");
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
		clearTimeout(this.#switching);
		this.#uplink?.close();
		this.#channels.closeAll();
	}

	get #wantedUplink(): string {
		return [this.membership.roster.fleet, ...this.membership.stored.radiusUrls].join(" ");
	}

	#openUplink(): void {
		const { membership } = this;
		const { env, timing } = this.#options;
		const link: RelayLinkOptions = {
			env,
			timing,
			introduce: (nonce) => membership.login(nonce),
			onStream: (raw, from) => this.#channels.answer(raw, from),
			onNews: (news) => (news.type === "roster" ? membership.adopt(news.roster) : this.#note(news.machines)),
		};
		const { radiusUrls } = membership.stored;
		this.#uplink?.close();
		this.#seen.clear();
		this.#uplinkFor = this.#wantedUplink;
		this.#uplink =
			this.#revoked || radiusUrls.length === 0 ? undefined : new Uplink(radiusUrls, link, () => this.#linkChanged());
	}

	get #revoked(): boolean {
		return !this.membership.roster.member(this.membership.id);
	}

	#membershipChanged(): void {
		this.#channels.closeRevoked();
		if (this.#revoked) this.close();
		else if (this.#uplinkFor !== this.#wantedUplink) {
			clearTimeout(this.#switching);
			const reopen = () => {
				this.#openUplink();
				this.#options.onChange();
			};
			if (this.link) this.#switching = setTimeout(reopen, SWITCH_DELAY_MS);
			else reopen();
		}
		this.#tellRadius();
		this.#options.onChange();
	}

	#linkChanged(): void {
		const { log, onChange } = this.#options;
		log.info(this.state, "radius link");
		const grant = this.#uplinkFor === this.#wantedUplink && this.link?.pass?.grant;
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
		if (this.#uplinkFor !== this.#wantedUplink) return;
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
