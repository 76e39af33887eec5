import { expect, test } from "vitest";
import { FLEET_BIN } from "../../../demo/scratch-home.ts";
import { isPausedAtTotal } from "../../../protocol/instance.ts";
import { kill } from "../../support/fleet.ts";
import { makeRepository } from "../../support/git.ts";
import { startMachines, untilLinked } from "../../support/machines.ts";
import { startWebhook } from "../../support/notifications.ts";
import { steppingScript } from "../../support/totals.ts";

test("a total follows a moved root, counts a removed one, and a cut-off machine spends only what it holds", async () => {
	const { laptop, box, model } = await startMachines(undefined, { script: steppingScript() });
	const { client } = laptop;
	const { heard, hears, notifyCommand } = await startWebhook();
	laptop.configure({ notifyCommand });
	await laptop.spawn("root", { totalBudget: 0.04 });
	await client.prompt("root", "steps 2");
	await client.clone("root", { label: "near" });
	await client.move("root", "box", { cwd: box.project });
	await client.prompt("box:root", "steps 2 there");
	await box.client.clone("root", { label: "far" });
	await client.remove("box:root");
	// The address that the root left behind is no way out of the tree.
	expect((await client.clone("root")).totals).toMatchObject([{ limit: 0.04 }]);
	await laptop.until("near", ({ totals }) => totals[0].spent === 0.008);

	// With the laptop's supervisor frozen, box uses up its part and waits for the rest.
	const frozen = laptop.supervisorPid();
	await kill(frozen, "SIGSTOP");
	const ticket = await box.client.submit("far", "steps 20");
	await kill(frozen);
	const cutOff = await box.until(
		"far",
		({ awaitsAllowance, totals }) => awaitsAllowance && totals[0].heldBy && model.turns.length > 4,
	);
	expect(cutOff.totals).toMatchObject([{ limit: 0.04, heldBy: ["laptop"] }]);
	expect((await box.cli("status", "far")).stdout).toContain("the rest of its total is on laptop");
	expect(model.turns.length).toBeLessThan(20);

	await untilLinked(laptop, "box");
	await laptop.until("box:far", isPausedAtTotal);
	const near = await client.submit("near", "hello");
	await laptop.until("near", isPausedAtTotal);
	expect(model.turns).toHaveLength(20);

	// A limit that is raised on the worker reaches the operator.
	await box.killSupervisor();
	await box.client.resume("far", { totalBudget: 0.1 });
	expect(await client.outcome(near)).toMatchObject({ text: "echo: hello" });
	expect(await box.client.outcome(ticket)).toMatchObject({ text: "took 20" });
	await expect.poll(async () => (await client.status("near")).totals[0].spent).toBe(0.05);
	const isLast = ({ summary }) => summary.startsWith("box:far finished");
	while (!heard.some(isLast)) await hears(heard.length + 1);
	expect(heard.filter(({ event }) => event === "budget")).toHaveLength(1);
});

test("remote and isolated subagents, what they spawn, and handoffs are under the total", async () => {
	const { laptop, box, model } = await startMachines(undefined, { script: steppingScript() });
	const { client } = laptop;
	makeRepository(laptop.project, { "a.txt": "a\n" });
	const root = await laptop.spawn("root", { totalBudget: 0.006 });
	const tasks = [
		{ task: "steps 4 remote", machine: "box" },
		{ task: "steps 4 isolated", isolate: true },
	];
	const ticket = await client.submit("root", `call subagent ${JSON.stringify({ tasks })}`);
	await laptop.until("root", isPausedAtTotal);
	// The other child may have had a request in flight.
	expect([3, 4]).toContain(model.turns.length);
	expect((await laptop.cli("list")).stdout).toMatch(/general .*waiting .*paused with its parent/);
	await client.resume("root", { totalBudget: 1 });
	expect((await client.outcome(ticket)).text.match(/took 4/g)).toHaveLength(2);

	const task = `run: node ${FLEET_BIN} spawn --label grandchild --cwd ${box.project}`;
	await client.prompt("root", `call subagent ${JSON.stringify({ task, machine: "box" })}`);
	expect(await client.prompt("root", "/handoff --to box finish")).toMatchObject({ kind: "answered" });
	const { instances } = await box.client.list();
	const descendant = { parent: root.id, totals: [{ id: root.totals[0].id }] };
	expect(instances).toMatchObject([descendant, descendant]);
	await box.client.wait(instances[1].id);
	const spent = Number((model.turns.length * 0.002).toFixed(9));
	await expect.poll(async () => (await client.status("root")).totals[0].spent).toBe(spent);
});

test("a tree on one worker spends all of its total with the operator away, and shares it with another worker", async () => {
	const roles = { box: "worker", rack: "worker" };
	const { laptop, box, rack, model } = await startMachines(roles, { script: steppingScript() });
	const { client } = laptop;
	await client.spawn({ label: "root", on: "box", cwd: box.project, totalBudget: 0.008 });
	await laptop.killSupervisor();
	const ticket = await box.client.submit("root", "steps 5");
	await box.until("root", isPausedAtTotal);
	expect(model.turns).toHaveLength(4);

	await box.client.resume("root", { totalBudget: 0.02 });
	await box.client.outcome(ticket);
	for (const name of Object.keys(roles)) await untilLinked(laptop, name);
	await client.clone("box:root", { label: "copy", to: "rack", cwd: rack.project });
	await client.submit("rack:copy", "steps 9");
	await rack.until("copy", isPausedAtTotal);
	expect(model.turns).toHaveLength(10);
});
