import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { FleetError, messageOf } from "../../protocol/errors.ts";

/** A server that listens on "localhost" often has only one of the two. */
const LOOPBACK = ["127.0.0.1", "::1"];

async function connectToLoopback(port: number, signal: AbortSignal): Promise<Socket> {
	for (const host of LOOPBACK) {
		const socket = connect({ host, port, signal, allowHalfOpen: true, noDelay: true });
		try {
			await once(socket, "connect");
			return socket;
		} catch {
			signal.throwIfAborted();
		}
	}
	throw new FleetError("port_closed", `Nothing answers on port ${port} of the instance's machine.`);
}

/** Carries one connection. Either side may stop sending and go on reading. */
export async function* connectPort(
	port: number,
	input: AsyncIterable<Uint8Array>,
	signal: AbortSignal,
): AsyncGenerator<Uint8Array | null> {
	const socket = await connectToLoopback(port, signal);
	try {
		const sent = pipeline(input, socket).catch(() => {});
		yield* socket.iterator({ destroyOnReturn: false });
		yield null;
		await sent;
	} catch (error) {
		throw new FleetError("disconnected", `The connection to port ${port} failed: ${messageOf(error)}`);
	} finally {
		socket.destroy();
	}
}
