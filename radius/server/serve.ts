import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { isLoopback, parseListen, readTls } from "../../system/listen.ts";
import { startRadius } from "./server.ts";

const DEFAULT_PORT = 7433;

export type ServeOptions = {
	/** HOST:PORT, or a port alone for loopback. */
	listen?: string;
	nats?: string;
	tlsCert?: string;
	tlsKey?: string;
	dataDir: string;
	env: NodeJS.ProcessEnv;
};

/** `pi-fleet radius serve`. Prints its URL to stdout, logs to stderr, and resolves after SIGINT or SIGTERM. */
export async function serveRadius(options: ServeOptions): Promise<void> {
	const { dataDir, env } = options;
	const address = parseListen(options.listen, DEFAULT_PORT);
	const tls = readTls(options, "radius_start_failed");
	const apiKey = env.PI_RADIUS_API_KEY?.trim() || storedApiKey(dataDir);
	const log = pino({ name: "radius" }, process.stderr);
	const stopped = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
	const radius = await startRadius({ ...address, apiKey, dataDir, natsUrl: options.nats, tls, log });
	if (!tls && !isLoopback(address.host)) {
		log.warn("serving plain HTTP beyond loopback: credentials can be read on the way unless a proxy adds TLS");
	}
	console.log(`radius listening on ${radius.url}`);
	log.info({ signal: await stopped }, "stopping");
	await radius.close();
}

/** Shows the key only when it is new, to keep it out of a service's later logs. */
function storedApiKey(dataDir: string): string {
	const file = join(dataDir, "api-key");
	try {
		if (existsSync(file)) console.log(`radius uses the API key in ${file}`);
		else {
			const key = randomBytes(24).toString("hex");
			mkdirSync(dataDir, { recursive: true, mode: 0o700 });
			writeFileSync(file, `${key}\n`, { mode: 0o600, flag: "wx", flush: true });
			console.log(`radius made an API key and stored it in ${file}. \`pi-fleet init\` needs it:`);
			console.log(`PI_RADIUS_API_KEY=${key}`);
		}
		const key = readFileSync(file, "utf8").trim();
		if (!key) throw new Error("it is empty");
		return key;
	} catch (error) {
		throw new FleetError("radius_start_failed", `Cannot use ${file}: ${messageOf(error)}.`);
	}
}
