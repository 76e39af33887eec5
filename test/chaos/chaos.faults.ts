import { expect, onTestFinished, test } from "vitest";
import { faultRun } from "./fault-run.ts";
import { SABOTAGE } from "./sabotage.ts";
import { Testbed } from "./testbed.ts";

const linuxOnly = { skip: process.platform !== "linux" };

async function run(plan) {
	const testbed = await Testbed.create();
	onTestFinished(() => testbed.close());
	return faultRun(testbed, { seed: "suite", gapMs: 300, faults: 0, breaks: [], ...plan });
}

test("every promise holds through a short run of faults", linuxOnly, async () => {
	const { ledger, violations } = await run({ faults: 24 });

	expect(violations).toEqual([]);
	expect(ledger.faults).toHaveLength(24);
	expect(ledger.prompts.filter(({ outcome }) => outcome?.kind === "answered").length).toBeGreaterThan(3);
});

test("the checker reports each promise that is broken on purpose", linuxOnly, async () => {
	const breaks = Object.keys(SABOTAGE);
	const { violations } = await run({ breaks });

	expect(new Set(violations.map(({ promise }) => promise))).toEqual(new Set(breaks));
});
