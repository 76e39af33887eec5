import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { decode, encode } from "../encoding.ts";
import { digest } from "../keys.ts";
import { radiusBase } from "../radius-url.ts";

const PREFIX = "pifleet1.";

/** `inviter` is the id to pin. `secret` is sent only inside TLS, to that key. */
export type InviteToken = { radiusUrls: string[]; inviter: string; secret: string; expiresAtMs: number };

const hex = z.instanceof(Uint8Array).transform((bytes) => Buffer.from(bytes).toString("hex"));
const Fields = z.tuple([z.array(z.string()).min(1), hex, hex, z.number()]);

/** The digest of the secret that radius gets. It lets a joiner open a stream to the inviter, but not join the fleet. */
export const ticketOf = (secret: string): string => digest(`pi-fleet ticket\n${secret}`);

const checksum = (body: string) => digest(body).slice(0, 4);

export function encodeToken({ radiusUrls, inviter, secret, expiresAtMs }: InviteToken): string {
	const fields = [radiusUrls, Buffer.from(inviter, "hex"), Buffer.from(secret, "hex"), expiresAtMs];
	const body = encode(fields).toString("base64url");
	return `${PREFIX}${body}${checksum(body)}`;
}

function fieldsOf(body: string): z.output<typeof Fields> | undefined {
	try {
		return decode(Fields, Buffer.from(body, "base64url"));
	} catch {
		// The checksum has only four digits, so a damaged token can pass it and then fail to decode.
		return undefined;
	}
}

/** Ignores white space, since terminals and mail wrap long lines. */
export function decodeToken(pasted: string): InviteToken {
	const text = pasted.replace(/\s/g, "");
	if (!text.startsWith(PREFIX)) throw new FleetError("bad_invite", `An invite token starts with "${PREFIX}".`);
	const body = text.slice(PREFIX.length, -4);
	const fields = text.endsWith(checksum(body)) && fieldsOf(body);
	if (!fields) throw new FleetError("bad_invite", "The invite token is cut short or altered.");
	const [urls, inviter, secret, expiresAtMs] = fields;
	return { radiusUrls: urls.map(radiusBase), inviter, secret, expiresAtMs };
}
