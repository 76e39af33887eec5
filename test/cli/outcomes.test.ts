import { expect, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

/** Runs the first command that `text` quotes and that starts with `name`. */
const paste = (fleet, text, name) => fleet.cli(...text.match(new RegExp(`pi-fleet (${name}[^\`\n]*)`))[1].split(" "));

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

test("answer takes the label of an instance with one open question", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("gate");
	expect((await fleet.json("answer", "gate", "--no")).error).toBe('"gate" has no open question.');
	await fleet.client.submit("gate", "/confirm");
	await fleet.until("gate", ({ activity }) => activity === "waiting");
	expect((await fleet.cli("answer", "gate", "--no")).stdout).toBe("Answered: Deploy?\n");
	expect(await fleet.client.inbox()).toEqual([]);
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
	expect((await laptop.json("wait", ...dropped)).results).toMatchObject([{ outcome }, { outcome }]);
	expect(model.turns.map(({ prompt }) => prompt)).toEqual(["hold build", "hold test", "regardless"]);
});
