// The page in Chromium, at a phone's size. Each time is from the start of a load until the content has been painted.
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import type { ScratchMachine } from "../demo/scratch-machine.ts";
import { launchChromium, PHONE, startWebServer } from "../test/support/chromium.ts";
import { writeLongSession } from "../test/support/long-session.ts";
import { type Bench, withFleets } from "./fleet.ts";
import { type Benchmark, type Figure, interleave, ratio } from "./measure.ts";
import { withSleepers } from "./sleepers.ts";

const ROUNDS = 11;
type Visit = { page: Page; origin: string };

const SENT_BYTES = `[...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
	.reduce((sum, { transferSize }) => sum + transferSize, 0)`;

/** Resolves with the page's own clock, at the frame after `condition` first holds. */
const paintedAt = (condition: string) => `new Promise((resolve) => {
	const look = () => requestAnimationFrame(${condition} ? () => resolve(performance.now()) : look);
	look();
})`;

async function loadMs({ page, origin }: Visit, path: string, condition: string): Promise<number> {
	await page.goto("about:blank");
	await page.goto(`${origin}/#/${path}`, { waitUntil: "commit" });
	return page.evaluate<number>(paintedAt(condition));
}

async function visiting<T>(
	browser: Browser,
	{ scratch }: ScratchMachine,
	use: (visit: Visit) => Promise<T>,
): Promise<T> {
	const { url, origin, stop } = await startWebServer(scratch.env, scratch.project);
	// The worker would hide the page's transfers from the count.
	const page = await browser.newPage({ ...PHONE, serviceWorkers: "block" });
	try {
		await page.goto(url);
		await page.locator(".instance").first().waitFor();
		return await use({ page, origin });
	} finally {
		await page.close();
		await stop();
	}
}

async function lists(browser: Browser, bench: Bench): Promise<Figure[]> {
	const machines = [await withSleepers(bench, 10), await withSleepers(bench, 1_000)] as const;
	const listed = (visit: Visit, count: number) => () =>
		loadMs(visit, "", `document.querySelector(".machine")?.textContent.includes("${count} instances")`);
	return visiting(browser, machines[0], (few) =>
		visiting(browser, machines[1], async (many) => {
			const value = (await few.page.evaluate<number>(SENT_BYTES)) / 1000;
			const ms = await interleave(ROUNDS, { few: listed(few, 10), many: listed(many, 1_000) });
			for (const { client } of machines) client.close();
			return [
				{ name: "The first screen", value, unit: "kB", atMost: 120, basis: "every response of a first visit, gzipped" },
				ratio("Listing 1,000 instances, against 10", ms.many, ms.few, 2),
			];
		}),
	);
}

async function conversations(browser: Browser, bench: Bench): Promise<Figure[]> {
	const machine = bench.machine({ warmSpares: 0 });
	const { home, project: cwd } = machine.scratch;
	async function start(label: string, bytes: number) {
		const session = join(home, `${label}.jsonl`);
		const turns = writeLongSession(session, cwd, bytes);
		const { id } = await machine.client.spawn({ label, cwd, session });
		const last = `[...document.querySelectorAll(".markdown")].at(-1)`;
		const isShown = `${last}?.textContent.startsWith("Answer ${turns}") && ${last}.getBoundingClientRect().top < innerHeight`;
		return (visit: Visit) => () => loadMs(visit, `i/${id}`, isShown);
	}
	const [short, long] = [await start("short", 30_000), await start("long", 30_000_000)];
	const ms = await visiting(browser, machine, (visit) =>
		interleave(ROUNDS, { short: short(visit), long: long(visit) }),
	);
	return [ratio("Opening a 30 MB conversation at its end, against 30 kB", ms.long, ms.short, 2)];
}

export const run: Benchmark = async () => {
	const browser = await launchChromium();
	try {
		return [
			...(await withFleets((bench) => lists(browser, bench))),
			...(await withFleets((bench) => conversations(browser, bench))),
		];
	} finally {
		await browser.close();
	}
};
