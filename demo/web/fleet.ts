import type { FleetClient } from "../../client/index.ts";
import { TASKS } from "./script.ts";

/** Gives the machines `laptop` and `box` one of everything that the page shows. Resolves once each has got that far. */
export async function fillFleet(fleet: FleetClient, cwd: string): Promise<void> {
	async function start(label: string, text: string, { check = false, ...options }: Options = {}) {
		const { address } = await fleet.spawn({ label, cwd, worktree: true, ...options });
		await fleet.submit(address, text, { check });
		return address;
	}
	const settled = (address: string) => fleet.wait(address, { peek: true });

	const discounts = await start("discount-codes", TASKS.discounts, { check: true });
	const release = await start("release", TASKS.release);
	const others = [
		await start("readme", TASKS.docs, { on: "box" }),
		await start("audit", TASKS.audit, { on: "box", budget: 0.05 }),
	];
	const models = ["scripted/main", "scripted/small"];
	const candidates = await fleet.try(TASKS.lookup, { label: "faster-prices", cwd, models, check: true });
	await Promise.all([discounts, ...others, ...candidates.map(({ address }) => address)].map(settled));
	await fleet.submit((await fleet.clone(discounts, { label: "load-test", worktree: true })).address, TASKS.soak);
	for await (const { questions } of fleet.track(release)) if (questions?.length) break;
}

type Options = { check?: boolean; on?: string; budget?: number };
