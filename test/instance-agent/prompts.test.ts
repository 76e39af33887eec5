import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";

test("text arrives intact: line separators, a 360 KB Japanese prompt, and noise on Pi's stdout", async () => {
	const fleet = await startFleet();
	const { id } = await fleet.spawnExtended("scribe");
	const text = `a\u2028b\u2029c ${"日本語のテキスト".repeat(15_000)}`;
	const { stdout } = await fleet.start(["prompt", "scribe", "-"], { input: text }).done;
	expect(stdout === `echo: ${text}\n`).toBe(true);

	expect((await fleet.client.prompt("scribe", "/noise")).text).toBe("after the noise");
	const log = readFileSync(join(fleet.stateDir, "instances", id, "agent.log"), "utf8");
	expect(log).toContain("stdout: a whole line\nstdout: { half a line\n");
});

test("one 503 is retried into one answer, and lasting errors fail the prompt with their cause", async () => {
	const fleet = await startFleet();
	await fleet.spawn("flaky");
	const retried = fleet.cli("prompt", "flaky", "hold");
	(await fleet.model.nextTurn()).fail(503, "busy");
	(await fleet.model.nextTurn()).reply("got there");
	expect(await retried).toMatchObject({ code: 0, stdout: "got there\n" });

	fleet.model.script = (turn) => turn.fail(500, "the provider is on fire");
	expect(await fleet.cli("prompt", "flaky", "again")).toMatchObject({
		code: 1,
		stdout: "",
		stderr: expect.stringMatching(/failed: .*on fire/),
	});
	expect(await fleet.client.status("flaky")).toMatchObject({
		activity: "idle",
		lastOutcome: "failed",
		lastError: expect.stringMatching(/on fire/),
	});

	fleet.model.script = (turn) => {
		turn.say("half an ans");
		turn.finish("length");
	};
	expect(await fleet.client.prompt("flaky", "more")).toMatchObject({
		kind: "failed",
		text: "half an ans",
		error: expect.stringMatching(/output limit/),
	});
});

test("a silent provider shows in status, and timeout, abort and stop all work", async () => {
	const fleet = await startFleet();
	await fleet.spawn("stalled");
	expect(await fleet.json("prompt", "stalled", "hold 1", "--timeout", "0.5")).toMatchObject({
		ok: false,
		code: "timed_out",
	});
	const first = await fleet.model.nextTurn();
	expect((await fleet.cli("status", "stalled")).stdout).toMatch(/online, working \(waiting for the model/);

	await fleet.cli("abort", "stalled");
	await first.closed;
	expect(await fleet.client.status("stalled")).toMatchObject({ activity: "idle", lastOutcome: "aborted" });

	const waiter = fleet.json("prompt", "stalled", "hold 2");
	await fleet.model.nextTurn("hold 2");
	const queued = await fleet.client.submit("stalled", "never");
	await fleet.client.stop("stalled");
	expect(await waiter).toMatchObject({
		ok: false,
		code: "interrupted",
		outcome: { error: "The instance was stopped." },
	});
	expect(await fleet.client.outcome(queued)).toMatchObject({ kind: "aborted" });
	expect((await fleet.cli("logs", "stalled")).stdout).toMatch(
		/hold 2\n.*\[interrupted: The instance was stopped\.\]\n$/s,
	);
});

test("prompts to a busy instance each get their own outcome, and a steer shares the run's", async () => {
	const fleet = await startFleet();
	const { client, model } = fleet;
	await fleet.spawn("busy");
	const first = await client.submit("busy", "hold");
	const turn = await model.nextTurn();
	const second = await client.submit("busy", "second");
	const third = await client.submit("busy", "third");
	const steer = await client.submit("busy", "change course", { steer: true });
	expect([second.ahead, third.ahead, (await client.status("busy")).queued]).toEqual([1, 2, 2]);
	await client.rpc("busy", { type: "get_state" });
	turn.reply("first answer");

	const outcomes = await Promise.all([first, steer, second, third].map((ticket) => client.outcome(ticket)));
	expect(outcomes.map(({ text }) => text)).toEqual([
		"echo: change course",
		"echo: change course",
		"echo: second",
		"echo: third",
	]);
});

test("abort drops every queue, says what it dropped, and none of it runs later", async () => {
	const fleet = await startFleet();
	const { client, model } = fleet;
	await fleet.spawn("busy");
	const running = await client.submit("busy", "hold");
	await model.nextTurn();
	const queued = await client.submit("busy", "ours");
	await client.rpc("busy", { type: "follow_up", message: "pi's" });

	expect((await fleet.cli("abort", "busy")).stdout).toBe("Aborted busy.\nDropped: pi's\nDropped: ours\n");
	expect(await client.outcome(running)).toMatchObject({ kind: "aborted" });
	expect(await client.outcome(queued)).toMatchObject({ kind: "aborted", error: expect.stringMatching(/dropped/) });
	await client.prompt("busy", "afterwards");
	expect(model.turns.map(({ prompt }) => prompt)).toEqual(["hold", "afterwards"]);

	// An abort right behind its prompt reaches Pi before the run has begun.
	const [early] = await Promise.all([client.prompt("busy", "hold again"), client.abort("busy")]);
	expect(early.kind).toBe("aborted");

	await Promise.all(Array.from({ length: 101 }, () => client.submit("busy", "hold on")));
	await expect(client.submit("busy", "one too many")).rejects.toThrow("limit of 100 prompts");
	expect((await client.abort("busy")).dropped).toHaveLength(100);
});

test("a slash command returns with what it said, what it threw, or the run it started", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("commands");
	expect(await fleet.cli("prompt", "commands", "/quiet")).toEqual({ code: 0, stdout: "", stderr: "" });
	expect(await fleet.client.prompt("commands", "/broken")).toMatchObject({
		kind: "failed",
		error: "the command broke",
	});
	expect(await fleet.client.prompt("commands", "/delegate hello")).toMatchObject({
		kind: "answered",
		text: "echo: hello",
	});
});

