import { batch, signal } from "@preact/signals";
import { backoffDelayMs } from "../../../protocol/backoff.ts";
import { HEARTBEAT_MS, SOCKET_PROTOCOL } from "../../messages.ts";
import { hasSession, loggedOut, token } from "./session.ts";

const RETRY = { baseDelayMs: 250, maxDelayMs: 4_000 };
/** Updates are drawn at most this often, however fast a model writes. */
const FRAME_MS = 50;

/** How many sockets have been lost and are not back yet. */
export const lostSockets = signal(0);

/**
 * Follows the fleet, or one instance, until the returned function is called. Each new socket begins with the whole
 * state, so recovering from anything is only reconnecting.
 */
export function follow<Update>(instance: string | undefined, apply: (update: Update) => void): () => void {
	const url = new URL("/api/live", location.origin.replace(/^http/, "ws"));
	if (instance !== undefined) url.searchParams.set("instance", instance);
	const ended = new AbortController();
	const waiting: Update[] = [];
	let socket: WebSocket | undefined;
	let failures = 0;
	let deadline: number | undefined;
	let frame: number | undefined;

	function countFailures(count: number): void {
		lostSockets.value = lostSockets.peek() + Math.sign(count) - Math.sign(failures);
		failures = count;
	}

	function draw(): void {
		frame = waiting.length > 0 ? window.setTimeout(draw, FRAME_MS) : undefined;
		batch(() => waiting.splice(0).forEach(apply));
	}

	function after(ms: number, next: () => void): void {
		clearTimeout(deadline);
		deadline = window.setTimeout(next, ms);
	}

	function drop(): void {
		if (socket) Object.assign(socket, { onmessage: null, onclose: null }).close();
	}

	function lost(): void {
		drop();
		countFailures(failures + 1);
		after(backoffDelayMs(RETRY, failures, Math.random()), connect);
		// A refused socket does not say why.
		void hasSession().then((has) => has === false && !ended.signal.aborted && loggedOut());
	}

	function connect(): void {
		drop();
		socket = new WebSocket(url, [SOCKET_PROTOCOL, token.peek() ?? "none"]);
		socket.onclose = lost;
		socket.onmessage = ({ data }) => {
			countFailures(0);
			after(2.5 * HEARTBEAT_MS, lost);
			waiting.push(...JSON.parse(data));
			if (frame === undefined) draw();
		};
		after(2.5 * HEARTBEAT_MS, lost);
	}

	// After a phone has slept or changed networks, a socket can look open and be dead.
	document.addEventListener("visibilitychange", () => document.hidden || connect(), ended);
	addEventListener("online", connect, ended);
	addEventListener("offline", () => location.protocol === "https:" && lost(), ended);
	connect();
	return () => {
		ended.abort();
		drop();
		clearTimeout(deadline);
		clearTimeout(frame);
		countFailures(0);
	};
}
