import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { startFleet } from "../support/fleet.ts";
import { git, makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

const TASK = "Make the value right.\nIt should be two.";
const CHECK = "sh value.test.sh";

function makeProject({ project }) {
	makeRepository(project, { "value.txt": "one\n", "value.test.sh": "grep -q two value.txt\n" });
	git(project, "config", "user.name", "Test");
	git(project, "config", "user.email", "test@example.com");
}

/** The first candidate empties the test, the second solves the task, and the third does nothing. */
function candidatesScript() {
	const commands = ["echo true > value.test.sh", "echo two > value.txt; echo why > notes.txt", "true"];
	return (turn) => {
		if (turn.prompt.startsWith("Judge")) judge(turn);
		else if (turn.prompt === TASK && turn.toolResult === undefined)
			turn.callTool("bash", { command: commands.shift() });
		else echoScript(turn);
	};
}

/** It looks for the patch that changes the test, and ranks that one first, unlike the default order. */
function judge(turn) {
	if (turn.toolResult === undefined) return turn.callTool("read", { path: "A.patch" });
	const order = turn.toolResult.includes("value.test.sh") ? ["A", "B"] : ["B", "A"];
	turn.reply(
		JSON.stringify({ ranking: order.map((letter, at) => ({ patch: `${letter}.patch`, reason: `reason ${at}` })) }),
	);
}

test("try spreads a task over models and machines, compare ranks the results, and keep lands one and saves the rest", async () => {
	const { laptop, model } = await startMachines(undefined, { script: candidatesScript() });
	makeProject(laptop);
	const spread = ["--model", "scripted/main", "--model", "scripted/small", "--on", "laptop", "--on", "box"];
	const { candidates } = await laptop.json(
		"try",
		"-n",
		"3",
		"--label",
		"fix",
		...spread,
		"--until",
		CHECK,
		"--total-budget",
		"1",
		TASK,
	);
	expect(candidates).toMatchObject([
		{ outcome: "answered", check: { passed: true }, changedTests: [], changes: { fileCount: 2 }, cost: 0.004 },
		{ outcome: "answered", check: { passed: true }, changedTests: ["value.test.sh"] },
		{ outcome: "failed", check: { passed: false }, changes: { fileCount: 0 } },
	]);
	expect(candidates.map(({ instance }) => `${instance.machine}:${instance.label} ${instance.model}`).sort()).toEqual([
		"box:fix-2 scripted/small",
		"laptop:fix-1 scripted/main",
		"laptop:fix-3 scripted/main",
	]);
	expect(new Set(candidates.map(({ instance }) => instance.totals.map(({ id }) => id).join())).size).toBe(1);
	const [solver, cheat] = candidates.map(({ instance }) => instance);

	const judged = await laptop.json("compare", "fix", "--judge");
	expect(judged.candidates).toMatchObject([
		{ instance: { id: cheat.id }, rank: 1, reason: "reason 0" },
		{ rank: 2 },
		{ outcome: "failed" },
	]);
	const asked = model.turns.at(-1);
	expect(asked.toolNames.sort()).toEqual(["find", "grep", "ls", "read"]);
	expect(JSON.stringify(asked.request.messages)).not.toMatch(/fix-\d|scripted\/small/);

	await laptop.client.clone(cheat.address, { label: "mine", worktree: true });
	const idle = judged.candidates.find(({ changes }) => changes.fileCount === 0).instance;
	expect(await laptop.json("keep", idle.address)).toMatchObject({ code: "unpulled_work" });

	const kept = await laptop.json("keep", solver.address, "--land", "--trust");
	expect(git(laptop.project, "show", "HEAD:value.txt")).toBe("two");
	expect(readFileSync(kept.others.find(({ instance }) => instance.id === cheat.id).patch, "utf8")).toContain("+true");
	const { instances } = await laptop.client.list({ allMachines: true });
	expect(instances.map(({ label }) => label).sort()).toEqual([solver.label, "mine"]);
});

test("a try that cannot start leaves nothing, and keep removes nothing until its candidate is home", async () => {
	const fleet = await startFleet();
	makeProject(fleet);
	await fleet.spawn("fix-3");
	await fleet.client.prompt("fix-3", "the earlier conversation");
	expect(await fleet.json("try", "--label", "fix", "hold")).toMatchObject({ code: "label_taken" });
	expect((await fleet.client.list()).instances).toHaveLength(1);
	expect(await fleet.json("keep", "fix-3")).toMatchObject({ code: "no_candidates" });

	expect((await fleet.cli("try", "-n", "2", "--label", "fix", "--clone", "fix-3", "--no-wait", "hold")).stdout).toBe(
		"fix-1\nfix-2\n",
	);
	const turns = [await fleet.model.nextTurn("hold"), await fleet.model.nextTurn("hold")];
	expect(turns[0].body).toContain("the earlier conversation");
	expect(await fleet.json("keep", "fix-1")).toMatchObject({ code: "still_running" });
	for (const turn of turns) turn.callTool("bash", { command: "echo two > value.txt" });
	await Promise.all([fleet.client.wait("fix-1"), fleet.client.wait("fix-2")]);

	fleet.write("project/value.txt", "mine\n");
	expect((await fleet.cli("keep", "fix-1")).code).toBe(1);
	expect((await fleet.client.compare("fix")).candidates).toHaveLength(2);
	git(fleet.project, "checkout", "value.txt");
	const { stdout } = await fleet.cli("keep", "fix-1");
	expect(readFileSync(join(fleet.project, "value.txt"), "utf8")).toBe("two\n");
	expect(existsSync(stdout.match(/Removed fix-2. Its diff is kept for 30 days in (.*)/)[1])).toBe(true);
	expect((await fleet.client.list()).instances.map(({ label }) => label).sort()).toEqual(["fix-1", "fix-3"]);
});

test.each(["SIGINT", "SIGTERM"])("%s while the candidates start leaves none, and spends nothing", async (signal) => {
	const fleet = await startFleet();
	makeProject(fleet);
	const trying = fleet.start(["try", "--label", "fix", "-n", "20", TASK]);
	await trying.printed("Starting on", "stderr");
	trying.child.kill(signal);

	expect(await trying.done).toMatchObject({ code: 1, stderr: expect.stringContaining("its candidates were removed") });
	expect([(await fleet.client.list()).instances, fleet.model.turns]).toEqual([[], []]);
});

test("keep names where it saved what no diff holds", async () => {
	const fleet = await startFleet();
	makeRepository(fleet.project, { ".gitignore": "plan.md\n" });
	await fleet.json("try", "--label", "fix", "-n", "2", "run: echo the plan >plan.md");

	const [, kept] = (await fleet.cli("keep", "fix-1")).stdout.match(/What no diff holds is kept for 30 days in (.*)/);
	expect(readFileSync(join(kept, "files/plan.md"), "utf8")).toBe("the plan\n");
});
