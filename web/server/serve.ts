import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { createAdaptorServer } from "@hono/node-server";
import { WebSocketServer } from "ws";
import { FleetError } from "../../client/index.ts";
import { messageOf } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { claim, livingHolder, release } from "../../system/claim.ts";
import { makeDir } from "../../system/files.ts";
import { isLoopback, readTls } from "../../system/listen.ts";
import { SOCKET_PROTOCOL } from "../messages.ts";
import { type AddressOptions, checkAddress, originsOf } from "./address.ts";
import { buildApp } from "./app.ts";
import { assetsIn } from "./assets.ts";
import { Devices } from "./devices.ts";
import { FleetFeed } from "./fleet-feed.ts";
import { Push } from "./push.ts";

export type WebOptions = AddressOptions & {
	/** Its folder in the state directory. */
	dir: string;
	/** The built page. */
	pageDir: string;
	env: NodeJS.ProcessEnv;
	warn(text: string): void;
};

const lockIn = (dir: string): string => join(dir, "server.lock");

/** The server of this state directory, if one runs. There is only one, or each would send every notification. */
export function runningServer(dir: string): { pid: number; origin: string } | undefined {
	const holder = livingHolder(lockIn(dir));
	return holder && { pid: holder.pid, origin: holder.who };
}

/** Resolves once it is listening. */
export async function serveWeb(options: WebOptions): Promise<{ origin: string; close(): void }> {
	const { dir, warn } = options;
	const address = checkAddress(options);
	const tls = readTls(options, "web_start_failed");
	const assets = assetsIn(options.pageDir);
	const sockets = new WebSocketServer({
		noServer: true,
		maxPayload: KIB,
		perMessageDeflate: { threshold: 4 * KIB, serverNoContextTakeover: true, zlibDeflateOptions: { level: 1 } },
		handleProtocols: () => SOCKET_PROTOCOL,
	});
	// The routes need the port, which is known only once it listens.
	const app = Promise.withResolvers<ReturnType<typeof buildApp>>();
	let server: ReturnType<typeof createAdaptorServer>;
	try {
		server = createAdaptorServer({
			fetch: async (request, env) => (await app.promise).fetch(request, env),
			websocket: { server: sockets },
			...(tls ? { createServer: createHttpsServer, serverOptions: tls } : { createServer: createHttpServer }),
		});
		await once(server.listen(address.port, address.host), "listening");
	} catch (error) {
		throw new FleetError("web_start_failed", `The web server cannot start: ${messageOf(error)}.`);
	}

	const origins = originsOf({ ...address, port: (server.address() as AddressInfo).port });
	const [origin = ""] = origins;
	try {
		makeDir(dir);
		const other = claim(lockIn(dir), origin);
		if (other) throw alreadyServing({ pid: other.pid, origin: other.who });
	} catch (error) {
		server.close();
		throw error;
	}
	if (!tls && !isLoopback(address.host))
		warn("It serves plain HTTP beyond loopback. Let only your proxy reach that port, over a network that you trust.");

	const closing = new AbortController();
	const { signal } = closing;
	const feed = new FleetFeed(options.env);
	const devices = new Devices(dir);
	const push = new Push(dir, devices, origin, warn);
	app.resolve(buildApp({ fleet: feed.fleet, devices, push, origin }, feed, origins, assets));
	void feed.follow(signal);
	push.follow(feed.updates(signal), signal).catch((error) => signal.aborted || warn(messageOf(error)));
	return {
		origin,
		close() {
			closing.abort();
			feed.fleet.close();
			server.close();
			release(lockIn(dir));
		},
	};
}

export const alreadyServing = ({ pid, origin }: { pid: number; origin: string }): FleetError =>
	new FleetError("already_running", `The web server is already running at ${origin}, as process ${pid}.`, {
		remedy: "Run `pi-fleet web` with no options for a new link to it, or end that process first.",
	});
