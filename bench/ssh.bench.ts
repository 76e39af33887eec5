// Two supervisors and OpenSSH on loopback.
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { cloneMs, firstCloneMs, makeSource } from "./clones.ts";
import { withFleets } from "./fleet.ts";
import { type Benchmark, interleave, ratio, timeMs } from "./measure.ts";
import { coldPiMs } from "./plain-pi.ts";

const ROUND_TRIP_MS = 100;

export const run: Benchmark = () =>
	withFleets(async ({ pairOverSsh }) => {
		const [laptop, box, link] = await pairOverSsh();
		const { scratch } = laptop;
		const { id, root } = await makeSource(laptop, 10);
		const plainClone = join(scratch.home, "plain-clone");
		const first = await interleave(5, {
			ours: () => firstCloneMs(laptop, box, id),
			pi: () => coldPiMs(scratch),
			git() {
				rmSync(plainClone, { recursive: true, force: true });
				return timeMs(() =>
					promisify(execFile)("git", ["clone", "--quiet", `box:${root}`, plainClone], { env: scratch.env }),
				);
			},
		});

		// A workspace that stays keeps the target's copy of the history.
		await laptop.client.stop((await laptop.client.clone(id, { to: "box" })).address);
		const withRoundTrip = (ms: number) => () => {
			link.addRoundTrip(ms);
			return cloneMs(laptop, id);
		};
		const second = await interleave(5, { near: withRoundTrip(0), far: withRoundTrip(ROUND_TRIP_MS) });
		return [
			ratio("First clone over SSH, against `git clone` over SSH plus a cold Pi", first.ours, first.git + first.pi, 1.2),
			{
				name: "Round trips of a second clone",
				value: (second.far - second.near) / ROUND_TRIP_MS,
				unit: "",
				atMost: 12,
				basis: `${Math.round(second.far)} ms with ${ROUND_TRIP_MS} ms added, and ${Math.round(second.near)} ms without`,
			},
		];
	});
