import { expect, onTestFinished, test, vi } from "vitest";
import { CommandMemory } from "../../instance-agent/command-memory.ts";

const UNKNOWN = expect.objectContaining({ code: "outcome_unknown" });

test("every attempt gets the one result, be it pending or a failure", async () => {
	const memory = new CommandMemory();
	const { promise, resolve } = Promise.withResolvers();
	const slow = vi.fn(() => promise);
	const failing = vi.fn(() => JSON.parse("{"));
	const attempts = [0, 60_000].flatMap((ageMs) => [
		memory.run({ commandId: "slow", ageMs }, slow),
		memory.run({ commandId: "failing", ageMs }, failing).catch(({ name }) => name),
	]);
	resolve("done");
	expect(await Promise.all(attempts)).toEqual(["done", "SyntaxError", "done", "SyntaxError"]);
	expect([slow, failing].map(({ mock }) => mock.calls.length)).toEqual([1, 1]);
});

test("a retry runs only if its first attempt provably never arrived", async () => {
	vi.useFakeTimers({ toFake: ["performance"] });
	onTestFinished(() => void vi.useRealTimers());
	const memory = new CommandMemory();
	const run = (commandId, ageMs) => memory.run({ commandId, ageMs }, () => "ran");
	vi.advanceTimersByTime(1_000);
	expect(() => run("sent to an earlier agent", 1_001)).toThrow(UNKNOWN);
	expect(await run("lost on the way", 999)).toBe("ran");

	vi.advanceTimersByTime(1_000);
	for (let n = 0; n < 512; n++) run(`other ${n}`, 0);
	expect(() => run("lost on the way", 1_999)).toThrow(UNKNOWN);
});
