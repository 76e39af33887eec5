import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** One machine's network: a loopback proxy that leads to radius or sshd, for as long as `farPort` says where that is. */
export async function startLink(farPort: () => number | undefined) {
	let delayMs = 0;
	const sockets = new Set<Socket>();
	let stalls = 0;

	function carry(from: Socket, to: Socket): void {
		sockets.add(from);
		from
			.on("error", () => {})
			.on("data", (chunk) => (delayMs > 0 ? setTimeout(() => to.write(chunk), delayMs) : to.write(chunk)));
		from.on("close", () => {
			sockets.delete(from);
			to.destroySoon();
		});
		if (stalls > 0) from.pause();
	}

	const server = createServer({ noDelay: true }, (near) => {
		const port = farPort();
		if (!port) return void near.destroy();
		const far = connect({ host: "127.0.0.1", port, noDelay: true });
		carry(near, far);
		carry(far, near);
	});
	await once(server.listen(0, "127.0.0.1"), "listening");

	function cut(): void {
		for (const socket of sockets) socket.destroy();
	}

	const { port } = server.address() as AddressInfo;
	return {
		port,
		url: `http://127.0.0.1:${port}`,
		cut,
		isInUse: (): boolean => sockets.size > 0,
		/** Change this only while the link is quiet, or bytes would overtake each other. */
		addRoundTrip(ms: number): void {
			delayMs = ms / 2;
		},
		/** Holds every byte, with the sockets open, until the returned function is called. */
		stall(): () => void {
			stalls++;
			for (const socket of sockets) socket.pause();
			return () => {
				if (--stalls === 0) for (const socket of sockets) socket.resume();
			};
		},
		close(): void {
			server.close();
			cut();
		},
	};
}
export type Link = Awaited<ReturnType<typeof startLink>>;
