import { describe, expect, test } from "vitest";
import { kindsToComplete, run } from "./run.ts";

const DEFAULT_RUNS = 3;

/** WORK_SAFETY_SEED=N replays one run. With WORK_SAFETY_RUNS, it is the first of that many seeds. */
const { WORK_SAFETY_SEED, WORK_SAFETY_RUNS, WORK_SAFETY_SKIP = "", WORK_SAFETY_VERBOSE } = process.env;
const runCount = Number(WORK_SAFETY_RUNS ?? (WORK_SAFETY_SEED ? 1 : DEFAULT_RUNS));
const seeds = Array.from({ length: runCount }, (_, at) => String(Number(WORK_SAFETY_SEED ?? 1) + at));
/** Commands, edits and checks to leave out, or `kill`, with commas between. */
const skipped = new Set(WORK_SAFETY_SKIP.split(","));

describe.skipIf(process.platform !== "linux")("random work on both sides, with kills", () => {
	const completed = Object.fromEntries(kindsToComplete(skipped).map((kind) => [kind, 0]));

	test.each(seeds)("no work is lost and no output is false with seed %s", async (seed) => {
		const steps = await run(seed, skipped, (kind) => completed[kind]++);
		if (WORK_SAFETY_VERBOSE) process.stdout.write(`${steps.join("\n")}\n`);
	});

	test("every kind of step completed, so the runs did not pass by being refused", () => {
		const counts = Object.entries(completed);
		process.stdout.write(`Completed: ${counts.map(([kind, times]) => `${kind} ${times}`).join(", ")}\n`);
		// Fewer runs may miss a kind by chance.
		if (runCount >= DEFAULT_RUNS) expect(counts.filter(([, times]) => times === 0)).toEqual([]);
	});
});
