import { expect, onTestFinished, test } from "vitest";
import { faultRun } from "./fault-run.ts";
import { Ledger } from "./ledger.ts";
import { save } from "./rounds.ts";
import { SABOTAGE } from "./sabotage.ts";
import { stalledPrompts } from "./stalls.ts";
import { Testbed } from "./testbed.ts";

const linuxOnly = { skip: process.platform !== "linux" };

async function run(plan) {
	const testbed = await Testbed.create();
	const ledger = new Ledger(testbed.dir);
	onTestFinished(({ task }) => {
		const keep = task.result?.state === "fail";
		save(ledger, testbed.dir);
		if (keep) console.log("The files are kept in", testbed.dir, ...testbed.machines.map(({ home }) => home));
		return testbed.close({ keep });
	});
	const defaults = { seed: "suite", gapMs: 250, faults: 0, due: {}, breaks: [] };
	return { ledger, violations: await faultRun(testbed, ledger, { ...defaults, ...plan }) };
}

test("every promise holds through a short run of faults", linuxOnly, async () => {
	const { ledger, violations } = await run({ faults: 80 });

	expect(violations).toEqual([]);
	expect(ledger.faults).toHaveLength(80);
	expect(ledger.changes.length).toBeGreaterThan(0);
	expect(ledger.prompts.filter(({ outcome }) => outcome?.kind === "answered").length).toBeGreaterThan(3);
});

test("the checker reports a prompt that hung until a fault ended it, and not one that waited in a queue", () => {
	const prompts = ["consult-1", "say-2"].map((token) => ({ token, job: "j1", sentAt: 0, endedAt: 100_000 }));
	const modelRequests = [
		{ token: "consult-1", at: 1_000 },
		{ token: "say-2", at: 99_000 },
	];

	expect([...stalledPrompts({ prompts, modelRequests })]).toEqual(["consult-1 to j1 ran for 99 s without a request"]);
});

test("the checker reports each promise that is broken on purpose", linuxOnly, async () => {
	const breaks = Object.keys(SABOTAGE);
	const { violations } = await run({ breaks });

	expect(new Set(violations.map(({ promise }) => promise))).toEqual(new Set(breaks));
});
