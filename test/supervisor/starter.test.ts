import { expect, test } from "vitest";
import { waitForExit } from "../../system/process-tree.ts";
import { startFleet } from "../support/fleet.ts";

/** Polls, because a spare announces itself to nobody. */
async function nextSpare(fleet, known) {
	const fresh = () => fleet.processes().filter(({ pid }) => ![fleet.supervisorPid(), ...known].includes(pid));
	await expect.poll(() => fresh().length, { timeout: 30_000 }).toBe(2);
	return fresh();
}

test("a spawn takes the spare, with the client's own environment; the next spare goes when unused or orphaned", async () => {
	const fleet = await startFleet({ config: { warmSpares: 1 } });
	await fleet.client.list();
	const spare = (await nextSpare(fleet, [])).map(({ pid }) => pid);

	const { instance } = JSON.parse((await fleet.start(["spawn", "--json"], { env: { MY_KEY: "mine" } }).done).stdout);
	expect([instance.agentPid, instance.pid].sort()).toEqual(spare.sort());
	expect((await fleet.client.prompt(instance.id, "run: echo $MY_KEY $PWD")).text).toBe(`ran: mine ${fleet.project}`);

	const orphaned = await nextSpare(fleet, spare);
	await fleet.killSupervisor();
	expect(await waitForExit(orphaned, 30_000)).toBe(true);

	await fleet.client.list();
	const unused = await nextSpare(fleet, spare);
	fleet.configure({ warmSpares: 1, sleepAfterSeconds: 0.2 });
	expect(await waitForExit(unused, 30_000)).toBe(true);
});
