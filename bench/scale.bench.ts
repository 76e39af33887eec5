// Many records, and many instances at once.
import { setTimeout as sleep } from "node:timers/promises";
import type { ScratchMachine } from "../demo/scratch-machine.ts";
import { type Bench, roundTripMs, withFleets } from "./fleet.ts";
import { type Benchmark, type Figure, interleave, ratio } from "./measure.ts";
import { peakRssMb } from "./memory.ts";
import { withSleepers } from "./sleepers.ts";

const STREAMS = 50;
const DELTAS = 500;

async function manyRecords(bench: Bench): Promise<Figure[]> {
	const [few, many] = [await withSleepers(bench, 10), await withSleepers(bench, 10_000)];
	for (const machine of [few, many]) machine.configure({ warmSpares: 0 });
	const prompts = (machine: ScratchMachine) => () => roundTripMs(() => machine.client.prompt("sleeper", "hello"), 5);
	const ms = await interleave(15, { few: prompts(few), many: prompts(many) });
	for (const { client } of [few, many]) client.close();
	return [ratio("Prompt round trip with 10,000 records, against 10", ms.many, ms.few, 1.2)];
}

async function streaming({ machine: makeMachine, model }: Bench): Promise<Figure[]> {
	const machine = makeMachine();
	const { client, scratch } = machine;
	const instances = await Promise.all(Array.from({ length: STREAMS }, () => client.spawn({ cwd: scratch.project })));
	const counts = instances.map(async ({ id }) => {
		const events = await client.events(id);
		await client.submit(id, "hold");
		let inOrder = 0;
		for await (const { event } of events) {
			if (event.type === "agent_settled") break;
			if ((event.assistantMessageEvent as { delta?: string } | undefined)?.delta === `${inOrder} `) inOrder++;
		}
		return inOrder;
	});
	const turns = await Promise.all(instances.map(() => model.nextTurn("hold")));
	for (let delta = 0; delta < DELTAS; delta++) {
		for (const turn of turns) turn.say(`${delta} `);
		await sleep(10);
	}
	for (const turn of turns) turn.finish();
	const lost = STREAMS * DELTAS - (await Promise.all(counts)).reduce((sum, count) => sum + count);
	const name = `${STREAMS} instances streaming, each watched`;
	return [
		{
			name: `${name}: events lost`,
			value: lost,
			unit: "",
			atMost: 0,
			basis: `of ${STREAMS * DELTAS} deltas, checked in order`,
		},
		{
			name: `${name}: supervisor`,
			value: peakRssMb(machine.supervisorPid),
			unit: "MB",
			atMost: 150,
			basis: "peak RSS",
		},
	];
}

export const run: Benchmark = async () => [...(await withFleets(manyRecords)), ...(await withFleets(streaming))];
