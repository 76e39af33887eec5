// What `exec` and `get` cost. GET_MEGABYTES makes the copy smaller, for a quick look.
import { randomBytes } from "node:crypto";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { type Bench, withFleets } from "./fleet.ts";
import { type Benchmark, type Figure, interleave, ratio, timeMs } from "./measure.ts";
import { peakRssMb } from "./memory.ts";

const MEGABYTES = Number(process.env.GET_MEGABYTES ?? 1000);

async function exec(bench: Bench): Promise<Figure> {
	const machine = bench.machine({ warmSpares: 0 });
	await machine.client.spawn({ label: "idle", cwd: machine.scratch.project });
	const ms = await interleave(41, {
		list: () => timeMs(() => machine.run(["list"])),
		exec: () => timeMs(() => machine.run(["exec", "idle", "--", "true"])),
	});
	return ratio("`pi-fleet exec I -- true`, against `pi-fleet list`", ms.exec, ms.list, 1.3);
}

async function get({ pair }: Bench): Promise<Figure> {
	const [laptop, box] = await pair({ warmSpares: 0 });
	await box.client.spawn({ label: "far", cwd: box.scratch.project });
	const megabyte = randomBytes(1e6);
	for (let written = 0; written < MEGABYTES; written++) appendFileSync(join(box.scratch.project, "large"), megabyte);
	const ms = await timeMs(() => laptop.run(["get", "box:far", "large"]));
	return {
		name: `Supervisors during a \`get\` of ${MEGABYTES} MB through radius`,
		value: Math.max(peakRssMb(laptop.supervisorPid), peakRssMb(box.supervisorPid)),
		unit: "MB",
		atMost: 150,
		basis: `the higher peak RSS of the two, at ${Math.round((1000 * MEGABYTES) / ms)} MB/s`,
	};
}

export const run: Benchmark = async () => [await withFleets(exec), await withFleets(get)];
