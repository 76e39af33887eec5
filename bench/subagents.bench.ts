// How long delegation makes a parent wait, as multiples of a cold Pi's start. Every sample is a parent's first call.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { type Benchmark, type Figure, interleave, ratio } from "./measure.ts";
import { OTHER_PACKAGE, withOtherPackage } from "./other-package.ts";
import { coldPiMs, EXAMPLE_SUBAGENT, type PiBench, withPi, withPiBench } from "./plain-pi.ts";

const ROUNDS = 5;
const STREAM_MS = 1000;
const STREAM_PIECES = 20;
const ITEM = { agent: "timed", task: "work" };

/** When the model sent or received each thing. */
type Timeline = { callEnd: number; requests: number[]; answers: number[]; result: number };
type Scenario = {
	name: string;
	atMost: number;
	call: object;
	/** The other package takes a script for anything but a single task. */
	workflow?: string;
	taskMs: number;
	waitMs(timeline: Timeline): number;
};

const SCENARIOS: Scenario[] = [
	{
		name: "End of a subagent call to the child's first request",
		atMost: 0.2,
		call: ITEM,
		taskMs: 0,
		waitMs: ({ callEnd, requests }) => Math.min(...requests) - callEnd,
	},
	{
		name: "Gap between chain steps of 1 s",
		atMost: 0.25,
		call: { chain: Array(3).fill(ITEM) },
		workflow: ["a", "b", "c"].map((key) => `await runs.run("${key}", ${JSON.stringify(ITEM)});`).join("\n"),
		taskMs: 1000,
		waitMs: ({ requests, answers }) => (sum(requests.slice(1)) - sum(answers.slice(0, -1))) / (requests.length - 1),
	},
	{
		name: "8 parallel tasks of 2 s, 4 at a time: time beyond 4 s",
		atMost: 2,
		call: { tasks: Array(8).fill(ITEM) },
		workflow: `await runs.all(${JSON.stringify(Array.from({ length: 8 }, (_, at) => ({ key: `t${at}`, ...ITEM })))});`,
		taskMs: 2000,
		waitMs: ({ callEnd, result }) => result - callEnd - 4000,
	},
];

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** The same work as the other package's call: in the foreground, and four tasks at a time. */
function callForOther({ project }: PiBench, { call, workflow }: Scenario): object {
	if (!workflow) return { ...call, async: false };
	writeFileSync(join(project, "workflow.js"), workflow);
	return { workflow: "./workflow.js", async: false, options: { globalConcurrencyLimit: 4 } };
}

async function sample(bench: PiBench, extension: string, scenario: Scenario, call = scenario.call) {
	const { taskMs, waitMs } = scenario;
	const timeline: Timeline = { callEnd: 0, requests: [], answers: [], result: 0 };
	bench.model.script = async (turn) => {
		if (turn.prompt !== "delegate") {
			timeline.requests.push(performance.now());
			await sleep(taskMs);
			turn.reply("done");
			timeline.answers.push(performance.now());
		} else if (turn.toolResult === undefined) {
			const stream = turn.beginToolCall("subagent");
			const json = JSON.stringify(call);
			for (let piece = 0; piece < STREAM_PIECES; piece++) {
				await sleep(STREAM_MS / STREAM_PIECES);
				stream(json.slice((json.length * piece) / STREAM_PIECES, (json.length * (piece + 1)) / STREAM_PIECES));
			}
			turn.finish();
			timeline.callEnd = performance.now();
		} else {
			timeline.result = performance.now();
			turn.reply("finished");
		}
	};
	await withPi(bench, ["-e", extension], (pi) => pi.prompt("delegate"));
	const expected = Object.values(scenario.call).find(Array.isArray)?.length ?? 1;
	if (timeline.answers.length !== expected) throw new Error(`${timeline.answers.length} of ${expected} tasks ran.`);
	return waitMs(timeline);
}

export const run: Benchmark = () => withOtherPackage(measure);

const measure = (otherRoot: string): Promise<Figure[]> =>
	withPiBench(async (bench) => {
		mkdirSync(join(bench.agentDir, "agents"));
		writeFileSync(join(bench.agentDir, "agents/timed.md"), "---\nname: timed\ndescription: Timed\n---\nWork.\n");
		const figures: Figure[] = [];
		for (const scenario of SCENARIOS) {
			const { cold, ours, example, other } = await interleave(ROUNDS, {
				cold: () => coldPiMs(bench),
				ours: () => sample(bench, PACKAGE_ROOT, scenario),
				example: () => sample(bench, EXAMPLE_SUBAGENT, scenario),
				other: () => sample(bench, otherRoot, scenario, callForOther(bench, scenario)),
			});
			const figure = ratio(scenario.name, ours, cold, scenario.atMost);
			const others = `Pi's example takes ${(example / cold).toFixed(2)}x, ${OTHER_PACKAGE} ${(other / cold).toFixed(2)}x`;
			figures.push({ ...figure, basis: `${figure.basis}; ${others}` });
		}
		return figures;
	});
