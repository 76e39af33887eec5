// Changes to a fleet that no invite makes: adding a machine over SSH, another radius, and a new admin key.
import type { Identity } from "../../mesh/channel/pinned-tls.ts";
import { foundRoster, removeMember, requireAdminKey, rosterWith } from "../../mesh/pairing/admin.ts";
import { decodeAdminToken, encodeAdminToken } from "../../mesh/pairing/admin-token.ts";
import { idOf, Membership } from "../../mesh/pairing/membership.ts";
import { radiusBase } from "../../mesh/radius-url.ts";
import { type Member, Roster, type SignedRoster, sameName } from "../../mesh/roster.ts";
import type { Enrolment, KeyOffer, NewAdmin, RadiusAccess } from "../../protocol/api/membership.ts";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { checkedName, enrolAtRadius, newIdentity, type PairingOptions } from "./init-and-join.ts";

/** `current` is undefined outside a fleet, where `require` throws. */
type Memberships = { current(): Membership | undefined; require(): Membership; enter(membership: Membership): void };
type Newcomer = {
	name: string;
	destination: string;
	force?: boolean;
	offer: KeyOffer;
	enrol(enrolment: Enrolment): Promise<unknown>;
};

const enrolmentOf = ({ stored: { roster, radiusUrls, grant } }: Membership): Enrolment => ({
	roster,
	radiusUrls,
	grant,
});

export class Administration {
	readonly #memberships: Memberships;
	readonly #options: PairingOptions;
	/** Keys that were offered, and are stored only if a roster then names them. */
	#freshIdentity: Promise<Identity> | undefined;
	#freshAdmin: ReturnType<typeof foundRoster> | undefined;

	constructor(memberships: Memberships, options: PairingOptions) {
		this.#memberships = memberships;
		this.#options = options;
	}

	/** Adds a machine as a worker. One that is a member already keeps its role, and is reached over SSH from now on. */
	async add({ name, destination, force, offer: { freshId, current }, enrol }: Newcomer): Promise<Member> {
		const membership = this.#memberships.require();
		const known = current && membership.member(current.id);
		const there = oneLine(destination);
		if (known?.id === membership.id)
			throw new FleetError("bad_request", `${there} is this machine.`, { remedy: "Name another." });
		if (known && !sameName(known.name, name)) {
			const remedy = `Run \`pi-fleet add\` with that name, or \`pi-fleet revoke ${known.name}\` first.`;
			throw new FleetError("already_joined", `${there} is in this fleet already, as "${known.name}".`, { remedy });
		}
		const isElsewhere = current && current.fleet !== membership.roster.fleet;
		if (isElsewhere && (current.isAdmin || !(known || force))) {
			const remedy = current.isAdmin
				? "It is that fleet's admin, so run `pi-fleet leave` there first."
				: "Add --force to take it out of that fleet. Its instances stay.";
			throw new FleetError("already_joined", `${there} is in another fleet, as "${oneLine(current.name)}".`, {
				remedy,
			});
		}
		if (!known && membership.roster.members.some((other) => sameName(other.name, name))) {
			const remedy = `Choose another name. If that machine has left or was reinstalled, run \`pi-fleet revoke ${name}\` and add it again.`;
			throw new FleetError("machine_name_taken", `The fleet already has a machine called "${name}".`, { remedy });
		}
		const member = known ?? { id: freshId, name: checkedName(name), role: "worker" };
		if (!known) membership.commit({ roster: rosterWith(membership, member) });
		try {
			await enrol(enrolmentOf(membership));
		} catch (error) {
			if (!known) removeMember(membership, member.id);
			throw error;
		}
		membership.commit({ ssh: { ...membership.stored.ssh, [member.id]: destination } });
		return member;
	}

