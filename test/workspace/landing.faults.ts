import { expect, test } from "vitest";
import { prepareKills } from "./killed-landings.ts";
import { startMachines } from "./machines.ts";

test.each(["land", "sync"])(
	"kill -9 at every step of a %s leaves all of it or none",
	{ timeout: 900_000 },
	async (kind) => {
		const killAt = await prepareKills(startMachines(), kind);
		const states = [];
		while (states.at(-1) !== "not killed") states.push(await killAt(states.length + 1));
		process.stdout.write(`${kind}: killed at ${states.length - 1} steps\n`);
		expect([...new Set(states)]).toEqual(["before", "after", "not killed"]);
	},
);

const STEPS_WITH_SUBMODULE = [
	"writeFileSync .*lib(?:/.git)?/index.lock",
	"renameSync .*/lib/code",
	"rename .*lib(?:/.git)?/index.pi-fleet",
	"update-ref -m pi-fleet",
	"rename .*(?<!lib)/.git/index.pi-fleet",
	"unlink .*(?<!lib)/.git/index.lock",
	"unlink .*lib(?:/.git)?/index.lock",
];

test.each(["land", "sync"])(
	"kill -9 as a %s changes a submodule and the repository around it leaves both changed or neither",
	{ timeout: 900_000 },
	async (kind) => {
		const killAt = await prepareKills(startMachines(), kind, { submodule: true });
		const states = [];
		for (const step of STEPS_WITH_SUBMODULE) states.push(await killAt(step));
		expect(states).toEqual([...Array(5).fill("before"), "after", "after"]);
	},
);
