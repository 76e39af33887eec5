// What the supervisor and the agent add to a Pi, with no spares.
import { setTimeout as sleep } from "node:timers/promises";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { bareNodeMs, roundTripMs, withFleets } from "./fleet.ts";
import { type Benchmark, interleave, ratio, timeMs } from "./measure.ts";
import { pssMb, rssMb } from "./memory.ts";
import { coldPiMs, withPi } from "./plain-pi.ts";

/** Every instance loads this package. */
const SAME_FLAGS = ["-e", PACKAGE_ROOT];

export const run: Benchmark = () =>
	withFleets(async (bench) => {
		const machine = bench.machine({ warmSpares: 0 });
		const { client } = machine;
		const cwd = machine.scratch.project;
		const start = await interleave(11, {
			pi: () => coldPiMs(machine.scratch, SAME_FLAGS),
			async ours() {
				const elapsedMs = await timeMs(() => client.spawn({ label: "timed", cwd }));
				await client.remove("timed");
				return elapsedMs;
			},
		});

		const { pid = 0, agentPid = 0 } = await client.spawn({ label: "idle", cwd });
		const { memory, trip } = await withPi(machine.scratch, SAME_FLAGS, async (bare) => {
			await sleep(3_000);
			const memory = {
				ours: pssMb(pid) + pssMb(agentPid),
				pi: pssMb(bare.pid),
				supervisor: rssMb(machine.supervisorPid),
			};
			const trip = await interleave(21, {
				pi: () => roundTripMs(bare.getState),
				ours: () => roundTripMs(() => client.rpc("idle", { type: "get_state" })),
			});
			return { memory, trip };
		});
		const list = await interleave(41, {
			node: () => bareNodeMs(machine),
			ours: () => timeMs(() => machine.run(["list"])),
		});

		return [
			ratio("Cold spawn to online, against a cold Pi", start.ours, start.pi, 1.5),
			ratio("`get_state` through the SDK, against direct stdio", trip.ours, trip.pi, 8),
			ratio("`pi-fleet list`, against `node -e 0`", list.ours, list.node, 1.8),
			{ name: "Idle supervisor", value: memory.supervisor, unit: "MB", atMost: 80, basis: "RSS, after 13 spawns" },
			ratio("Agent plus Pi, against Pi alone (PSS)", memory.ours, memory.pi, 1.2, "MB"),
		];
	});
