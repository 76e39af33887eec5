// Usage: chaos [--seed S] [--faults N] [--gap MS] [--break PROMISE|all]... or chaos --soak MINUTES. See docs/testing.md.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { InvalidArgumentError, Option, program } from "commander";
import type { PromiseName } from "./checker.ts";
import { faultRun } from "./fault-run.ts";
import { SABOTAGE } from "./sabotage.ts";
import { soak } from "./soak.ts";
import { Testbed } from "./testbed.ts";

const PROMISES = Object.keys(SABOTAGE) as PromiseName[];

function amount(text: string): number {
	if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It takes a number.");
	return Number(text);
}

const options = program
	.name("npm run chaos --")
	.option("--seed <text>", "decides the faults and the requests", crypto.randomUUID().slice(0, 8))
	.option("--faults <count>", "how many faults to inject", amount, 1000)
	.option("--gap <ms>", "the mean time between faults", amount, 400)
	.addOption(new Option("--break <promises...>", "break promises on purpose").choices([...PROMISES, "all"]))
	.option("--soak <minutes>", "run the soak instead", amount)
	.parse()
	.opts();

function tally(title: string, items: string[]): void {
	const counts = [...Map.groupBy(items.toSorted(), (item) => item)].map(([item, all]) => `${all.length} ${item}`);
	console.log(`${items.length} ${title}: ${counts.join(", ")}`);
}

async function underFaults(testbed: Testbed): Promise<string[]> {
	const { seed, faults, gap: gapMs, break: named = [] } = options;
	console.log(`Seed ${seed}, ${faults} faults.`);
	const breaks = named.includes("all") ? PROMISES : named;
	const { ledger, violations } = await faultRun(testbed, { seed, faults, gapMs, breaks });
	const spelled = (_: string, value: unknown) => (value instanceof Set || value instanceof Map ? [...value] : value);
	writeFileSync(join(testbed.dir, "ledger.json"), JSON.stringify(ledger, spelled, 1));

	const { requests, prompts } = ledger;
	const injected = ledger.faults.map(({ fault }) => fault);
	const asked = requests.map(({ action, code }) => `${action} ${code}`);
	const outcomes = prompts.flatMap(({ outcome }) => outcome?.kind ?? []);
	tally("faults", injected);
	tally("requests", asked);
	tally("outcomes", outcomes);
	return violations.map(({ promise, detail }) => `${promise}: ${detail}`);
}

const testbed = await Testbed.create();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => testbed.close().then(() => process.exit(1)));

const running = options.soak === undefined ? underFaults(testbed) : soak(testbed, options.soak);
const problems = await running.catch((error) => [`The run broke off: ${error.stack}`]);
await testbed.close({ keep: problems.length > 0 });
for (const problem of problems) console.log(`BROKEN ${problem}`);
const kept = [testbed.dir, ...testbed.machines.map(({ home, name }) => `${home} (${name})`)];
console.log(problems.length > 0 ? `The files are kept in ${kept.join(", ")}.` : "Every check held.");
process.exit(problems.length > 0 ? 1 : 0);
