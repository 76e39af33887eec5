import { execSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
	backgroundScript,
	callText,
	childTurn,
	inBackground,
	resultsIn,
	resultTurn,
	subagentsOf,
	untilRemoved,
} from "../support/background.ts";
import { isRunning, startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines, untilLinked } from "../support/machines.ts";
import { startParent } from "../support/pi-parent.ts";

const script = backgroundScript;

test("a result wakes a sleeping parent and not its clone, and costs the parent and the total once", async () => {
	const fleet = await startFleet({ script });
	const { client, model } = fleet;
	await fleet.spawn("boss", { totalBudget: 1 });
	await client.prompt("boss", inBackground({ task: "hold on" }));
	const child = await childTurn(model, "hold on");
	const clone = await client.clone("boss", { label: "twin" });
	await client.submit("boss", callText("subagent", { agent: "scout", task: "hold foreground" }));
	const foreground = await childTurn(model, "hold foreground");
	await fleet.until("boss", ({ tasks }) => tasks?.[0].status === "running");
	expect((await fleet.cli("list")).stdout).toMatch(/^boss .*\n├ scout .*hold foreground.*\n└ general-\w{4} .*\ntwin /m);
	expect((await fleet.json("wait", "--all", "--label", "general*")).results).toEqual([]);
	await client.abort("boss");
	await foreground.closed;

	fleet.configure({ sleepAfterSeconds: 0.2 });
	const { cost } = await fleet.until("boss", ({ reason, status }) => reason === "asleep" && status === "stopped");
	fleet.configure({});
	child.reply("the answer");
	await resultTurn(model, "the answer");
	await untilRemoved(fleet);
	const { instance: boss } = await client.wait("boss");
	expect(boss.cost).toBeCloseTo(cost + 0.004, 6);
	expect(boss.totals[0].spent).toBeCloseTo(boss.cost, 6);
	expect(resultsIn(boss.sessionFile)).toHaveLength(1);
	await client.prompt("twin", "hello");
	expect(resultsIn(clone.sessionFile)).toEqual([]);
});

test("children that keep spending are stopped at their parent's budget", async () => {
	const fleet = await startFleet({
		script: (turn) => (turn.prompt.includes("<task>") ? turn.callTool("bash", { command: "sleep 0.3" }) : script(turn)),
	});
	await fleet.spawn("boss", { budget: 0.02 });
	await fleet.client.prompt("boss", inBackground({ tasks: [{ task: "a" }, { task: "b" }] }));
	const boss = await fleet.until("boss", ({ backgroundTasks }) => !backgroundTasks);
	// Ten requests fit, and each child may have had one more in flight.
	expect(fleet.model.turns.length).toBeGreaterThanOrEqual(10);
	expect(fleet.model.turns.length).toBeLessThanOrEqual(12);
	expect(boss.cost).toBeCloseTo(0.002 * fleet.model.turns.length, 6);
	expect(resultsIn(boss.sessionFile).join()).toMatch(/aborted.*of its \$0.020? budget/s);
	await expect(fleet.client.prompt("boss", "more")).rejects.toMatchObject({ code: "budget_reached" });
});

test("stopping a parent stops its child and tells it later, and removing it names the child's patch", async () => {
	const fleet = await startFleet({ script: (turn) => turn.toolResult === "(no output)" || script(turn) });
	const { client, model } = fleet;
	makeRepository(fleet.project, { "a.txt": "one\n" });
	await fleet.spawn("boss");
	await client.prompt("boss", inBackground({ task: "hold on" }));
	await childTurn(model, "hold on");
	const [{ pid }] = await subagentsOf(fleet);
	await client.stop("boss");
	expect(isRunning(pid)).toBe(false);
	await client.resume("boss");
	await resultTurn(model, "Its parent was stopped.");

	await client.prompt("boss", inBackground({ isolate: true, task: "run: echo two >> a.txt" }));
	await model.nextTurn(({ toolResult }) => toolResult === "(no output)");
	const { notes } = await client.remove("boss");
	await untilRemoved(fleet);
	expect(readFileSync(notes.at(-1).match(/in (\S+)$/)[1], "utf8")).toContain("+two");
});

