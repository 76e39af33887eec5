// The command behind `npm run chaos`. docs/testing.md describes its options.
import { InvalidArgumentError, Option, program } from "commander";
import type { PromiseName } from "./checker.ts";
import { MAIN_OPERATIONS } from "./counts.ts";
import { inTestbed } from "./in-testbed.ts";
import { runRounds } from "./rounds.ts";
import { SABOTAGE } from "./sabotage.ts";
import { soak } from "./soak.ts";

const PROMISES = Object.keys(SABOTAGE) as PromiseName[];

function amount(text: string): number {
	if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It takes a number.");
	return Number(text);
}

const options = program
	.name("npm run chaos --")
	.option("--seed <text>", "decides the faults and the requests", crypto.randomUUID().slice(0, 8))
	.option("--faults <count>", "how many faults to inject", amount, 1000)
	.option("--gap <ms>", "the mean time between faults", amount, 200)
	.option("--round <count>", "how many faults one fleet gets before it is checked", amount, 1000)
	.option("--min <count>", `fail with fewer of any of: ${MAIN_OPERATIONS.join(", ")}`, amount, 0)
	.addOption(new Option("--break <promises...>", "break promises on purpose").choices([...PROMISES, "all"]))
	.option("--soak <minutes>", "run the soak instead", amount)
	.parse()
	.opts();

const { seed, faults, gap: gapMs, round, min: minimum, break: named = [], soak: minutes } = options;
const breaks = named.includes("all") ? PROMISES : named;
const problems = await (minutes === undefined
	? runRounds({ seed, faults, gapMs, minimum, breaks }, Math.max(1, round))
	: inTestbed((testbed) => soak(testbed, minutes)));
console.log(problems.length > 0 ? `Problems found: ${problems.length}.` : "Every check held.");
process.exit(problems.length > 0 ? 1 : 0);