test("questions wait, the first fitting answer wins, and abort and a timeout clear them", async () => {
	const fleet = await startFleet();
	const { client } = fleet;
	await fleet.spawnExtended("asker");
	const asked = async () => (await fleet.until("asker", ({ activity }) => activity === "waiting")).questions[0];

	const picking = client.prompt("asker", "/pick");
	const { id } = await asked();
	expect((await fleet.cli("inbox")).stdout).toContain(`pi-fleet answer ${id.slice(0, 8)} blue\n`);
	expect(await fleet.json("answer", id, "green")).toMatchObject({
		code: "bad_answer",
		error: expect.stringMatching(/one of: red, blue/),
	});
	expect(await fleet.json("answer", id, "--yes")).toMatchObject({ code: "bad_answer" });
	const answers = await Promise.allSettled(["blue", "red"].map((value) => client.answer(id, { value })));
	expect(answers.map(({ reason }) => reason?.code)).toEqual([undefined, "unknown_question"]);
	expect((await picking).text).toBe("picked: blue");

	const guarded = client.prompt("asker", "run: echo guarded");
	await asked();
	await client.abort("asker");
	expect([(await guarded).kind, await client.inbox(), fleet.model.turns.length]).toEqual(["aborted", [], 1]);

	expect((await client.prompt("asker", "/hurry")).text).toBe("typed: undefined");
	await fleet.until("asker", ({ activity }) => activity === "idle");

	await client.submit("asker", "run: echo guarded");
	await asked();
	expect(await client.stop("asker")).toMatchObject({ status: "stopped", lastOutcome: "interrupted" });
});

test("a budget stops the run before the next request, holds with no supervisor, and can be raised", async () => {
	const fleet = await startFleet();
	await fleet.spawn("spender", { budget: 0.005 });
	await fleet.client.submit("spender", "hold");
	const queued = await fleet.client.submit("spender", "queued");
	const first = await fleet.model.nextTurn();
	await fleet.killSupervisor();
	fleet.model.script = (turn) => turn.callTool("bash", { command: "true" });
	first.callTool("bash", { command: "true" });
	await fleet.model.nextTurn(() => fleet.model.turns.length >= 3);

	expect(await fleet.client.outcome(queued)).toMatchObject({
		kind: "aborted",
		error: expect.stringMatching(/spent \$0.006 of its \$0.005/),
	});
	expect(fleet.model.turns).toHaveLength(3);
	expect(await fleet.json("wait", "spender")).toMatchObject({ code: "budget_reached" });
	await fleet.client.rpc("spender", { type: "new_session" });
	await fleet.client.stop("spender");
	expect((await fleet.client.resume("spender")).notes).toEqual([expect.stringContaining("has spent $0.006")]);
	await expect(fleet.client.prompt("spender", "more")).rejects.toMatchObject({ code: "budget_reached" });
	expect(await fleet.client.rpc("spender", { type: "prompt", message: "more" })).toMatchObject({ success: false });
	expect(await fleet.client.clone("spender")).toMatchObject({ budget: 0.005, cost: 0 });

	fleet.model.script = (turn) => turn.reply("back");
	await fleet.cli("resume", "spender", "--budget", "1");
	expect((await fleet.client.prompt("spender", "more")).text).toBe("back");
	expect(await fleet.client.status("spender")).toMatchObject({ cost: 0.008, budget: 1 });
});
