import type { KeyObject } from "node:crypto";
import * as z from "zod";
import { FleetError } from "../protocol/errors.ts";
import { Digest, isSignedBy, keyId, publicKeyOf, signText } from "./keys.ts";
import { MAX_MEMBERS } from "./limits.ts";

export const MachineName = z.string().regex(/^[a-z0-9][a-z0-9._-]{0,62}$/i);
export const MachineRole = z.enum(["operator", "worker"]);
export type MachineRole = z.infer<typeof MachineRole>;

const Member = z.object({ id: Digest, name: MachineName, role: MachineRole });
export type Member = z.infer<typeof Member>;

/** `admin` is the id of the machine that holds the admin key. */
const Content = z.object({ version: z.int().positive(), admin: Digest, members: z.array(Member).max(MAX_MEMBERS) });
type Content = z.infer<typeof Content>;

/** The content travels as the JSON text that was signed, so fields unknown to this release survive. */
export const SignedRoster = z.object({ adminKey: z.string(), text: z.string(), signature: z.string() });
export type SignedRoster = z.infer<typeof SignedRoster>;

/** Who belongs to a fleet. Every Roster has had its signature checked. */
export class Roster {
	/** The digest of the admin key, so nobody else can sign a roster for this fleet. */
	readonly fleet: string;
	readonly version: number;
	readonly admin: string;
	readonly members: readonly Member[];
	readonly signed: SignedRoster;

	private constructor(signed: SignedRoster, { version, admin, members }: Content) {
		this.fleet = keyId(signed.adminKey);
		this.version = version;
		this.admin = admin;
		this.members = members;
		this.signed = signed;
	}

	static sign(adminKey: KeyObject, content: Content): Roster {
		const text = JSON.stringify(content);
		const signature = signText(adminKey, "roster", text);
		return new Roster({ adminKey: publicKeyOf(adminKey), text, signature }, content);
	}

	static verify(signed: SignedRoster): Roster {
		if (!isSignedBy(signed.adminKey, "roster", signed.text, signed.signature)) {
			throw new FleetError("peer_not_trusted", "A roster does not carry the signature of its fleet's admin key.");
		}
		return new Roster(signed, Content.parse(JSON.parse(signed.text)));
	}

	/**
	 * Returns `signed` as a Roster if it is a newer version of this one, and otherwise this one. Throws for a forgery.
	 */
	newest(signed: SignedRoster): Roster {
		if (signed.text === this.signed.text) return this;
		const other = Roster.verify(signed);
		return other.fleet === this.fleet && other.version > this.version ? other : this;
	}

	member(id: string): Member | undefined {
		return this.members.find((member) => member.id === id);
	}
}

export const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
