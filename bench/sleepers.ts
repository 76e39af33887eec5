import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ScratchMachine } from "../demo/scratch-machine.ts";
import type { Bench } from "./fleet.ts";

/** Lets one real instance fall asleep, and stores its record `count` times, each under its own id and label. */
export async function withSleepers(bench: Bench, count: number): Promise<ScratchMachine> {
	const { scratch } = bench.machine();
	const first = new ScratchMachine(scratch, { sleepAfterSeconds: 1 });
	await first.client.spawn({ label: "sleeper", cwd: scratch.project });
	await first.client.prompt("sleeper", "hello");
	for await (const { reason, status } of first.client.track("sleeper"))
		if (status === "stopped" && reason === "asleep") break;
	await first.client.shutdown();

	const index = join(scratch.stateDir, "instances.json");
	const [record] = JSON.parse(readFileSync(index, "utf8"));
	const copies = Array.from({ length: count - 1 }, (_, at) => ({
		...record,
		id: randomUUID(),
		label: `sleeper-${at}`,
	}));
	for (const copy of copies) {
		mkdirSync(join(scratch.stateDir, "instances", copy.id));
		writeFileSync(join(scratch.stateDir, "instances", copy.id, "record.json"), JSON.stringify(copy));
	}
	writeFileSync(index, JSON.stringify([record, ...copies]));
	return new ScratchMachine(scratch, { sleepAfterSeconds: 1 });
}
