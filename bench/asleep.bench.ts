// What sleeping instances cost.
import { setTimeout as sleep } from "node:timers/promises";
import { processTable } from "../system/process-table.ts";
import { bareNodeMs, withFleets } from "./fleet.ts";
import { type Benchmark, interleave, ratio, timeMs } from "./measure.ts";
import { peakRssMb, rssMb } from "./memory.ts";
import { withSleepers } from "./sleepers.ts";

export const run: Benchmark = () =>
	withFleets(async (bench) => {
		const [few, many] = [await withSleepers(bench, 1_000), await withSleepers(bench, 10_000)];
		for (const [{ client }, count] of [
			[few, 1_000],
			[many, 10_000],
		] as const) {
			const { instances } = await client.list();
			if (instances.length !== count) throw new Error(`${instances.length} of ${count} instances are listed.`);
			client.close();
		}
		await sleep(3_000);
		const others = processTable
			.all("HOME")
			.filter(({ value, pid }) => value === few.scratch.home && pid !== few.supervisorPid);
		const ms = await interleave(21, {
			node: () => bareNodeMs(few),
			few: () => timeMs(() => few.run(["list"])),
			many: () => timeMs(() => many.run(["list"])),
		});
		const memory = (name: string, pid: number, atMost: number) => {
			const basis = `RSS, after 23 lists; the peak was ${Math.round(peakRssMb(pid))} MB`;
			return { name: `${name}: supervisor`, value: rssMb(pid), unit: "MB", atMost, basis } as const;
		};
		return [
			{
				name: "1,000 asleep: processes",
				value: others.length,
				unit: "",
				atMost: 0,
				basis: "beside the supervisor, once the spare is let go",
			},
			memory("1,000 asleep", few.supervisorPid, 100),
			ratio("1,000 asleep: `list`, against `node -e 0`", ms.few, ms.node, 3),
			memory("10,000 asleep", many.supervisorPid, 150),
			ratio("10,000 asleep: `list`, against 1,000", ms.many, ms.few, 10),
		];
	});
