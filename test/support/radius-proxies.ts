// Things to put between a machine and radius. All listen on loopback, lead to one target, and end with the test.
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { decode, encode } from "../../mesh/encoding.ts";
import { FromRadius, RELAY_PATH } from "../../radius/wire/frames.ts";

export async function listenOnLoopback(server) {
	const sockets = new Set();
	server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
	await once(server.listen(0, "127.0.0.1"), "listening");
	const cut = () => {
		for (const socket of sockets) socket.destroy();
	};
	onTestFinished(() => {
		server.close();
		cut();
	});
	return { url: `http://127.0.0.1:${server.address().port}`, cut };
}

function splice(near, targetUrl) {
	const far = connect({ host: "127.0.0.1", port: Number(new URL(targetUrl).port), noDelay: true });
	far.on("error", () => {}).on("close", () => near.end());
	near.on("close", () => far.destroy());
	near.pipe(far).pipe(near);
	return far;
}

/**
 * `cut()` closes every connection. `stall()` silences them, and new ones, with their sockets open;
 * after `restore()` new connections work again. `recorded()` is every byte that passed.
 */
export async function startTcpProxy(targetUrl, { record = false } = {}) {
	const chunks = [];
	const pairs = [];
	let stalled = false;
	const server = createServer({ noDelay: true }, (near) => {
		if (stalled) return;
		const pair = [near, splice(near, targetUrl)];
		pairs.push(pair);
		if (record) for (const socket of pair) socket.on("data", (chunk) => chunks.push(chunk));
	});
	return {
		...(await listenOnLoopback(server)),
		recorded: () => Buffer.concat(chunks),
		stall() {
			stalled = true;
			for (const socket of pairs.splice(0).flat()) socket.unpipe().pause().removeAllListeners("close");
		},
		restore() {
			stalled = false;
		},
	};
}

/** A CONNECT proxy that leads to `targetUrl` whatever is asked for, and lists what was. */
export async function startHttpProxy(targetUrl) {
	const requests = [];
	const server = createHttpServer().on("connect", (request, socket) => {
		requests.push({ to: request.url, authorization: request.headers["proxy-authorization"] });
		socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
		splice(socket, targetUrl);
	});
	return { ...(await listenOnLoopback(server)), requests };
}

/**
 * Stands for a radius that has been taken over. `frames` is all it sent to machines. Set `tamper` to a function
 * from one such frame to the frames to send instead; `inject` makes up a frame for the latest link.
 */
export async function startMeddlingRelay(radiusUrl) {
	const relay = { frames: [], tamper: (frame) => [frame], inject: (_frame) => {} };
	const server = createHttpServer();
	new WebSocketServer({ server }).on("connection", (near) => {
		const far = new WebSocket(new URL(RELAY_PATH, radiusUrl));
		relay.inject = (frame) => near.send(encode(frame));
		near.on("message", (bytes) => far.send(bytes));
		far.on("message", (bytes) => {
			const frame = decode(FromRadius, bytes);
			relay.frames.push(frame);
			for (const sent of relay.tamper(frame)) near.send(encode(sent));
		});
		near.on("error", () => {}).on("close", () => far.terminate());
		far.on("error", () => {}).on("close", () => near.close());
	});
	return Object.assign(relay, await listenOnLoopback(server));
}
