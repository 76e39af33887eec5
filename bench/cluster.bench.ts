// The memory of radius processes that hold 5,000 machines each: one alone, then three over NATS.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SERVER_LIMITS } from "../radius/server/limits.ts";
import { launch, launchNats, launchRadius } from "../test/support/radius-processes.ts";
import { type Benchmark, ratio } from "./measure.ts";
import { peakRssMb } from "./memory.ts";
import { inScratch } from "./scratch.ts";

const MACHINES_EACH = 5_000;
const LOAD = join(import.meta.dirname, "radius-load.ts");
/** Long enough for a machine that was not heartbeating to have expired. */
const HOLD_MS = SERVER_LIMITS.expiryMs + 5_000;

/** Returns the peak RSS of the largest process. */
const holdMachines = (processes: number): Promise<number> =>
	inScratch(async (dir, defer) => {
		const nats = processes > 1 ? await launchNats() : undefined;
		defer(() => nats?.stop());
		const servers = [];
		for (let made = 0; made < processes; made++) {
			const radius = await launchRadius({ dataDir: join(dir, String(made)), nats: nats?.url });
			defer(radius.stop);
			servers.push(radius);
		}
		const urls = servers.map(({ url }) => url);
		for (let made = 0; made < processes; made++) {
			defer((await launch(process.execPath, [LOAD, String(MACHINES_EACH), ...urls], {}, /connected (\d+)\n/)).stop);
			// A load does not divide evenly, so each begins at another process.
			urls.push(...urls.splice(0, 1));
		}
		await sleep(HOLD_MS);

		for (const url of urls) {
			const metrics = await (await fetch(`${url}/metrics`)).text();
			const expected = [`links ${MACHINES_EACH}`, `machines ${MACHINES_EACH * processes}`];
			if (!expected.every((gauge) => metrics.includes(`\nradius_${gauge}\n`))) {
				throw new Error(`Radius should have ${expected.join(" and ")}:\n${metrics}`);
			}
		}
		return Math.max(...servers.map(({ pid }) => peakRssMb(pid)));
	});

export const run: Benchmark = async () => {
	const [alone, clustered] = [await holdMachines(1), await holdMachines(3)];
	return [
		{
			name: "Radius with 5,000 connected, heartbeating machines",
			value: alone,
			unit: "MB",
			atMost: 400,
			basis: `peak RSS; fleets of 100, held for ${HOLD_MS / 1000} s`,
		},
		ratio("The largest of three with 15,000 over NATS, against that one (peak RSS)", clustered, alone, 1, "MB"),
	];
};
