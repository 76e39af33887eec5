import type { WSEvents } from "hono/ws";
import type { WebSocket } from "ws";
import { HEARTBEAT_MS } from "../messages.ts";

const REVOCATION_CHECK_MS = 1_000;

type Feed = (send: (updates: object[]) => Promise<void>, signal: AbortSignal) => Promise<unknown>;

/** A socket that only sends. It ends when its feed does, when the page stops answering, or when its device is revoked. */
export function feedSocket(feed: Feed, isAllowed: () => boolean): WSEvents {
	return {
		onOpen(_, { raw }) {
			const socket = raw as WebSocket;
			const closed = new AbortController();
			const send = (updates: object[]) =>
				new Promise<void>((resolve, reject) => {
					if (!isAllowed()) socket.terminate();
					socket.send(JSON.stringify(updates), (error) => (error ? reject(error) : resolve()));
				});
			let unanswered = 0;
			function beat(): void {
				if (++unanswered > 6) socket.terminate();
				socket.ping();
				send([]).catch(() => socket.terminate());
			}
			const timers = [
				setInterval(beat, HEARTBEAT_MS),
				setInterval(() => isAllowed() || socket.terminate(), REVOCATION_CHECK_MS),
			];
			socket.on("pong", () => {
				unanswered = 0;
			});
			socket.once("close", () => {
				timers.forEach(clearInterval);
				closed.abort();
			});
			// The page reconnects and catches up, whatever the cause.
			const end = () => socket.terminate();
			feed(send, closed.signal).then(end, end);
		},
	};
}
