// Two supervisors and a radius on loopback.
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { sourceText, writeFiles } from "../test/support/git.ts";
import { firstCloneMs, makeSource } from "./clones.ts";
import { type Bench, roundTripMs, withFleets } from "./fleet.ts";
import { type Benchmark, type Figure, interleave, ratio, timeMs } from "./measure.ts";
import { peakRssMb } from "./memory.ts";
import { coldPiMs } from "./plain-pi.ts";

async function roundTrip({ pair }: Bench): Promise<Figure[]> {
	const [{ client, scratch }, box] = await pair({ warmSpares: 0 });
	await client.spawn({ label: "near", cwd: scratch.project });
	await box.client.spawn({ label: "far", cwd: box.scratch.project });
	const trips = (address: string) => () => roundTripMs(() => client.rpc(address, { type: "get_state" }));
	const ms = await interleave(21, { near: trips("near"), far: trips("box:far") });
	return [ratio("Remote `get_state`, against a local one", ms.far, ms.near, 3)];
}

async function transfers({ pair }: Bench): Promise<Figure[]> {
	const [laptop, box] = await pair();
	const { client, scratch } = laptop;
	const firstClone = (id: string) => () => firstCloneMs(laptop, box, id);
	const small = await makeSource(laptop, 10);
	const plainClone = join(scratch.home, "plain-clone");
	const ms = await interleave(5, {
		ours: firstClone(small.id),
		pi: () => coldPiMs(scratch),
		git() {
			rmSync(plainClone, { recursive: true, force: true });
			return timeMs(() =>
				promisify(execFile)("git", ["clone", "--quiet", "--no-local", small.root, plainClone], { env: scratch.env }),
			);
		},
	});
	await client.clone(small.id, { to: "box" });
	writeFiles(small.root, { "src/part-0/file-3.ts": sourceText("rewritten") });
	const { sentBytes = Number.NaN } = await client.clone(small.id, { to: "box" });

	const large = await interleave(1, { ours: firstClone((await makeSource(laptop, 100)).id) });
	const peak = Math.max(peakRssMb(laptop.supervisorPid), peakRssMb(box.supervisorPid));
	return [
		ratio("First clone (10 MB session, 5,000 files), against `git clone` plus a cold Pi", ms.ours, ms.git + ms.pi, 2),
		{
			name: "Files sent by a second clone",
			value: (100 * sentBytes) / small.bytes,
			unit: "%",
			atMost: 2,
			basis: `${sentBytes} of ${small.bytes} bytes, one file rewritten`,
		},
		ratio("First clone at ten times the size", large.ours, ms.ours, 12),
		{
			name: "Supervisors during that clone",
			value: peak,
			unit: "MB",
			atMost: 200,
			basis: "the higher peak RSS of the two",
		},
	];
}

export const run: Benchmark = async () => [...(await withFleets(roundTrip)), ...(await withFleets(transfers))];
