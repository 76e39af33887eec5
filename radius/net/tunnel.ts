import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { Client } from "undici";
import { hostAndPort, hostnameOf } from "./address.ts";

/** A connection to `target` through an HTTP proxy, with TLS to the target when it is https. */
export async function tunnel(proxy: URL, target: URL, signal: AbortSignal): Promise<Duplex> {
	const path = hostAndPort(target);
	const headers: Record<string, string> = { host: path };
	if (proxy.username) {
		const user = `${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`;
		headers["proxy-authorization"] = `Basic ${Buffer.from(user).toString("base64")}`;
	}
	const client = new Client(proxy.origin);
	try {
		const { statusCode, socket } = await client.connect({ path, headers, signal });
		if (statusCode !== 200) {
			socket.on("error", () => {}).destroy();
			throw new Error(`the proxy at ${proxy.host} answered ${statusCode}`);
		}
		const host = hostnameOf(target);
		return target.protocol === "https:" ? connect({ socket, host, servername: isIP(host) ? "" : host }) : socket;
	} finally {
		void client.destroy();
	}
}
