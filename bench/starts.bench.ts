// Starts with a spare ready, through the SDK.
import { setTimeout as sleep } from "node:timers/promises";
import { withFleets } from "./fleet.ts";
import { type Benchmark, interleave, ratio, timeMs } from "./measure.ts";
import { coldPiMs } from "./plain-pi.ts";

/** Long enough for the next spare to be made and to finish loading. */
const REST_MS = 2_500;

export const run: Benchmark = () =>
	withFleets(async (bench) => {
		const machine = bench.machine();
		const { client } = machine;
		const cwd = machine.scratch.project;
		await client.spawn({ label: "kept", cwd });
		await client.prompt("kept", "a small session");

		const rested = async (work: () => Promise<unknown>) => sleep(REST_MS).then(() => timeMs(work));
		const timeNew = (make: () => Promise<unknown>) => async () => {
			const elapsedMs = await rested(make);
			await client.remove("timed");
			return elapsedMs;
		};
		const ms = await interleave(9, {
			pi: () => sleep(REST_MS).then(() => coldPiMs(machine.scratch)),
			spawn: timeNew(() => client.spawn({ label: "timed", cwd })),
			clone: timeNew(() => client.clone("kept", { label: "timed" })),
			async wake() {
				// Put "kept" to sleep by lowering `maxRunning`. A short `sleepAfterSeconds` would also end the spare.
				machine.configure({ maxRunning: 1 });
				await client.remove((await client.spawn({ cwd })).id);
				machine.configure({});
				return rested(() => client.rpc("kept", { type: "get_state" }));
			},
		});
		return [
			ratio("Spawn with a spare ready, against a cold Pi", ms.spawn, ms.pi, 0.25),
			ratio("Local clone with a spare ready, against a cold Pi", ms.clone, ms.pi, 0.25),
			ratio("Wake with a spare ready, against a cold Pi", ms.wake, ms.pi, 0.25),
		];
	});
