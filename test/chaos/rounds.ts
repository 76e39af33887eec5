// A long fault run is several rounds, each with a new fleet and a check of its own, so that nothing grows with its length.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { countOf, countTable, MAIN_OPERATIONS, shortOf } from "./counts.ts";
import { faultRun, type Plan } from "./fault-run.ts";
import { inTestbed } from "./in-testbed.ts";
import { Ledger } from "./ledger.ts";

const PROGRESS_MS = 60_000;

/** What the rounds so far add up to. */
type Sums = { faults: string[]; errors: string[]; outcomes: string[]; completed: Ledger["completed"] };

const withRound = (sums: Sums, { faults, requests, prompts, completed }: Ledger): Sums => ({
	faults: sums.faults.concat(faults.map(({ fault }) => fault)),
	errors: sums.errors.concat(requests.flatMap(({ action, code }) => (code === "ok" ? [] : `${action} ${code}`))),
	outcomes: sums.outcomes.concat(prompts.flatMap(({ outcome }) => outcome?.kind ?? [])),
	completed: sums.completed.concat(completed),
});

function tally(title: string, items: string[]): void {
	const counts = [...Map.groupBy(items.toSorted(), (item) => item)].map(([item, all]) => `${all.length} ${item}`);
	console.log(`${items.length} ${title}: ${counts.join(", ")}`);
}

function printProgress({ faults, completed }: Sums): void {
	const counts = MAIN_OPERATIONS.map((operation) => `${countOf(operation, completed)} ${operation}`);
	console.log(`${(performance.now() / 60_000).toFixed(1)} min: ${faults.length} faults, ${counts.join(", ")}`);
}

export function save(ledger: Ledger, dir: string): void {
	const spelled = (_: string, value: unknown) => (value instanceof Set || value instanceof Map ? [...value] : value);
	writeFileSync(join(dir, "ledger.json"), JSON.stringify(ledger, spelled, 1));
}

/** Runs every round, also after one that found something, and returns all that they found. */
export async function runRounds(
	plan: Omit<Plan, "due"> & { minimum: number },
	faultsPerRound: number,
): Promise<string[]> {
	const problems: string[] = [];
	let sums: Sums = { faults: [], errors: [], outcomes: [], completed: [] };
	const rounds = Math.max(1, Math.ceil(plan.faults / faultsPerRound));
	for (let round = 1; round <= rounds; round++) {
		const faults = Math.min(faultsPerRound, plan.faults - (round - 1) * faultsPerRound);
		const seed = round === 1 ? plan.seed : `${plan.seed}/${round}`;
		// Each round makes up for what the rounds before it lack, and may use what they have to spare.
		const dueByEnd = (plan.minimum * ((round - 1) * faultsPerRound + faults)) / plan.faults;
		const { completed } = sums;
		const due = Object.fromEntries(
			MAIN_OPERATIONS.map((name) => [name, Math.ceil(dueByEnd) - countOf(name, completed)]),
		);
		console.log(`Round ${round} of ${rounds}: seed ${seed}, ${faults} faults.`);
		const found = await inTestbed(async (testbed) => {
			const ledger = new Ledger(testbed.dir);
			const progress = setInterval(() => {
				printProgress(withRound(sums, ledger));
				for (const { action, about, askedAt } of ledger.open)
					if (Date.now() - askedAt > PROGRESS_MS) console.log(`  Open for over a minute: ${action} ${about}`);
			}, PROGRESS_MS);
			const violations = await faultRun(testbed, ledger, { ...plan, seed, faults, due }).finally(() => {
				clearInterval(progress);
				save(ledger, testbed.dir);
				sums = withRound(sums, ledger);
			});
			return violations.map(({ promise, detail }) => `${promise}: ${detail}`);
		});
		problems.push(...found);
		printProgress(sums);
	}

	tally("faults", sums.faults);
	tally("failed requests", sums.errors);
	tally("outcomes", sums.outcomes);
	console.table(countTable(sums.completed));
	const missed = shortOf(plan.minimum, sums.completed).map(
		(name) => `${name} completed fewer than ${plan.minimum} times`,
	);
	for (const problem of missed) console.log(`TOO FEW ${problem}`);
	return [...problems, ...missed];
}
