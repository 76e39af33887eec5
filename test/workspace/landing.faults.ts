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
