import { once } from "node:events";
import { createServer as createHttpServer, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, isIPv6, type Socket } from "node:net";
import type { Logger } from "pino";
import { WebSocketServer } from "ws";
import { MAX_FRAME_BYTES } from "../../mesh/limits.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { RELAY_PATH } from "../wire/frames.ts";
import { Cluster } from "./cluster.ts";
import { Credentials } from "./credentials.ts";
import { Directory } from "./directory.ts";
import { Fleets } from "./fleets.ts";
import { SERVER_LIMITS, type ServerLimits } from "./limits.ts";
import { Metrics } from "./metrics.ts";
import type { NatsAccess } from "./nats-cluster.ts";
import { Relay } from "./relay.ts";
import { handleRequest } from "./routes.ts";
import type { Services } from "./services.ts";

export type RadiusOptions = {
	host: string;
	/** 0 takes any free port. */
	port: number;
	apiKey: string;
	dataDir: string;
	log: Logger;
	natsUrl?: string;
	natsAccess?: NatsAccess;
	/** In PEM. */
	tls?: { cert: string; key: string };
	limits?: Partial<ServerLimits>;
};
export type Radius = { url: string; close(): Promise<void> };

/** Starts presence and the relay on one port. */
export async function startRadius(options: RadiusOptions): Promise<Radius> {
	const { apiKey, natsUrl, log } = options;
	if (!apiKey) throw new FleetError("radius_start_failed", "Radius needs an API key, and it is empty.");
	const credentials = new Credentials(apiKey);
	const cluster = natsUrl
		? await (await import("./nats-cluster.ts")).NatsCluster.connect(
				natsUrl,
				credentials.clusterId,
				log,
				options.natsAccess,
			)
		: new Cluster();
	try {
		return await listen(assemble(options, credentials, cluster), options);
	} catch (error) {
		await cluster.close();
		throw new FleetError("radius_start_failed", `Radius cannot start: ${messageOf(error)}.`, { cause: error });
	}
}

function assemble(
	{ dataDir, log, limits: chosen }: RadiusOptions,
	credentials: Credentials,
	cluster: Cluster,
): Services {
	const limits = { ...SERVER_LIMITS, ...chosen };
	const fleets = new Fleets(dataDir, cluster, log);
	const directory = new Directory(cluster, limits);
	fleets.onChange((roster) => directory.dropRevoked(roster));
	const metrics = new Metrics();
	metrics.gauge("fleets", "Enrolled fleets.", () => fleets.size);
	metrics.gauge("machines", "Machines with presence.", () => directory.count("machines"));
	metrics.gauge("instances", "Instances with presence.", () => directory.count("pis"));
	metrics.gauge("resident_memory_bytes", "Resident memory of this process.", () => process.memoryUsage.rss());
	return { cluster, credentials, directory, fleets, limits, log, metrics };
}

async function listen(services: Services, { host, port, tls }: RadiusOptions): Promise<Radius> {
	const { cluster, directory, limits, log } = services;
	const relay = new Relay(services);
	const server = createWebServer(limits, tls);
	const upgrader = new WebSocketServer({
		noServer: true,
		path: RELAY_PATH,
		maxPayload: MAX_FRAME_BYTES,
		clientTracking: false,
		// Links use our own ping frames. Unlike WebSocket pongs, the replies to those count against the link's queue limit.
		autoPong: false,
	});
	const sockets = new Set<Socket>();
	server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
	server.on("request", (request, response) => void handleRequest(services, request, response));
	server.on("upgrade", (request, socket, head) =>
		upgrader.handleUpgrade(request, socket, head, (ws) => relay.accept(ws)),
	);

	// Join before listening, so that this process knows of recent revocations before any machine connects.
	await cluster.join();
	await once(server.listen({ host, port, backlog: 4096 }), "listening");
	server.on("error", (err) => log.error({ err }, "cannot accept a connection"));
	const sweeper = setInterval(() => {
		relay.sweep();
		directory.sweep();
	}, limits.sweepMs);

	const bound = (server.address() as AddressInfo).port;
	return {
		url: `${tls ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${bound}`,
		async close() {
			clearInterval(sweeper);
			const closed = new Promise((resolve) => server.close(resolve));
			for (const socket of sockets) socket.destroy();
			await closed;
			await cluster.close();
		},
	};
}

function createWebServer({ connections, loginMs, sweepMs }: ServerLimits, tls: RadiusOptions["tls"]): Server {
	const options = { headersTimeout: loginMs, requestTimeout: loginMs, connectionsCheckingInterval: sweepMs };
	const server = tls ? createHttpsServer({ ...options, ...tls, handshakeTimeout: loginMs }) : createHttpServer(options);
	server.maxConnections = connections;
	// Ends a connection that never sends a byte. A WebSocket is exempt once it has upgraded.
	server.timeout = loginMs;
	return server;
}
