import { createPrivateKey, type KeyObject } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { SshDestination } from "../../protocol/api/membership.ts";
import { explain, FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { Identity } from "../channel/pinned-tls.ts";
import { Digest, keyId, publicKeyOf, signText } from "../keys.ts";
import { radiusBase } from "../radius-url.ts";
import { MachineRole, type Member, Roster, SignedRoster, sameName } from "../roster.ts";

const LATEST_FORMAT = 2;

/** Format 1 needs a radius at the root of its host. A fleet that has one stays in it, so release 0.1.0 can still read the file. */
const formatFor = (radiusUrls: string[]): 1 | 2 =>
	radiusUrls.length > 0 && radiusUrls.every((url) => new URL(url).pathname === "/") ? 1 : 2;

/** Holds two digests of the secret, never the secret. Radius knows `ticket`, but computing `proof` takes the token. */
const Invite = z.object({ ticket: Digest, proof: Digest, role: MachineRole, expiresAtMs: z.number() });
export type Invite = z.infer<typeof Invite>;

const Stored = z.looseObject({
	formatVersion: z.literal([1, LATEST_FORMAT]),
	radiusUrls: z.array(z.string().transform(radiusBase)),
	/** Issued by radius, as proof that this fleet is enrolled there. */
	grant: z.string(),
	identity: Identity,
	adminKey: z.string().optional(),
	roster: SignedRoster,
	/** Machines revoked here only, whatever the roster says. */
	barred: z.array(Digest),
	invites: z.array(Invite),
	/** The SSH destination of each machine that this one dials itself, by its id. */
	ssh: z.record(Digest, SshDestination).optional(),
	/** The digests of the admin keys that a hand-over destroyed. A roster under one of them could never change again. */
	retired: z.array(Digest).optional(),
});
type Stored = z.infer<typeof Stored>;
type Founding = Pick<Stored, "radiusUrls" | "grant" | "identity" | "adminKey" | "roster">;
type Change = Partial<Pick<Stored, "radiusUrls" | "grant" | "adminKey" | "barred" | "invites" | "ssh" | "retired">> & {
	roster?: Roster;
};

export const idOf = (identity: Identity): string => keyId(publicKeyOf(createPrivateKey(identity.key)));

/** This machine's membership of a fleet, stored in fleet.json. Writes are synchronous, so changes cannot interleave. */
export class Membership {
	readonly id: string;
	readonly #file: string;
	readonly #key: KeyObject;
	#stored: Stored;
	#roster: Roster;

	onChange = () => {};

	private constructor(file: string, stored: Stored) {
		this.id = idOf(stored.identity);
		this.#file = file;
		this.#key = createPrivateKey(stored.identity.key);
		this.#stored = stored;
		this.#roster = Roster.verify(stored.roster);
	}

	static load(file: string): Membership | undefined {
		try {
			const json = JSON.parse(readFileSync(file, "utf8").trim());
			if (json?.formatVersion > LATEST_FORMAT)
				throw new FleetError("state_too_new", `${file} is from a later release.`);
			return new Membership(file, Stored.parse(json));
		} catch (error) {
			if (hasCode(error, "ENOENT")) return undefined;
			if (hasCode(error, "state_too_new")) throw error;
			// Do not pass on the JSON parser's message: it would quote the file, private keys included.
			const cause = error instanceof SyntaxError ? "it is not JSON" : messageOf(error);
			throw new FleetError(
				"bad_config",
				`${file} is unusable: ${error instanceof z.ZodError ? explain(error) : cause}`,
				{
					remedy: "Restore it from a backup, or remove it and join the fleet again. Then run `pi-fleet shutdown`.",
				},
			);
		}
	}

	static create(file: string, founding: Founding): Membership {
		const membership = new Membership(file, {
			formatVersion: formatFor(founding.radiusUrls),
			...founding,
			barred: [],
			invites: [],
		});
		membership.#write(membership.#stored);
		return membership;
	}

	get roster(): Roster {
		return this.#roster;
	}

	get stored(): Readonly<Stored> {
		return this.#stored;
	}

	/** The roster's members, without those revoked locally. Empty once this machine has itself been revoked. */
	get members(): Member[] {
		if (!this.#roster.member(this.id)) return [];
		return this.#roster.members.filter(({ id }) => !this.#stored.barred.includes(id));
	}

	get openInvites(): Invite[] {
		return this.#stored.invites.filter(({ expiresAtMs }) => expiresAtMs > Date.now());
	}

	get tickets(): string[] {
		return this.openInvites.map(({ ticket }) => ticket);
	}

	member(id: string): Member | undefined {
		return this.members.find((member) => member.id === id);
	}

	named(name: string): Member {
		const member = this.members.find((other) => sameName(other.name, name));
		if (member) return member;
		throw new FleetError("unknown_machine", `This fleet has no machine called "${oneLine(name, 80)}".`);
	}

	login(nonce: string) {
		const { grant, roster } = this.#stored;
		const signature = signText(this.#key, "login", `${this.#roster.fleet}\n${nonce}`);
		return { type: "login", key: publicKeyOf(this.#key), signature, grant, roster, tickets: this.tickets } as const;
	}

	/** Accepts a newer roster from any sender, as long as the admin signed it. Throws for a forgery. */
	adopt(signed: SignedRoster): void {
		// Ignore rosters once the admin is revoked here. Whoever holds that machine could otherwise add a new key.
		if (this.#stored.barred.includes(this.#roster.admin)) return;
		const roster = this.#roster.newest(signed);
		if (roster !== this.#roster) this.enforce({ roster });
	}

	/** Takes effect only once it is on disk. */
	commit(change: Change): void {
		this.#write(this.#with(change));
		this.#apply(change);
	}

	/** Takes effect even when the write then fails: a full disk must not keep a revoked machine in. */
	enforce(change: Change): void {
		try {
			this.#write(this.#with(change));
		} finally {
			this.#apply(change);
		}
	}

	#with({ roster = this.#roster, ...rest }: Change): Stored {
		const stored = { ...this.#stored, ...rest, roster: roster.signed };
		return { ...stored, formatVersion: formatFor(stored.radiusUrls) };
	}

	#apply(change: Change): void {
		this.#stored = this.#with(change);
		this.#roster = change.roster ?? this.#roster;
		this.onChange();
	}

	#write(stored: Stored): void {
		try {
			mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
			writeFileAtomic.sync(this.#file, `${JSON.stringify(stored, null, 2)}\n`, { mode: 0o600 });
		} catch (error) {
			throw new FleetError("state_unwritable", `${this.#file} cannot be written: ${messageOf(error)}`);
		}
	}
}
