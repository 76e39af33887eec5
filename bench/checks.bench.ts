// The time that pi-fleet takes between two rounds of a job.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { makeRepository, sourceText } from "../test/support/git.ts";
import { withFleets } from "./fleet.ts";
import { type Benchmark, interleave, ratio } from "./measure.ts";
import { coldPiMs } from "./plain-pi.ts";

const FILES = 1000;

export const run: Benchmark = () =>
	withFleets(async (bench) => {
		const { client, scratch } = bench.machine({ warmSpares: 0 });
		const files = Array.from({ length: FILES }, (_, at) => [`src/${at}.ts`, sourceText(`${at}`)]);
		makeRepository(scratch.project, Object.fromEntries(files));
		await client.spawn({ label: "job", cwd: scratch.project });
		let requestedAtMs = 0;
		bench.model.script = (turn) => {
			requestedAtMs = performance.timeOrigin + performance.now();
			turn.reply("done");
		};
		const ms = await interleave(9, {
			pi: () => coldPiMs(scratch),
			// The first round's check notes the time as its last act, and fails. The second passes.
			async gap() {
				const stamp = join(scratch.home, crypto.randomUUID());
				await client.prompt("job", "work", { until: `test -e ${stamp} || { date +%s%N > ${stamp}; false; }` });
				return requestedAtMs - Number(readFileSync(stamp, "utf8")) / 1e6;
			},
		});
		return [ratio("From a failed check to the next request, against a cold Pi", ms.gap, ms.pi, 0.1)];
	});
