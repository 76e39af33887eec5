// Usage: radius-load.ts MACHINES URL... Connects that many machines, with each fleet spread over all the URLs, and
// keeps them heartbeating until it is killed. It is a process of its own because each machine takes two descriptors.
import { generateKeyPairSync } from "node:crypto";
import pLimit from "p-limit";
import * as z from "zod";
import { keyId, publicKeyOf, signText } from "../mesh/keys.ts";
import { Roster } from "../mesh/roster.ts";
import { accessTo } from "../radius/net/address.ts";
import { RadiusClient } from "../radius/net/radius-client.ts";
import { PRESENCE_BACKOFF, Registration } from "../radius/presence/registration.ts";
import { LINK_TIMING, RelayLink } from "../radius/relay/link.ts";
import { API_KEY } from "../test/support/radius-processes.ts";

const FLEET_SIZE = 100;
/** These machines share their cores with radius, so they are patient. */
const TIMING = { ...LINK_TIMING, connectMs: 60_000 };

/** Each machine has its own key, link and HTTP connection, and runs the supervisor's own code for both. */
async function connectFleet(urls: string[], connected: number): Promise<void> {
	const keys = Array.from({ length: FLEET_SIZE }, () => generateKeyPairSync("ed25519").privateKey);
	const ids = keys.map((key) => keyId(publicKeyOf(key)));
	const members = ids.map((id, at) => ({ id, name: `m${at}`, role: at === 0 ? "operator" : "worker" }) as const);
	const roster = Roster.sign(generateKeyPairSync("ed25519").privateKey, { version: 1, admin: ids[0] ?? "", members });
	const admin = new RadiusClient(accessTo(urls[0] ?? "", API_KEY), {}, TIMING.connectMs);
	const { grant } = await admin.ask("fleets/enrol", { roster: roster.signed }, z.object({ grant: z.string() }));
	admin.close();

	await pLimit(20).map(keys, async (key, at) => {
		const url = urls[(connected + at) % urls.length] ?? "";
		const introduce = (nonce: string) => {
			const signature = signText(key, "login", `${roster.fleet}\n${nonce}`);
			return { type: "login" as const, key: publicKeyOf(key), signature, grant, roster: roster.signed, tickets: [] };
		};
		const open = () => RelayLink.open(url, { env: {}, timing: TIMING, introduce }, new AbortController().signal);
		// Radius refuses a login that this process was too busy to finish in time.
		const link = await open().catch(open).catch(open);
		const client = new RadiusClient(accessTo(url, link.pass?.token ?? ""), {});
		new Registration(client, {
			kind: "machines",
			registration: () => ({ hostname: "bench", platform: process.platform, arch: process.arch, version: "0" }),
			heartbeat: { cwd: "/home/bench/.pi/orchestrator", socketPath: "/home/bench/.pi/orchestrator/fleet.sock" },
			backoff: PRESENCE_BACKOFF,
			onRegistered: () => {},
			onChange: () => {},
		});
	});
}

const [machines, ...urls] = process.argv.slice(2);
for (let connected = 0; connected < Number(machines); connected += FLEET_SIZE) await connectFleet(urls, connected);
console.log(`connected ${machines}`);
