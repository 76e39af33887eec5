// How soon machines carry on when their radius process dies.
import { once } from "node:events";
import { join } from "node:path";
import { pino } from "pino";
import { Condition } from "../protocol/condition.ts";
import { Mesh } from "../radius/member/mesh.ts";
import { API_KEY, launchNats, launchRadius } from "../test/support/radius-processes.ts";
import { type Benchmark, type Figure, timeMs } from "./measure.ts";
import { type Defer, inScratch } from "./scratch.ts";

const KILLS = 3;

export const run: Benchmark = async () => [await inScratch(recoverFromKill)];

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
