import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { backgroundScript, childTurn, inBackground } from "../support/background.ts";
import { startProject } from "../support/confined.ts";
import { kill, startFleet } from "../support/fleet.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

test("report tells each job of every machine, with commands that work, and totals that add up", async () => {
	const script = (turn) => {
		if (turn.prompt === "refused") turn.fail(400, "no such thing");
		else if (turn.prompt === "limited") turn.rateLimit(3600);
		else echoScript(turn);
	};
	const { laptop, box, model } = await startMachines(undefined, { script });
	makeRepository(laptop.project, { "a.txt": "a\n" });
	git(laptop.project, "config", "user.name", "Test");
	git(laptop.project, "config", "user.email", "test@example.com");
	await Promise.all([
		laptop.spawn("near", { fallbackModel: "small" }),
		laptop.spawn("gone"),
		laptop.cli("spawn", "--on", "box", "--label", "far"),
	]);
	await laptop.client.prompt("box:far", "run: echo b >> a.txt", { until: "grep -q b a.txt" });
	await laptop.client.prompt("near", "limited");
	await laptop.client.prompt("near", "refused", { peek: true });
	const killed = await laptop.client.submit("gone", "hold and die");
	(await model.nextTurn("hold and die")).callTool("bash", { command: "sleep 600" });
	await kill((await laptop.until("gone", ({ doing }) => doing === "running bash")).agentPid);
	await laptop.client.outcome(killed);
	await laptop.client.remove("gone", { force: true });
	await laptop.client.submit("near", "hold on");
	await model.nextTurn("hold on");

	const { jobs, totals } = await laptop.json("report", "--since", "1h");
	expect(jobs).toMatchObject([
		{
			instance: "box:far",
			outcome: "answered",
			check: { passed: true },
			changes: { fileCount: 1, insertions: 1 },
			cost: 0.004,
			next: "pi-fleet land box:far",
		},
		{ instance: "near", task: "limited", outcome: "answered", model: "scripted/small" },
		{
			instance: "near",
			outcome: "failed",
			error: expect.stringContaining("no such thing"),
			next: expect.stringMatching(/^pi-fleet retry near \w+$/),
		},
		{ instance: "gone", task: "hold and die", outcome: "interrupted", cost: 0.002 },
		{ instance: "near", task: "hold on", outcome: "running", next: "pi-fleet attach near" },
	]);
	expect(totals).toMatchObject({
		cost: 0.008,
		byModel: [
			{ name: "scripted/main", cost: 0.006 },
			{ name: "scripted/small", cost: 0.002 },
		],
		byMachine: [
			{ name: "box", jobs: 1, cost: 0.004 },
			{ name: "laptop", jobs: 4, cost: 0.004 },
		],
	});
	expect((await laptop.cli("report")).stdout).toMatch(
		/box:far +run: echo b >> a.txt +answered +passed \(1\) +1 file \+1 -0 +\$0.004 +\d+s +pi-fleet land box:far/,
	);
	expect((await laptop.cli(...jobs[0].next.split(" ").slice(1))).code).toBe(0);
	expect((await laptop.json("report", "--since", "2999-01-01")).jobs).toMatchObject([{ outcome: "running" }]);
	expect((await laptop.cli("report", "--since", "last night")).stderr).toContain("such as 90m");

	box.client.close();
	await box.killSupervisor();
	expect((await laptop.json("report")).warnings).toEqual([expect.stringContaining("The jobs of box are missing")]);
});

test("the run that a background result starts has a row, with its cost, the failed landing and the next command", async () => {
	const fleet = await startFleet({ script: backgroundScript });
	const root = startProject(fleet);
	async function jobOf(label, ...flags) {
		const prompt = inBackground({ task: `hold for ${label}` });
		const { instance } = await fleet.json("spawn", "--worktree", "--label", label, "--prompt", prompt, ...flags);
		const child = await childTurn(fleet.model, `hold for ${label}`);
		await fleet.until(label, ({ lastOutcome }) => lastOutcome === "answered");
		writeFiles(root, { [label]: "mine\n" });
		writeFiles(instance.cwd, { [label]: "theirs\n" });
		child.reply("done");
		await fleet.until(label, ({ lastAnswer }) => lastAnswer === "noted");
		await fleet.cli("wait", label);
		return (await fleet.json("report")).jobs.filter((job) => job.instance === label);
	}

	expect(await jobOf("planned", "--land")).toMatchObject([
		{ outcome: "answered", cost: 0.004 },
		{
			task: expect.stringMatching(/^Background subagent .*: done/),
			answer: "noted",
			cost: 0.002,
			landingError: expect.stringContaining("uncommitted edits, in planned"),
		},
	]);
	expect(await jobOf("plain")).toMatchObject([
		{ outcome: "answered" },
		{ outcome: "answered", changes: { fileCount: 1 }, next: "pi-fleet land plain" },
	]);
	expect((await fleet.json("report")).totals.cost).toBeCloseTo(0.002 * fleet.model.turns.length, 9);
});

test("a run from rpc is counted once, whether it ends, is steered into a job, outlasts one or is killed", async () => {
	const fleet = await startFleet({ script: (turn) => turn.prompt.startsWith("hold") || echoScript(turn) });
	await fleet.spawn("api");
	async function runThatHasPaid(message) {
		await fleet.client.rpc("api", { type: "prompt", message });
		(await fleet.model.nextTurn(message)).callTool("bash", { command: "true" });
		return fleet.model.nextTurn(message);
	}
	const rows = async () => (await fleet.json("report")).jobs.map(({ task, outcome, cost }) => [task, outcome, cost]);

	const ending = await runThatHasPaid("hold to the end");
	expect(await rows()).toEqual([["hold to the end", "running", 0.002]]);
	const queued = await fleet.client.submit("api", "queued");
	ending.reply("done");
	await fleet.client.outcome(queued);

	const steered = await runThatHasPaid("hold for a steer");
	const steer = await fleet.client.submit("api", "steer", { steer: true });
	steered.reply("done");
	await fleet.client.outcome(steer);

	const outlasting = await runThatHasPaid("hold past a command");
	await fleet.client.prompt("api", "/fleet", { steer: true });
	outlasting.reply("done");
	await fleet.client.wait("api");

	await runThatHasPaid("hold and die");
	await kill((await fleet.client.status("api")).agentPid);
	await fleet.until("api", ({ lastOutcome }) => lastOutcome === "interrupted");
	await fleet.killSupervisor();

	expect(await rows()).toEqual([
		["hold to the end", "answered", 0.004],
		["queued", "answered", 0.002],
		["steer", "answered", 0.006],
		["/fleet", "answered", 0.002],
		["hold past a command", "answered", 0.002],
		["hold and die", "interrupted", 0.002],
	]);
	expect((await fleet.json("report")).totals.cost).toBe((await fleet.client.status("api")).cost);
});
