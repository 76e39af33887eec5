import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { connect, type Server, type Socket } from "node:net";

export async function connectTo(path: string): Promise<Socket> {
	const socket = connect(path);
	await once(socket, "connect");
	return socket;
}

/** Replaces a socket file that a dead process left, so the caller must know that the path is its own. */
export async function listenAt(server: Server, path: string): Promise<void> {
	rmSync(path, { force: true });
	await once(server.listen(path), "listening");
	chmodSync(path, 0o600);
}
