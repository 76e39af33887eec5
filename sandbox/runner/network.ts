// A sandbox's only ways out.
import { connect, type Server } from "node:net";
import { Server as ProxyServer, RequestError } from "proxy-chain";
import { getProxyForUrl } from "proxy-from-env";
import { oneLine } from "../../protocol/text.ts";
import { allowsHost, settingFor } from "../hosts.ts";

/** A command that tries a host again and again would fill the log. */
const MAX_TOLD = 20;

/** Joins each connection to the same port of this machine's loopback. */
export function serveLoopbackPort(listener: Server, port: number): void {
	listener.on("connection", (inside) => {
		inside.allowHalfOpen = true;
		const outside = connect({ host: "localhost", port, allowHalfOpen: true, noDelay: true });
		inside.setNoDelay().pipe(outside).pipe(inside);
		inside.on("error", () => outside.destroy());
		outside.on("error", () => inside.destroy());
	});
}

/** Serves an HTTP proxy for `hosts`, by way of the user's own proxy if there is one. `tell` hears of each refused host. */
export function serveProxy(listener: Server, hosts: string[], tell: (message: string) => void): void {
	const told = new Set<string>();
	const proxy = new ProxyServer({
		prepareRequestFunction({ hostname, port, isHttp }) {
			if (allowsHost(hosts, hostname, port))
				return { upstreamProxyUrl: getProxyForUrl(`${isHttp ? "http" : "https"}://${hostname}:${port}`) };
			const host = oneLine(settingFor(hostname, port), 300);
			const refusal = `The sandbox does not allow ${host}. The user can add it to the git setting pi-fleet.sandboxHost.`;
			if (!told.has(host) && told.add(host).size <= MAX_TOLD) tell(refusal);
			throw new RequestError(`${refusal}\n`, 403);
		},
	});
	proxy.server.listen(listener);
}
