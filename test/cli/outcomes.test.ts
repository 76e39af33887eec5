import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { paste } from "../support/paste.ts";

test("a failure stays in the inbox behind a later success, on any machine, and retry sends it again", async () => {
	const { laptop, box, model } = await startMachines();
	await box.spawn("a");
	await laptop.client.submit("box:a", "hold the first\nwith details");
	const second = await laptop.client.submit("box:a", "second");
	const turn = await model.nextTurn("hold the first");
	await box.killSupervisor();
	turn.fail(400, "out of order");
	await model.nextTurn("second");
	await box.client.outcome({ ...second, instance: "a" });

	expect((await laptop.cli("wait", "box:a")).stdout).toBe("echo: second\n");
	expect((await laptop.cli("list", "--all-machines")).stdout).toContain("1 unread failure");
	expect((await laptop.json("inbox")).failures).toMatchObject([{ instance: "box:a", task: "hold the first" }]);
	const { stdout } = await laptop.cli("inbox");
	expect(stdout).toMatch(/box:a: "hold the first" failed .*out of order/s);

	const retried = paste(laptop, stdout, "retry");
	(await model.nextTurn("hold the first\nwith details")).reply("this time");
	expect(await retried).toMatchObject({ code: 0, stdout: "this time\n" });
	expect(await laptop.json("inbox")).toMatchObject({ failures: [], unread: [] });
	expect(await laptop.json("retry", "box:a")).toMatchObject({ code: "nothing_to_retry" });
});

test("list, inbox and status show the task, the answer, the diffstat and whether it is pulled", async () => {
	const fleet = await startFleet();
	makeRepository(fleet.project, { "a.txt": "a\n" });
	await fleet.spawn("w", { worktree: true });
	await fleet.client.submit("w", "run: seq 2 > a.txt; printf 'one\\ntwo'");
	await fleet.until("w", ({ lastAnswer }) => lastAnswer);
	for (const args of [["list"], ["inbox"], ["status", "w"]]) {
		const { stdout } = await fleet.cli(...args);
		for (const fact of ["run: seq 2", "ran: one\n", "1 file +2 -1, not pulled"]) expect(stdout).toContain(fact);
	}
	await fleet.client.pull("w");
	expect((await fleet.client.status("w")).work).toEqual({ fileCount: 1, insertions: 2, deletions: 1, pulled: true });
	await fleet.client.pull("w", { undo: true });
	expect((await fleet.client.status("w")).work.pulled).toBe(false);
});

test("status and --json check the files, on any machine, and list says only that the work was pulled", async () => {
	const { laptop } = await startMachines();
	const { project, client } = laptop;
	makeRepository(project, { "a.txt": "a\n" });
	await laptop.cli("spawn", "--on", "box", "--label", "w");
	const workAfter = async (...args) => (await laptop.json(...args)).instance.work;
	expect(await workAfter("prompt", "box:w", "run: echo b > b.txt")).toMatchObject({ fileCount: 1, pulled: false });
	await client.pull("box:w");
	expect((await laptop.cli("status", "box:w")).stdout).toContain("1 file +1 -0, pulled and still there");

	rmSync(join(project, "b.txt"));
	const { stdout, stderr } = await laptop.cli("status", "box:w");
	expect(stdout).toContain("was pulled, but is no longer there");
	expect(await workAfter("wait", "box:w")).toMatchObject({ pulled: false, found: false });
	expect((await laptop.cli("list", "--all-machines")).stdout).toContain("1 file +1 -0, was pulled");
	await paste(laptop, stderr, "pull");
	expect((await client.checkWork("box:w")).work).toMatchObject({ pulled: true, found: true });

	const { cwd } = await client.status("box:w");
	laptop.write(join(cwd, "from-a-job.txt"), "c\n");
	expect((await client.checkWork("box:w")).work).toMatchObject({ fileCount: 2, pulled: false });
	await client.pull("box:w", { branch: "theirs" });
	expect((await client.checkWork("box:w")).work).toMatchObject({ pulled: true, found: true });
	execFileSync("git", ["branch", "-D", "theirs"], { cwd: project, env: laptop.env });
	expect((await client.checkWork("box:w")).work).toMatchObject({ pulled: false, found: false });
});

test("wait takes a prompt's id, --peek leaves it unread, and a loop on --any --unread sees each outcome once", async () => {
	const fleet = await startFleet();
	await Promise.all([fleet.spawn("a"), fleet.spawn("b")]);
	const { promptId } = await fleet.json("prompt", "a", "one", "--no-wait");
	await Promise.all([
		fleet.client.prompt("a", "two", { peek: true }),
		fleet.client.prompt("b", "three", { peek: true }),
	]);
	expect((await fleet.cli("wait", promptId)).stdout).toBe("echo: one\n");
	await fleet.cli("wait", "a", "b", "--peek");
	await fleet.cli("logs", "a", "--peek");

	const next = async () => (await fleet.json("wait", "--any", "--unread", "a", "b")).outcome.text;
	expect([await next(), await next()].sort()).toEqual(["echo: three", "echo: two"]);
	const waiting = next();
	await fleet.client.submit("b", "hold");
	(await fleet.model.nextTurn("hold")).reply("new");
	expect(await waiting).toBe("new");

	for (const text of ["four", "five", "hold six"]) await fleet.client.submit("a", text);
	const last = await fleet.model.nextTurn("hold six");
	await fleet.killSupervisor();
	expect([await next(), await next()]).toEqual(["echo: four", "echo: five"]);
	last.reply("six");
	expect(await next()).toBe("six");

	const giveUp = () => fleet.json("wait", "a", "--unread", "--timeout", "1");
	expect((await giveUp()).error).toBe('"a" had no new outcome after 1 s, and is idle.');
	await fleet.client.stop("a");
	expect(await giveUp()).toMatchObject({
		error: '"a" had no new outcome after 1 s, and is stopped.',
		remedy: expect.stringContaining("`pi-fleet resume a`"),
	});
});

