import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { requireOpenPorts } from "../../protocol/api/inside.ts";
import { anySignal } from "../../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { parseAddress } from "../../protocol/instance.ts";
import type { Connection } from "../connection.ts";
import { streamInside, writeTo } from "./stream.ts";

/** Each may have a window of data waiting in the supervisors. */
const MAX_CONNECTIONS = 200;

export type ForwardOptions = {
	/** 0 takes a free port. The default is the same port if the instance is remote and that is free here, else a free one. */
	localPort?: number;
	/** Told why a connection failed. Later connections are still tried. */
	onError?: (error: FleetError) => void;
};
/** `close` stops listening and ends the open connections. Closing the client does the same. */
export type Forwarded = { port: number; localPort: number; url: string; close(): void };

/** Listens on both loopback addresses, since "localhost" may mean either. Returns the port. */
async function listen(port: number, accept: (socket: Socket) => void, signal: AbortSignal): Promise<number> {
	async function listenAt(host: string, at: number): Promise<Server> {
		const server = createServer({ allowHalfOpen: true, noDelay: true }, accept);
		server.maxConnections = MAX_CONNECTIONS;
		await once(server.listen({ host, port: at, signal }), "listening");
		return server;
	}
	const first = await listenAt("127.0.0.1", port);
	const chosen = (first.address() as AddressInfo).port;
	await listenAt("::1", chosen).catch((error) => {
		// Any other failure means that this machine has no IPv6.
		if (!hasCode(error, "EADDRINUSE")) return;
		first.close();
		throw error;
	});
	return chosen;
}

function requirePort(port: number, lowest: number): void {
	if (Number.isInteger(port) && port >= lowest && port <= 65_535) return;
	throw new FleetError("bad_request", `A port is a whole number from ${lowest} to 65535.`);
}

export async function forward(
	connection: Connection,
	instance: string,
	port: number,
	{ localPort: wanted, onError }: ForwardOptions,
): Promise<Forwarded> {
	requirePort(port, 1);
	requirePort(wanted ?? 0, 0);
	const { address, ...found } = await connection.call("findInside", { instance });
	requireOpenPorts(found);
	const isHere = parseAddress(address).machine === undefined;
	if (isHere && wanted === port)
		throw new FleetError("port_unavailable", `The instance is on this machine, so port ${port} would lead to itself.`);

	const closing = new AbortController();
	const closed = anySignal([closing.signal, connection.closed]);

	async function carry(socket: Socket): Promise<void> {
		const failed = new AbortController();
		const signal = anySignal([closed, failed.signal]);
		socket.on("error", (error) => failed.abort(error));
		const input = socket.iterator({ destroyOnReturn: false });
		try {
			for await (const data of streamInside(connection, "connectPort", { instance: address, port }, signal, input)) {
				if (data) await writeTo(socket, data, signal);
				else socket.end();
			}
			socket.destroySoon();
		} catch (error) {
			// A reset tells the program that what it has read is incomplete.
			if (!socket.destroyed && socket.writable) socket.resetAndDestroy();
			else socket.destroy();
			if (error instanceof FleetError && !signal.aborted) onError?.(error);
		}
	}

	const listenAt = (at: number) => listen(at, (socket) => void carry(socket), closed);
	const listening = wanted === undefined ? listenAt(isHere ? 0 : port).catch(() => listenAt(0)) : listenAt(wanted);
	const localPort = await listening.catch((error) => {
		throw new FleetError("port_unavailable", `Could not listen on this machine: ${messageOf(error)}.`);
	});
	return { port, localPort, url: `http://localhost:${localPort}`, close: () => closing.abort() };
}
