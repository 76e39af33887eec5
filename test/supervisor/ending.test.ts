import { expect, test } from "vitest";
import { judgeEnding, RESTART_POLICY } from "../../supervisor/instance/ending.ts";

const NOW = 1_000_000;
const { maxRestarts, windowMs } = RESTART_POLICY;
const crash = { code: 1, detail: "Pi exited with code 1." };
const crashes = (count, agoMs) => ({ crashesMs: Array(count).fill(NOW - agoMs) });

test.each([
	{
		story: "a stop is no crash, however Pi died",
		record: { status: "stopping", reason: "moved" },
		exit: crash,
		verdict: ["end", "moved"],
	},
	{ story: "an agent that retired says why", exit: { reason: "asleep", code: 143 }, verdict: ["end", "asleep"] },
	{
		story: "a sleeper stays asleep across a reboot",
		exit: { reason: "asleep" },
		hostRestarted: true,
		verdict: ["end", "asleep"],
	},
	{ story: "a reboot restarts nothing", hostRestarted: true, verdict: ["end", "host restarted"] },
	{ story: "Pi may quit", exit: { code: 0 }, verdict: ["end", "Pi quit"] },
	{
		story: "a failed start is not tried again, even with code 0",
		exit: { code: 0, failure: { message: "No key." } },
		verdict: ["fail", "failed to start"],
		detail: "No key.",
	},
	{ story: "a first crash restarts", exit: crash, verdict: ["fail", "crashed"], inMs: 200, detail: "code 1" },
	{ story: "a killed agent is a crash", verdict: ["fail", "crashed"], inMs: 200, detail: "instance-agent was killed" },
	{
		story: "the last allowed crash waits longest",
		record: crashes(maxRestarts - 1, 1),
		exit: crash,
		verdict: ["fail", "crashed"],
		inMs: 3_200,
	},
	{
		story: "a crash loop gives up",
		record: crashes(maxRestarts, 1),
		exit: crash,
		verdict: ["fail", "crashed"],
		detail: "the limit. Pi exited",
	},
	{
		story: "old crashes are forgiven",
		record: crashes(maxRestarts, windowMs),
		exit: crash,
		verdict: ["fail", "crashed"],
		inMs: 200,
	},
])("$story", ({ record, exit, hostRestarted = false, verdict, inMs, detail }) => {
	const { trigger, changes } = judgeEnding({ record: { status: "online", ...record }, exit, hostRestarted }, NOW, 0);
	expect([trigger, changes.reason]).toEqual(verdict);
	expect(changes.restartAt && Date.parse(changes.restartAt) - NOW).toBe(inMs);
	if (detail) expect(changes.detail).toContain(detail);
});
