// Import this file lazily: the x509 library is slow to load, and a machine needs it once.
import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import { X509CertificateGenerator } from "@peculiar/x509";
import type { Identity } from "./pinned-tls.ts";

/** TLS wants a certificate, but peers look only at the key in it. Its name and dates mean nothing. */
export async function createIdentity(): Promise<Identity> {
	const keys = (await webcrypto.subtle.generateKey("Ed25519", true, ["sign", "verify"])) as webcrypto.CryptoKeyPair;
	const certificate = await X509CertificateGenerator.createSelfSigned({
		name: "CN=pi-fleet",
		notAfter: new Date("9999-12-31T23:59:59Z"),
		signingAlgorithm: { name: "Ed25519" },
		keys,
	});
	const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
	return { key, cert: certificate.toString("pem") };
}
