import { expect, test } from "vitest";
import { waitForExit } from "../../system/process-tree.ts";
import { startFleet } from "../support/fleet.ts";

test("a spawn takes the spare, with the client's own environment; the next spare goes when unused or orphaned", async () => {
	const fleet = await startFleet({ config: { warmSpares: 1 } });
	const spare = (await fleet.nextSpare()).map(({ pid }) => pid);

	const { instance } = JSON.parse((await fleet.start(["spawn", "--json"], { env: { MY_KEY: "mine" } }).done).stdout);
	expect([instance.agentPid, instance.pid].sort()).toEqual(spare.sort());
	expect((await fleet.client.prompt(instance.id, "run: echo $MY_KEY $PWD")).text).toBe(`ran: mine ${fleet.project}`);

	const orphaned = await fleet.nextSpare();
	await fleet.killSupervisor();
	expect(await waitForExit(orphaned, 30_000)).toBe(true);

	const unused = await fleet.nextSpare();
	fleet.configure({ warmSpares: 1, sleepAfterSeconds: 0.2 });
	expect(await waitForExit(unused, 30_000)).toBe(true);
});
