import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { pino } from "pino";
import * as z from "zod";
import { keyId, publicKeyOf, signText } from "../mesh/keys.ts";
import { Roster } from "../mesh/roster.ts";
import { Condition } from "../protocol/condition.ts";
import { Mesh } from "../radius/member/mesh.ts";
import { accessTo } from "../radius/net/address.ts";
import { RadiusClient } from "../radius/net/radius-client.ts";
import { PRESENCE_BACKOFF, Registration } from "../radius/presence/registration.ts";
import { LINK_TIMING, RelayLink } from "../radius/relay/link.ts";
import { SERVER_LIMITS } from "../radius/server/limits.ts";
import { API_KEY, launchNats, launchRadius } from "../test/support/radius-processes.ts";
import { type Benchmark, type Figure, timeMs } from "./measure.ts";
import { peakRssMb } from "./memory.ts";

const FLEETS = 50;
const FLEET_SIZE = 100;
/** Long enough for a machine that was not heartbeating to have expired. */
const HOLD_MS = SERVER_LIMITS.expiryMs + 5_000;
const KILLS = 3;

type Defer = (cleanUp: () => unknown) => void;

export const run: Benchmark = async () => [await inScratch(holdMachines), await inScratch(recoverFromKill)];

async function inScratch(measure: (dir: string, defer: Defer) => Promise<Figure>): Promise<Figure> {
	const dir = mkdtempSync(join(tmpdir(), "radius-bench-"));
	const cleanUps: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true })];
	try {
		return await measure(dir, (cleanUp) => cleanUps.unshift(cleanUp));
	} finally {
		for (const cleanUp of cleanUps) await cleanUp();
	}
}

async function holdMachines(dataDir: string, defer: Defer): Promise<Figure> {
	const radius = await launchRadius({ dataDir });
	defer(radius.stop);
	for (let fleet = 0; fleet < FLEETS; fleet++) await connectFleet(radius.url, defer);
	await sleep(HOLD_MS);

	const machines = FLEETS * FLEET_SIZE;
	const metrics = await (await fetch(`${radius.url}/metrics`)).text();
	if (!["links", "machines"].every((gauge) => metrics.includes(`\nradius_${gauge} ${machines}\n`))) {
		throw new Error(`Radius did not keep all ${machines} machines:\n${metrics}`);
	}
	return {
		name: `Radius with ${machines} connected, heartbeating machines`,
		value: peakRssMb(radius.pid),
		unit: "MB",
		atMost: 400,
		basis: `peak RSS; ${FLEETS} fleets of ${FLEET_SIZE}, held for ${HOLD_MS / 1000} s`,
	};
}

/** Each machine has its own key, link and HTTP connection, and runs the supervisor's own code for both. */
async function connectFleet(url: string, defer: Defer): Promise<void> {
	const keys = Array.from({ length: FLEET_SIZE }, () => generateKeyPairSync("ed25519").privateKey);
	const ids = keys.map((key) => keyId(publicKeyOf(key)));
	const members = ids.map((id, at) => ({ id, name: `m${at}`, role: at === 0 ? "operator" : "worker" }) as const);
	const roster = Roster.sign(generateKeyPairSync("ed25519").privateKey, { version: 1, admin: ids[0] ?? "", members });
	const admin = new RadiusClient(accessTo(url, API_KEY), {});
	const { grant } = await admin.ask("fleets/enrol", { roster: roster.signed }, z.object({ grant: z.string() }));
	admin.close();

	await pLimit(20).map(keys, async (key) => {
		const introduce = (nonce: string) => {
			const signature = signText(key, "login", `${roster.fleet}\n${nonce}`);
			return { type: "login" as const, key: publicKeyOf(key), signature, grant, roster: roster.signed, tickets: [] };
		};
		const link = await RelayLink.open(url, { env: {}, timing: LINK_TIMING, introduce }, new AbortController().signal);
		const client = new RadiusClient(accessTo(url, link.pass?.token ?? ""), {});
		const registration = new Registration(client, {
			kind: "machines",
			registration: () => ({ hostname: "bench", platform: process.platform, arch: process.arch, version: "0" }),
			heartbeat: { cwd: "/home/bench/.pi/orchestrator", socketPath: "/home/bench/.pi/orchestrator/fleet.sock" },
			backoff: PRESENCE_BACKOFF,
			onRegistered: () => {},
			onChange: () => {},
		});
		defer(() => {
			registration.abandon();
			client.close();
			link.close();
		});
	});
}

async function recoverFromKill(dir: string, defer: Defer): Promise<Figure> {
	const nats = await launchNats();
	defer(nats.stop);
	const samplesMs = [];
	for (let kill = 0; kill < KILLS; kill++) samplesMs.push(await timeRecovery(join(dir, String(kill)), nats.url, defer));
	return {
		name: "Recovery after one of two radius processes is killed",
		value: Math.max(...samplesMs) / 1000,
		unit: "s",
		atMost: 5,
		basis: `kill -9 to an echo on a new channel, both machines having moved; worst of ${KILLS}`,
	};
}

async function timeRecovery(dir: string, nats: string, defer: Defer): Promise<number> {
	const doomed = await launchRadius({ dataDir: join(dir, "doomed"), nats });
	defer(doomed.stop);
	const survivor = await launchRadius({ dataDir: join(dir, "survivor"), nats });
	defer(survivor.stop);
	const startMesh = (name: string) => {
		const options = { stateDir: join(dir, name), log: pino({ enabled: false }), env: {} };
		const mesh = new Mesh({ ...options, accept: ({ socket }) => socket.pipe(socket) });
		defer(() => mesh.close());
		return mesh;
	};
	const [laptop, box] = [startMesh("laptop"), startMesh("box")];
	await laptop.init({ name: "laptop", radiusUrls: [doomed.url, survivor.url], apiKey: API_KEY });
	await box.join({ name: "box", token: (await laptop.invite("worker")).token });
	const echo = async () => {
		const channel = await laptop.dial("box");
		channel.write("hello");
		await once(channel, "data");
	};
	await echo();

	const changed = new Condition();
	for (const mesh of [laptop, box]) mesh.subscribe(() => changed.notify());
	const moved = ({ link }: Mesh) => link.status === "up" && link.url === survivor.url;
	return timeMs(async () => {
		await doomed.stop();
		await changed.until(() => moved(laptop) && moved(box), AbortSignal.timeout(60_000));
		await echo();
	});
}
