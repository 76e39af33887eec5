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

test("a job keeps its failed landing and its next command through the run that a background result starts", async () => {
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
		return (await fleet.json("report")).jobs.find((job) => job.instance === label);
	}

	expect(await jobOf("planned", "--land")).toMatchObject({
		outcome: "answered",
		landingError: expect.stringContaining("uncommitted edits, in planned"),
	});
	expect(await jobOf("plain")).toMatchObject({ outcome: "answered", next: "pi-fleet land plain" });
});