	async offerKey(): Promise<KeyOffer> {
		this.#freshIdentity ??= newIdentity();
		const freshId = idOf(await this.#freshIdentity);
		const membership = this.#memberships.current();
		const self = membership?.member(membership.id);
		const isAdmin = Boolean(membership?.stored.adminKey);
		return {
			freshId,
			current: membership && self && { id: self.id, name: self.name, fleet: membership.roster.fleet, isAdmin },
		};
	}

	/**
	 * Trusts this roster and its admin key from now on. The machine keeps its own key if the roster has it.
	 * A hand-over destroys the former admin key, so there is no way back from one, as there is from a recovery.
	 */
	async enrol(enrolment: Enrolment, { isHandOver = false } = {}): Promise<void> {
		const roster = Roster.verify(enrolment.roster);
		const access = { radiusUrls: enrolment.radiusUrls.map(radiusBase), grant: enrolment.grant };
		const identity = await this.#freshIdentity;
		const membership = this.#memberships.current();
		if (membership && roster.member(membership.id)) {
			if (roster.fleet === membership.roster.fleet) return membership.adopt(roster.signed);
			const adminKey = this.#freshAdmin?.roster.fleet === roster.fleet ? this.#freshAdmin.adminKey : undefined;
			const { retired = [] } = membership.stored;
			if (retired.includes(roster.fleet) || (roster.admin === membership.id && !adminKey)) {
				const remedy = "Nothing was changed. `pi-fleet admin token` on the admin prints the current token.";
				throw new FleetError("bad_invite", "That roster is under an admin key that has been replaced.", { remedy });
			}
			const barred = membership.stored.barred.filter((id) => id !== roster.admin);
			const retiring = isHandOver && { retired: [...retired, membership.roster.fleet] };
			membership.commit({ ...access, ...retiring, roster, adminKey, barred, invites: [] });
			this.#freshAdmin = undefined;
		} else if (identity && roster.member(idOf(identity))) {
			this.#freshIdentity = undefined;
			this.#memberships.enter(Membership.create(this.#options.file, { ...access, identity, roster: roster.signed }));
		} else {
			const remedy = "Run `pi-fleet leave` here, and add or invite this machine from the new admin.";
			throw new FleetError("peer_not_trusted", "That roster does not have this machine.", { remedy });
		}
	}

	/** With an API key, radius has to answer there. Without one the fleet's grant stays, and the URLs are not tried. */
	async accessFor(urls: string[], apiKey: string | undefined): Promise<RadiusAccess> {
		const { roster, grant } = this.#memberships.require().stored;
		if (grant && !apiKey) return { radiusUrls: urls.map(radiusBase), grant };
		return enrolAtRadius(roster, { radiusUrls: urls, apiKey }, this.#options);
	}

	useRadius({ radiusUrls, grant }: RadiusAccess): void {
		this.#memberships.require().commit({ radiusUrls: radiusUrls.map(radiusBase), grant });
	}

	/** Returns the roster with this machine as its admin, under a key that is stored once `enrol` is given that roster. */
	offerAdminKey(without: string[] = []): SignedRoster {
		const { id, members } = this.#memberships.require();
		this.#freshAdmin = foundRoster(
			id,
			members.filter((member) => !without.includes(member.id)),
		);
		return this.#freshAdmin.roster.signed;
	}

	/** The machine that is to take over from this one, which may be itself. */
	successor(name: string): Member {
		const membership = this.#memberships.require();
		requireAdminKey(membership);
		const member = membership.named(name);
		if (member.role === "operator") return member;
		const remedy = membership.stored.radiusUrls.length
			? "Choose an operator. Only a machine that you trust with the whole fleet should be its admin."
			: "A fleet without a radius has one operator. To replace it, run `pi-fleet add NAME --ssh DESTINATION --force` on the new one, for each worker.";
		throw new FleetError("not_operator", `"${member.name}" is a worker.`, { remedy });
	}

	/** Makes a roster under a new key known to the fleet's radius. */
	async enrolmentFor(roster: SignedRoster, apiKey: string | undefined): Promise<Enrolment> {
		const { radiusUrls } = this.#memberships.require().stored;
		return { roster, ...(await enrolAtRadius(roster, { radiusUrls, apiKey }, this.#options)) };
	}

	/** Makes this machine the admin of all the others but the old admin and those named. */
	async recover(without: string[], apiKey: string | undefined): Promise<void> {
		const membership = this.#memberships.require();
		const dropped = [membership.roster.admin, ...without.map((name) => membership.named(name).id)];
		if (dropped.includes(membership.id)) {
			const remedy =
				"On the admin, `pi-fleet admin hand-over` replaces its key and `pi-fleet admin token` prints the token again.";
			throw new FleetError("bad_request", "This machine is the admin, or is named in --without.", { remedy });
		}
		await this.enrol(await this.enrolmentFor(this.offerAdminKey(dropped), apiKey));
	}

	acceptToken(token: string): Promise<void> {
		this.#memberships.require();
		return this.enrol(decodeAdminToken(token));
	}

	describe(): NewAdmin {
		const membership = this.#memberships.require();
		const { members, roster } = membership;
		return {
			admin: roster.member(roster.admin)?.name ?? "",
			members: members.map(({ name }) => name),
			operators: members.filter(({ role }) => role === "operator").map(({ name }) => name),
			token: encodeAdminToken(enrolmentOf(membership)),
		};
	}
}
