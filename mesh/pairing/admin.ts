// What only the holder of the admin key can do: invite, admit and remove.
import { createPrivateKey, generateKeyPairSync, randomBytes } from "node:crypto";
import { FleetError } from "../../protocol/errors.ts";
import { digest } from "../keys.ts";
import { MAX_MEMBERS, MAX_OPEN_INVITES } from "../limits.ts";
import { type MachineRole, type Member, Roster, sameName } from "../roster.ts";
import { type InviteToken, ticketOf } from "./invite-token.ts";
import type { Membership } from "./membership.ts";

const proofOf = (secret: string) => digest(`pi-fleet proof\n${secret}`);

export function issueInvite(membership: Membership, role: MachineRole, lifetimeMs: number): InviteToken {
	requireRoom(membership);
	const open = membership.openInvites;
	if (open.length >= MAX_OPEN_INVITES) {
		throw new FleetError("overloaded", `${MAX_OPEN_INVITES} invites are open, which is the limit.`, {
			remedy: "Use one of them, or wait for them to expire.",
		});
	}
	const secret = randomBytes(16).toString("hex");
	const expiresAtMs = Date.now() + lifetimeMs;
	membership.commit({ invites: [...open, { ticket: ticketOf(secret), proof: proofOf(secret), role, expiresAtMs }] });
	return { radiusUrls: membership.stored.radiusUrls, inviter: membership.id, secret, expiresAtMs };
}

/** Spends the invite and adds the machine in one write. A refusal leaves the invite unspent. */
export function admit(membership: Membership, secret: string, { id, name }: Omit<Member, "role">): void {
	const open = membership.openInvites;
	const invite = open.find(({ proof }) => proof === proofOf(secret));
	if (!invite) throw new FleetError("bad_invite", "This invite has been used or has expired.");
	membership.commit({
		roster: rosterWith(membership, { id, name, role: invite.role }),
		invites: open.filter((other) => other !== invite),
	});
}

export function rosterWith(membership: Membership, added: Member): Roster {
	const { members } = membership.roster;
	if (members.some((member) => member.id === added.id || sameName(member.name, added.name))) {
		throw new FleetError("machine_name_taken", `The fleet already has a machine called "${added.name}".`);
	}
	requireRoom(membership);
	return nextRoster(membership, [...members, added]);
}

/** The first roster under a new admin key, which makes it a new fleet to radius and to every machine. */
export function foundRoster(admin: string, members: readonly Member[]): { adminKey: string; roster: Roster } {
	const { privateKey } = generateKeyPairSync("ed25519");
	const listed = members.map((member): Member => (member.id === admin ? { ...member, role: "operator" } : member));
	return {
		adminKey: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
		roster: Roster.sign(privateKey, { version: 1, admin, members: listed }),
	};
}

export function removeMember(membership: Membership, id: string): void {
	const remaining = membership.roster.members.filter((member) => member.id !== id);
	membership.commit({ roster: nextRoster(membership, remaining) });
}

export function requireAdminKey({ stored, roster }: Membership): string {
	if (stored.adminKey) return stored.adminKey;
	throw new FleetError("not_admin", `Only "${roster.member(roster.admin)?.name}" holds this fleet's admin key.`);
}

function nextRoster(membership: Membership, members: Member[]): Roster {
	const { version, admin } = membership.roster;
	return Roster.sign(createPrivateKey(requireAdminKey(membership)), { version: version + 1, admin, members });
}

function requireRoom({ roster }: Membership): void {
	if (roster.members.length < MAX_MEMBERS) return;
	throw new FleetError("fleet_full", `The fleet has ${MAX_MEMBERS} machines, which is the limit.`);
}
