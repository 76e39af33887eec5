// Other tests turn spares off to save time. These have no config.json, and check that each start takes the spare.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning, kill, startFleet } from "../support/fleet.ts";
import { makeRepository, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { delegatingScript } from "../support/pi-parent.ts";

/** Waits for the machine's spare, and expects `start` to resolve with an instance that runs in it. */
async function startInSpare(machine, start) {
	const [agent, pi] = await machine.nextSpare();
	const instance = await start();
	expect(instance).toMatchObject({ status: "online", agentPid: agent.pid, pid: pi.pid });
	return instance;
}

test("on the defaults, a crashed instance is cleaned up and restarts on its session", async () => {
	const fleet = await startFleet({ defaults: true });
	const { client } = fleet;
	const before = await startInSpare(fleet, () => fleet.spawn("api"));
	expect((await client.prompt("api", "run: pwd")).text).toBe(`ran: ${fleet.project}`);
	const { ticket, pid: bash } = await fleet.beginLongBash("api");

	await startInSpare(fleet, async () => {
		await kill(before.pid);
		return fleet.until("api", ({ status, pid }) => status === "online" && pid !== before.pid);
	});

	expect(await client.outcome(ticket)).toMatchObject({ kind: "interrupted" });
	expect([bash, before.agentPid].filter(isRunning)).toEqual([]);
	await client.prompt("api", "carry on");
	const asked = (await fleet.model.nextTurn("carry on")).textsOf("user");
	expect(asked).toEqual(["run: pwd", expect.stringContaining("sleep 600"), "carry on"]);
});

test("on the defaults, a turn survives kill -9 on the supervisor, and the next one clones it mid-turn", async () => {
	const fleet = await startFleet({ defaults: true });
	const { client, model } = fleet;
	const { pid } = await startInSpare(fleet, () => fleet.spawn("api"));
	const outcome = client.prompt("api", "hold");
	const turn = await model.nextTurn();

	await fleet.killSupervisor();

	await startInSpare(fleet, () => client.clone("api", { label: "twin" }));
	turn.reply("survived");
	expect([(await outcome).text, (await client.status("api")).pid]).toEqual(["survived", pid]);
	await client.prompt("twin", "branched");
	expect((await model.nextTurn("branched")).textsOf("user", "assistant")).toEqual(["hold", "branched"]);
});

test("with spares, an instance that slept wakes with its conversation and its options", async () => {
	const fleet = await startFleet({ defaults: true });
	const { client } = fleet;
	const { pid } = await fleet.spawn("dozy", { thinking: "low", args: ["--tools", "read"] });
	await client.prompt("dozy", "before");
	// A short sleepAfterSeconds would end the spare too, so another instance takes its place instead.
	fleet.configure({ maxRunning: 1 });
	await fleet.spawn("other");
	expect([(await client.status("dozy")).reason, isRunning(pid)]).toEqual(["asleep", false]);

	const awake = await startInSpare(fleet, async () => {
		await client.prompt("dozy", "after");
		return client.status("dozy");
	});

	const turn = await fleet.model.nextTurn("after");
	expect([turn.textsOf("user"), turn.toolNames, awake.thinking]).toEqual([["before", "after"], ["read"], "low"]);
});

test("on the defaults, an instance delegates here and on a worker, moves there, and its work comes home", async () => {
	const { laptop, box } = await startMachines(undefined, { defaults: true, script: delegatingScript });
	const { client } = laptop;
	makeRepository(laptop.project, { "app.txt": "committed\n" });
	writeFiles(laptop.project, { "app.txt": "edited\n" });
	await startInSpare(laptop, () => laptop.spawn("api"));
	const tasks = [{}, { isolate: true }, { machine: "box" }].map((place) => ({ ...place, task: "run: cat app.txt" }));
	const { text } = await client.prompt("api", `call subagent ${JSON.stringify({ tasks })}`);
	expect(text.match(/ran: edited/g)).toHaveLength(3);

	const moved = await startInSpare(box, () => client.move("api", "box"));

	expect((await client.prompt("box:api", "run: pwd; echo there >> app.txt")).text).toBe(`ran: ${moved.cwd}`);
	await client.pull("box:api");
	expect(readFileSync(join(laptop.project, "app.txt"), "utf8")).toBe("edited\nthere\n");
});