test("inside an instance, --all leaves the caller out, and the person's unread marks stay", async () => {
	const fleet = await startFleet();
	await Promise.all([fleet.spawn("boss"), fleet.spawn("other")]);
	const run = `node ${FLEET_BIN}`;
	const { text } = await fleet.client.prompt(
		"boss",
		`run: ${run} prompt --all hi && ${run} wait --all && ${run} logs other >/dev/null && ${run} stop --all`,
	);
	expect(text).toBe("ran: == other ==\necho: hi\n== other ==\necho: hi\nStopped other.");
	expect(await fleet.client.status("other")).toMatchObject({ unread: true });
	await fleet.client.markRead("other");
	expect(await fleet.client.status("other")).toMatchObject({ unread: false });
});

test("answer takes the label of an instance with one open question, and the inbox's commands work when pasted", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("gate");
	expect((await fleet.json("answer", "gate", "--no")).error).toBe('"gate" has no open question.');
	await fleet.client.submit("gate", "/confirm");
	await fleet.until("gate", ({ activity }) => activity === "waiting");
	expect((await fleet.cli("answer", "gate", "--no")).stdout).toBe("Answered: Deploy?\n");
	expect(await fleet.client.inbox()).toEqual([]);

	async function answerWith(command, ending) {
		const asked = fleet.client.prompt("gate", command);
		await fleet.until("gate", ({ activity }) => activity === "waiting");
		await paste(fleet, (await fleet.cli("inbox")).stdout, `answer \\w+ ${ending}`);
		return (await asked).text;
	}
	expect(await answerWith("/confirm", "--yes")).toBe("confirmed: true");
	const options = ["it's $HOME", "-x", "\x1b[31mred\n\\é"];
	for (const [index, start] of ["'it", "-- -x", "\\$'"].entries())
		expect(await answerWith(`/pick ${JSON.stringify(options)}`, start)).toBe(`picked: ${options[index]}`);
});

test("logs shows times, the last messages, and that a budget stopped the run", async () => {
	const fleet = await startFleet();
	await fleet.spawn("a", { budget: 0.004 });
	await fleet.client.prompt("a", "one");
	expect((await fleet.cli("logs", "a", "--tail", "1", "--times")).stdout).toMatch(
		/^\n\d{4}-\d\d-\d\d \d\d:\d\d:\d\d assistant: echo: one\n$/,
	);
	expect((await fleet.json("logs", "a", "-n", "1")).entries).toMatchObject([{ message: { role: "assistant" } }]);
	await fleet.client.prompt("a", "run: true");
	const { stdout } = await fleet.cli("logs", "a");
	expect(stdout).toContain("[aborted: It has spent $0.004 of its $0.004 budget.]");
	expect(stdout).not.toContain("operation was aborted");
});

test("the advice after a stop works when it is pasted", async () => {
	const fleet = await startFleet();
	await fleet.spawn("a");
	const prompting = fleet.cli("prompt", "a", "hold");
	await fleet.model.nextTurn("hold");
	await fleet.client.stop("a");
	const { stderr } = await prompting;
	expect((await fleet.json("prompt", "a", "lost")).remedy).toBe("Start it with `pi-fleet resume a`.");
	expect((await fleet.json("inbox")).failures).toEqual([]);
	for (const name of ["logs", "resume"]) expect((await paste(fleet, stderr, name)).code).toBe(0);
	expect((await fleet.cli("prompt", "a", "carry on")).stdout).toBe("echo: carry on\n");
});

test("prompt --if-ok runs after a success and is dropped after a failure, even with no supervisor", async () => {
	const { laptop, box, model } = await startMachines();
	await box.spawn("a");
	const queue = async (text) => (await laptop.json("prompt", "box:a", text, "--if-ok", "--no-wait")).promptId;
	await laptop.client.submit("box:a", "hold build");
	await queue("hold test");
	const dropped = [await queue("deploy"), await queue("announce")];
	await laptop.client.submit("box:a", "regardless");
	await box.killSupervisor();
	(await model.nextTurn("hold build")).reply("built");
	(await model.nextTurn("hold test")).fail(400, "no");
	await model.nextTurn("regardless");
	await box.client.list();

	const outcome = { kind: "aborted", error: expect.stringContaining("did not succeed") };
	const { failures } = await laptop.until("box:a", (now) => now.failures?.length === 3);
	expect(failures.map(({ task }) => task)).toEqual(["hold test", "deploy", "announce"]);
	const { results } = await laptop.json("wait", ...dropped);
	expect(results).toMatchObject([{ outcome }, { outcome }]);
	expect(model.turns.map(({ prompt }) => prompt)).toEqual(["hold build", "hold test", "regardless"]);
	expect((await paste(laptop, results[0].remedy, "retry")).stdout).toBe("echo: deploy\n");

	await laptop.client.submit("box:a", "hold again");
	(await model.nextTurn("hold again")).fail(400, "no");
	expect((await laptop.cli("prompt", "box:a", "skipped", "--if-ok")).stderr).toContain('"box:a" did not run');
	await laptop.client.wait("box:a");
	expect(await laptop.client.status("box:a")).toMatchObject({ unread: false });
});
