import { createHash, createPublicKey, type KeyObject, sign, timingSafeEqual, verify } from "node:crypto";
import * as z from "zod";

/** A SHA-256 in hex. Machines and fleets are identified by the digest of a public key. */
export const Digest = z.string().regex(/^[0-9a-f]{64}$/);

export const digest = (data: string | Uint8Array): string => createHash("sha256").update(data).digest("hex");

/** Takes the same time wherever the two differ. */
export const sameSecret = (a: string, b: string): boolean =>
	timingSafeEqual(Buffer.from(digest(a)), Buffer.from(digest(b)));

/** The public half of `key`, as it is sent and stored: SPKI in base64url. */
export const publicKeyOf = (key: KeyObject): string =>
	(key.type === "public" ? key : createPublicKey(key)).export({ type: "spki", format: "der" }).toString("base64url");

export const keyId = (publicKey: string): string => digest(Buffer.from(publicKey, "base64url"));

/** Part of what is signed, so that a signature made for one purpose is useless for another. */
type Purpose = "roster" | "login";
const statement = (purpose: Purpose, text: string) => Buffer.from(`pi-fleet ${purpose} 1\n${text}`);

export const signText = (privateKey: KeyObject, purpose: Purpose, text: string): string =>
	sign(null, statement(purpose, text), privateKey).toString("base64url");

/** False for a malformed key too, since the key comes from the other side. */
export function isSignedBy(publicKey: string, purpose: Purpose, text: string, signature: string): boolean {
	try {
		const key = createPublicKey({ key: Buffer.from(publicKey, "base64url"), type: "spki", format: "der" });
		if (key.asymmetricKeyType !== "ed25519") return false;
		return verify(null, statement(purpose, text), key, Buffer.from(signature, "base64url"));
	} catch {
		return false;
	}
}
