import { globSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "playwright-core";
import { rssMb } from "../../bench/memory.ts";
import { FleetClient } from "../../client/index.ts";
import { DESKTOP, launchChromium, startWebServer } from "../support/chromium.ts";
import type { Machine, Testbed } from "./testbed.ts";

const ROUND_MS = 500;
const SESSION_ROUNDS = 50;
/** How far the last quarter's median may be above the second quarter's. The first quarter is the warm-up. */
const ALLOWED_GROWTH = {
	"memory MB": (before: number) => 0.1 * before,
	descriptors: () => 2,
	"disk KB": () => 256,
	"heap MB": (before: number) => 0.1 * before,
	listeners: (before: number) => 0.1 * before,
};

type Measure = keyof typeof ALLOWED_GROWTH;
type Sample = Partial<Record<Measure, number>>;
type Subject = { name: string; take(): Sample | Promise<Sample>; samples: Sample[] };

/**
 * Sessions are the user's data, and are meant to grow. So does the job log, by a line for each prompt, until it is
 * rotated at 4 MiB. `packages` has a link to the whole installed package.
 */
const NOT_COUNTED = ["sessions", "jobs.jsonl", "packages"];

function kilobytesIn(dir: string): number {
	const paths = globSync("**", { cwd: dir, exclude: (path) => NOT_COUNTED.includes(path) }).filter(
		(path) => !NOT_COUNTED.includes(path),
	);
	const sizes = paths.map((path) => statSync(join(dir, path), { throwIfNoEntry: false })?.size ?? 0);
	return sizes.reduce((sum, size) => sum + size, 0) / 1000;
}

function processSubject(name: string, pid = 0, dir: string): Subject {
	const take = () => ({
		"memory MB": rssMb(pid),
		descriptors: readdirSync(`/proc/${pid}/fd`).length,
		"disk KB": kilobytesIn(dir),
	});
	return { name, take, samples: [] };
}

/** The page's garbage is collected before each sample, so the figures are of what it keeps. */
async function pageSubject(page: Page): Promise<Subject> {
	const devTools = await page.context().newCDPSession(page);
	async function take() {
		await devTools.send("HeapProfiler.collectGarbage");
		const { usedSize } = await devTools.send("Runtime.getHeapUsage");
		const { jsEventListeners } = await devTools.send("Memory.getDOMCounters");
		return { "heap MB": usedSize / 1e6, listeners: jsEventListeners };
	}
	return { name: "page", take, samples: [] };
}

function medianByQuarter(values: number[]): number[] {
	return [0, 1, 2, 3].map((quarter) => {
		const part = values.slice((quarter * values.length) / 4, ((quarter + 1) * values.length) / 4);
		return Number(part.toSorted((a, b) => a - b)[part.length >> 1]?.toFixed(1));
	});
}

/** What a command does: connect, watch, prompt across the relay, list, and leave. Now and then something rarer. */
async function round(number: number, laptop: Machine, box: Machine): Promise<void> {
	const client = new FleetClient({ env: laptop.env });
	try {
		await client.events("box:steady");
		const { text, error } = await client.prompt("box:steady", `round ${number}`);
		if (text !== `echo: round ${number}`) throw new Error(`Round ${number} was not answered: ${error}`);
		await client.list({ allMachines: true });
		// A long conversation would make this a test of Pi.
		if (number % SESSION_ROUNDS === 0) await client.rpc("box:steady", { type: "new_session" });
		if (number % 120 === 0) await client.remove((await client.clone("box:steady")).address);
		if (number % 60 === 0) {
			(number % 120 === 0 ? laptop : box).link.cut();
			while ((await client.list({ allMachines: true })).warnings.length > 0) await sleep(ROUND_MS);
		}
	} finally {
		client.close();
	}
}

/** Prints each measure by quarter of the run, and returns those that grew. */
export async function soak(testbed: Testbed, minutes: number): Promise<string[]> {
	await testbed.startRadius();
	const laptop = await testbed.addMachine("laptop", "operator");
	const box = await testbed.addMachine("box", "worker");
	const { id, agentPid } = await box.client.spawn({ label: "steady", cwd: box.project });
	// The agent's replay window grows until it is full.
	for (let filled = 0; filled < 8; filled++) {
		await box.client.prompt("steady", "x".repeat(200_000));
		await box.client.rpc("steady", { type: "new_session" });
	}

	const server = await startWebServer(laptop.env, laptop.project);
	const browser = await launchChromium();
	try {
		const page = await browser.newPage(DESKTOP);
		const pageErrors: string[] = [];
		page.on("pageerror", (error) => pageErrors.push(`The page threw: ${error.message}`));
		await page.goto(server.url);
		await page.getByRole("main").getByRole("link", { name: "steady" }).click();
		const subjects = [
			processSubject("operator's supervisor", testbed.supervisorOf(laptop)?.pid, laptop.stateDir),
			processSubject("worker's supervisor", testbed.supervisorOf(box)?.pid, box.stateDir),
			processSubject("agent", agentPid, join(box.stateDir, "instances", id)),
			processSubject("radius", testbed.radius?.pid, testbed.radiusDir),
			processSubject("web server", server.pid, join(laptop.stateDir, "web")),
			await pageSubject(page),
		];
		let rounds = 0;
		for (const end = performance.now() + minutes * 60_000; performance.now() < end; ) {
			await Promise.all([round(++rounds, laptop, box), sleep(ROUND_MS)]);
			testbed.model.turns.length = 0;
			if (rounds % 10 !== 5) continue;
			// A page that had lost its socket would be flat too.
			await page.getByRole("main").getByText(`echo: round ${rounds}`, { exact: true }).waitFor();
			// The page holds the whole session, so only samples at the same length of it can be compared.
			const due = subjects.filter(({ name }) => name !== "page" || rounds % SESSION_ROUNDS === 5);
			for (const each of due) each.samples.push(await each.take());
		}
		console.log(`${rounds} rounds in ${minutes} minutes. Medians by quarter:`);
		return [...reportGrowth(subjects), ...pageErrors];
	} finally {
		await browser.close();
	}
}

function reportGrowth(subjects: Subject[]): string[] {
	const rows = subjects.flatMap(({ name, samples }) =>
		(Object.keys(samples[0] ?? { "memory MB": 0 }) as Measure[]).map((measure) => {
			const quarters = medianByQuarter(samples.map((taken) => taken[measure] ?? Number.NaN));
			const [, before = Number.NaN, , after = Number.NaN] = quarters;
			return { name, measure, quarters: quarters.join("  "), flat: after - before <= ALLOWED_GROWTH[measure](before) };
		}),
	);
	console.table(rows);
	return rows.filter(({ flat }) => !flat).map(({ name, measure }) => `${name}: ${measure} is not flat`);
}
