// Certificates are self-signed, so Node verifies only that the peer holds its key. We must check whose key it is.
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { connect, createServer, type TLSSocket } from "node:tls";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { keyId, publicKeyOf } from "../keys.ts";

/** A machine's private key and certificate, in PEM. */
export const Identity = z.object({ key: z.string(), cert: z.string() });
export type Identity = z.infer<typeof Identity>;

const TLS = { minVersion: "TLSv1.3", rejectUnauthorized: false } as const;

/** Resolves only if the other end holds the key `expectedId`. That end may still refuse us, so wait for its welcome. */
export async function connectPinned(raw: Duplex, identity: Identity, expectedId: string): Promise<TLSSocket> {
	// `checkServerIdentity` is never called for a self-signed peer, so the pin cannot go there.
	const socket = bind(connect({ ...TLS, ...identity, socket: raw }), raw);
	await untilClosed(raw, once(socket, "secureConnect"));
	if (provenId(socket) === expectedId) return socket;
	socket.destroy();
	throw new FleetError("peer_not_trusted", "The machine that answered does not hold the expected key.");
}

/** Resolves with the id of whatever key the other end proved that it holds. The caller decides what that key may do. */
export async function acceptAnyKey(raw: Duplex, identity: Identity): Promise<{ socket: TLSSocket; id: string }> {
	// A bare `new TLSSocket(raw, { isServer: true })` skips the server's own handshake checks.
	const server = createServer({ ...TLS, ...identity, requestCert: true });
	server.on("tlsClientError", (error) => raw.destroy(error));
	const secured = new Promise<TLSSocket>((resolve) => {
		server.once("secureConnection", (socket) => resolve(bind(socket, raw)));
	});
	server.emit("connection", raw);
	const socket = await untilClosed(raw, secured);
	const id = provenId(socket);
	if (id) return { socket, id };
	socket.destroy();
	throw new FleetError("peer_not_trusted", "The caller presented no key.");
}

/** Call this only once for a socket: on a client, Node returns no certificate the second time. */
function provenId(socket: TLSSocket): string | undefined {
	const certificate = socket.getPeerX509Certificate();
	return certificate && keyId(publicKeyOf(certificate.publicKey));
}

/** Destroys the TLS socket and the stream under it together. Node reports a bad record, but leaves the socket open. */
function bind(socket: TLSSocket, raw: Duplex): TLSSocket {
	raw.once("close", () => socket.destroy());
	return socket.on("error", () => socket.destroy()).once("close", () => raw.destroy());
}

function untilClosed<T>(raw: Duplex, work: Promise<T>): Promise<T> {
	return new Promise((resolve, reject) => {
		const closed = () => reject(raw.errored ?? new Error("the stream closed during the handshake"));
		if (raw.destroyed) closed();
		raw.once("close", closed);
		work.then(resolve, reject);
	});
}