test("a child on another machine outlives a lost link, and its result and patch follow its parent's move", async () => {
	const { laptop, box, model } = await startMachines({ box: "worker" }, { script });
	const { client } = laptop;
	makeRepository(laptop.project, { "a.txt": "one\n" });
	await laptop.spawn("boss");
	await client.prompt(
		"boss",
		inBackground({
			tasks: [
				{ task: "hold far", machine: "box" },
				{ task: "hold near", isolate: true },
			],
		}),
	);
	const [far, near] = await Promise.all([childTurn(model, "hold far"), childTurn(model, "hold near")]);
	await box.killSupervisor();
	far.reply("far answer");
	await far.closed;
	await box.client.list();
	await resultTurn(model, "far answer");
	await untilLinked(laptop, "box");

	const moved = await client.move("boss", "box");
	const steer = callText("subagent_control", {
		action: "steer",
		name: (await subagentsOf(laptop)).find(({ machine }) => machine === "laptop").label,
		message: "x",
	});
	expect((await client.prompt("box:boss", steer)).text).toContain("box is a worker, so it cannot drive laptop");
	await client.remove("boss");
	near.callTool("bash", { command: "echo two >> a.txt" });
	const { prompt } = await resultTurn(model, "1 file changed");
	execSync(prompt.match(/git -C .*/)[0]);
	expect(readFileSync(join(moved.cwd, "a.txt"), "utf8")).toBe("one\ntwo\n");
	await untilRemoved(laptop);
	expect(resultsIn(moved.sessionFile)).toEqual([
		expect.stringContaining("far answer"),
		expect.stringContaining("1 file"),
	]);
	expect((await client.status("box:boss")).childCost).toBeCloseTo(0.006, 6);

	const plain = startParent(laptop);
	await plain.delegate({ background: true, task: "hold plain" });
	const held = await childTurn(model, "hold plain");
	await plain.send({ type: "prompt", message: "/fleet move box" });
	const away = (await client.list({ machine: "box" })).instances.at(-1);
	// It comes back to its keeper, and its address in between is gone before the result is due.
	const back = await client.move(away.address, "laptop");
	await client.remove(away.address, { force: true });
	held.reply("plain answer");
	expect((await resultTurn(model, "plain answer")).system).toContain(back.cwd);
	await untilRemoved(laptop);
}, 180_000);

test("a check and a landing wait for the children and for the run that a result starts, also across a crash", async () => {
	const fleet = await startFleet({ script });
	const { client, model, project } = fleet;
	makeRepository(project, { "a.txt": "one\n" });
	execSync("git config user.name Tester && git config user.email tester@example.com", { cwd: project });
	const landed = (file) => execSync(`git show HEAD:${file}`, { cwd: project, encoding: "utf8", stdio: "pipe" });
	const spawn = async (label, ...flags) => {
		const prompt = inBackground({ task: `hold ${label}` });
		const { instance } = await fleet.json("spawn", "--worktree", "--label", label, "--prompt", prompt, ...flags);
		writeFileSync(join(instance.cwd, label), "half\n");
		return childTurn(model, `hold ${label}`);
	};
	model.script = (turn) => {
		const file = turn.toolResult === undefined && turn.prompt.match(/^## Background.*finish (\w+)/s)?.[1];
		return file ? turn.callTool("write", { path: file, content: "whole\n" }) : script(turn);
	};

	const first = await spawn("checked", "--until", "grep whole checked", "--rounds", "1", "--land");
	const { pid } = await fleet.until("checked", ({ doing }) => doing === "waiting for subagents");
	process.kill(pid, "SIGKILL");
	await fleet.until("checked", (now) => now.pid !== pid && now.doing === "waiting for subagents");
	first.reply("finish checked");
	expect(await fleet.cli("wait", "checked")).toMatchObject({ code: 0 });
	expect(landed("checked")).toBe("whole\n");

	const second = await spawn("plain", "--land");
	await fleet.until("plain", ({ activity, lastOutcome }) => activity === "idle" && lastOutcome === "answered");
	expect((await fleet.cli("land", "plain")).stdout).toContain("awaits subagents");
	expect((await fleet.cli("sync", "plain")).stderr).toContain("awaits subagents");
	second.reply("finish plain");
	expect(await fleet.cli("wait", "plain")).toMatchObject({ code: 0 });
	expect(landed("plain")).toBe("whole\n");

	await spawn("stopped", "--land");
	await fleet.until("stopped", ({ activity, lastOutcome }) => activity === "idle" && lastOutcome === "answered");
	await client.stop("stopped");
	const { failures } = await fleet.until("stopped", (now) => now.failures?.some(({ task }) => task === "land"));
	expect(failures.at(-1).error).toContain("half done");
	expect(() => landed("stopped")).toThrow();
}, 180_000);

test("a finished child whose copy someone has edited is kept, and is listed by its task", async () => {
	const fleet = await startFleet({ script });
	const { client, model } = fleet;
	makeRepository(fleet.project, { "a.txt": "one\n" });
	await fleet.spawn("boss");
	const tasks = ["hold edited", "hold untouched"];
	await client.prompt("boss", inBackground({ tasks: tasks.map((task) => ({ task, isolate: true })) }));
	for (const task of tasks) await childTurn(model, task);
	await client.stop("boss");
	const edited = (await subagentsOf(fleet)).find(({ task }) => task === "hold edited");
	writeFileSync(join(edited.cwd, "a.txt"), "mine\n");
	await client.resume("boss");
	const stored = join(fleet.stateDir, "background", edited.id, "task.json");
	await expect.poll(() => readFileSync(stored, "utf8"), { timeout: 30_000 }).toContain("closedAt");
	await expect.poll(() => subagentsOf(fleet), { timeout: 30_000 }).toMatchObject([{ id: edited.id }]);
	expect(readFileSync(join(edited.cwd, "a.txt"), "utf8")).toBe("mine\n");
});
