import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { isLoopback, parseListen, readTls } from "../../system/listen.ts";
import type { NatsAccess } from "./nats-cluster.ts";
import { startRadius } from "./server.ts";

const DEFAULT_PORT = 7433;

export type ServeOptions = {
	/** HOST:PORT, or a port alone for loopback. */
	listen?: string;
	nats?: string;
	natsCa?: string;
	natsCert?: string;
	natsKey?: string;
	natsCreds?: string;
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
	const natsUrl = options.nats ?? (env.PI_RADIUS_NATS_URL?.trim() || undefined);
	const natsAccess = readNatsAccess(options, natsUrl);
	const apiKey = env.PI_RADIUS_API_KEY?.trim() || storedApiKey(dataDir);
	const log = pino({ name: "radius" }, process.stderr);
	const stopped = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
	const radius = await startRadius({ ...address, apiKey, dataDir, natsUrl, natsAccess, tls, log });
	if (!tls && !isLoopback(address.host)) {
		log.warn("serving plain HTTP beyond loopback: credentials can be read on the way unless a proxy adds TLS");
	}
	console.log(`radius listening on ${radius.url}`);
	log.info({ signal: await stopped }, "stopping");
	await radius.close();
}

function readNatsAccess({ natsCa, natsCert, natsKey, natsCreds }: ServeOptions, url: string | undefined): NatsAccess {
	const files = [natsCa, natsCert, natsKey, natsCreds];
	if (!url && files.some(Boolean))
		throw new FleetError("bad_request", "The NATS files are of no use without a NATS server.", {
			remedy: "Add --nats URL, or set PI_RADIUS_NATS_URL.",
		});
	if (!natsCert !== !natsKey) throw new FleetError("bad_request", "--nats-cert and --nats-key go together.");
	try {
		const [ca, cert, key, creds] = files.map((file) => (file ? readFileSync(file, "utf8") : undefined));
		return { creds, tls: natsCa || natsCert ? { ca, cert, key } : undefined };
	} catch (error) {
		throw new FleetError("radius_start_failed", `Cannot read the NATS files: ${messageOf(error)}.`, {
			remedy: "Check the paths of --nats-ca, --nats-cert, --nats-key and --nats-creds.",
		});
	}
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
