import { expect, test } from "vitest";
import { isRunning, startFleet } from "../support/fleet.ts";

const asleep = ({ status, reason }) => status === "stopped" && reason === "asleep";

test("an idle instance sleeps, is listed, read and cloned asleep, and wakes the same for a prompt or an RPC", async () => {
	const fleet = await startFleet();
	const { client } = fleet;
	const { pid } = await fleet.spawn("dozy", { thinking: "low", args: ["--tools", "read"] });
	await client.prompt("dozy", "before");
	const follower = fleet.start(["logs", "dozy", "-f"]);
	fleet.configure({ sleepAfterSeconds: 0.2 });
	await fleet.until("dozy", asleep);
	fleet.configure({ sleepAfterSeconds: 0 });

	expect(isRunning(pid)).toBe(false);
	expect((await fleet.cli("list")).stdout).toMatch(/dozy +\w+ +asleep/);
	expect((await fleet.cli("logs", "dozy")).stdout).toContain("echo: before");
	await client.remove((await client.clone("dozy")).id);
	expect(asleep(await client.status("dozy"))).toBe(true);

	const outcomes = await Promise.all(["after", "again"].map((text) => client.prompt("dozy", text)));
	expect(outcomes.map(({ text }) => text)).toEqual(["echo: after", "echo: again"]);
	const turn = await fleet.model.nextTurn("after");
	expect([turn.textsOf("user"), turn.toolNames]).toEqual([["before", "after"], ["read"]]);
	await follower.printed("echo: again");
	expect(follower.output.stdout.match(/echo: \w+/g)).toEqual(["echo: before", "echo: after", "echo: again"]);

	fleet.configure({ sleepAfterSeconds: 0.2 });
	await fleet.until("dozy", asleep);
	expect((await client.rpc("dozy", { type: "get_state" })).data.thinkingLevel).toBe("low");
});

test("a job left by a bash call finishes before the instance sleeps, and a helper of Pi's own does not keep it awake", async () => {
	const fleet = await startFleet();
	const server = `const { spawn } = require("node:child_process"); module.exports = () => void spawn("sleep", ["600"], { stdio: "ignore" });`;
	await fleet.spawn("tidy", { args: ["-e", fleet.write("server.js", server)] });
	await fleet.client.prompt("tidy", "run: (sleep 3; echo done > finished) >/dev/null 2>&1 &");
	fleet.configure({ sleepAfterSeconds: 0.2 });
	expect((await fleet.cli("status", "tidy")).stdout).toMatch(/kept awake by +a background job \(pid \d+\)\n/);

	await fleet.until("tidy", asleep);
	expect((await fleet.client.prompt("tidy", "run: cat finished")).text).toBe("ran: done");
});

test("at maxRunning the longest idle makes room, and a spawn is refused when none can", async () => {
	const fleet = await startFleet({ config: { maxRunning: 2 } });
	const { client } = fleet;
	await fleet.spawn("older");
	await fleet.spawnExtended("asking");
	await client.prompt("asking", "recently used");
	await fleet.spawn("attached");
	expect((await client.list()).instances.map(({ status }) => status)).toEqual(["stopped", "online", "online"]);

	await client.submit("asking", "/confirm");
	await fleet.until("asking", ({ activity }) => activity === "waiting");
	await client.rpcStream("attached");
	await expect(fleet.spawn("extra")).rejects.toMatchObject({ code: "too_many_running" });
	await expect(client.prompt("older", "wake up")).rejects.toMatchObject({ code: "too_many_running" });
	expect((await client.status("asking")).keptAwakeBy).toContain("1 open question");
	expect((await client.status("attached")).keptAwakeBy).toEqual(["1 attached client"]);
	expect((await client.list()).instances.map(asleep)).toEqual([true, false, false]);
});

test("stop --all stops a sleeping instance too, so that no prompt wakes it", async () => {
	const fleet = await startFleet({ config: { sleepAfterSeconds: 0.2 } });
	await fleet.spawn("a");
	await fleet.until("a", ({ status }) => status === "stopped");
	expect((await fleet.cli("stop", "--all")).stdout).toBe("Stopped a.\n");
	await expect(fleet.client.prompt("a", "hi")).rejects.toMatchObject({ code: "not_running" });
});
