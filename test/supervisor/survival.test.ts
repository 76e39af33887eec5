import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning, kill, startFleet } from "../support/fleet.ts";

test("kill -9 on the supervisor mid-turn costs no turn and no event, and the waiter prints the answer", async () => {
	const fleet = await startFleet();
	const { pid } = await fleet.spawn("scout");
	const events = await fleet.client.events("scout");
	const waiter = fleet.start(["prompt", "scout", "hold: map the repo"]);
	const follower = fleet.start(["logs", "scout", "-f"]);
	const turn = await fleet.model.nextTurn();
	turn.say("one ");
	await follower.printed("one ");

	await fleet.killSupervisor();
	turn.say("two ");
	turn.reply("three");

	expect(await waiter.done).toMatchObject({ code: 0, stdout: "one two three\n" });
	const seen = [];
	for await (const { cursor, event } of events) {
		seen.push({ seq: cursor.seq, delta: event.assistantMessageEvent?.delta });
		if (event.type === "agent_settled") break;
	}
	expect(seen.map(({ delta }) => delta ?? "").join("")).toBe("one two three");
	expect(seen.map(({ seq }) => seq - seen[0].seq)).toEqual([...seen.keys()]);
	expect(fleet.model.turns).toHaveLength(1);
	expect(await fleet.client.status("scout")).toMatchObject({ status: "online", pid, lastOutcome: "answered" });

	await fleet.client.stop("scout");
	expect(await follower.done).toMatchObject({
		code: 0,
		stdout: "\nuser: hold: map the repo\n\nassistant: one two three\n",
	});
});

test("queued prompts run with no supervisor at all, and a question waits for the next one", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("night");
	await fleet.client.submit("night", "hold");
	await fleet.client.submit("night", "run: echo guarded");
	const turn = await fleet.model.nextTurn("hold");
	fleet.client.close();
	expect((await fleet.cli("shutdown")).stdout).toContain("left 1 instance running");

	turn.reply("first done");
	await fleet.model.nextTurn("guarded");
	const waiter = fleet.start(["wait", "night"]);
	await waiter.printed("night asks: Run it?", "stderr");
	await fleet.killSupervisor();

	const { questions } = await fleet.json("inbox");
	expect(questions).toMatchObject([{ method: "confirm", title: "Run it?", message: "echo guarded" }]);
	await fleet.cli("answer", questions[0].id.slice(0, 8), "--yes");
	expect(await waiter.done).toMatchObject({ code: 0, stdout: "ran: guarded\n" });
});

test.each(["pid", "agentPid"])(
	"kill -9 on %s inside a bash call: interrupted, cleaned up, resumed, not rerun",
	async (victim) => {
		const fleet = await startFleet();
		const before = await fleet.spawn("builder");
		const { ticket, pid: bash } = await fleet.beginLongBash("builder");
		const queued = await fleet.client.submit("builder", "hold: next in line");
		await kill(before[victim]);

		expect(await fleet.client.outcome(ticket)).toMatchObject({ kind: "interrupted" });
		expect([bash, before.pid, before.agentPid].filter(isRunning)).toEqual([]);
		const next = await fleet.model.nextTurn("next in line");
		expect(await fleet.client.status("builder")).toMatchObject({
			lastOutcome: "interrupted",
			sessionFile: before.sessionFile,
		});
		expect(next.textsOf("user")).toEqual([expect.stringContaining("sleep 600"), "hold: next in line"]);
		next.reply("carried on");
		expect(await fleet.client.outcome(queued)).toMatchObject({ kind: "answered", text: "carried on" });

		const again = await fleet.client.prompt("builder", "sent twice", { commandId: ticket.commandId });
		expect([again.kind, fleet.model.turns.length]).toEqual(["interrupted", 2]);
	},
);

test("a Pi that keeps crashing is restarted five times, then stays in error with the cause", async () => {
	const fleet = await startFleet();
	let { pid } = await fleet.spawn("doomed");
	for (let restarts = 0; restarts < 5; restarts++) {
		await kill(pid);
		// The count must hold across supervisors, too.
		if (restarts === 2) await fleet.killSupervisor();
		({ pid } = await fleet.until("doomed", (now) => now.status === "online" && now.pid !== pid));
	}
	await kill(pid);

	const instance = await fleet.until("doomed", ({ status }) => status !== "online");
	expect(instance.restartAt).toBeUndefined();
	expect(instance).toMatchObject({
		status: "error",
		reason: "crashed",
		detail: expect.stringMatching(/restarted 5 times.*killed by SIGKILL/),
	});
	await expect(fleet.client.prompt("doomed", "hello")).rejects.toThrow(/SIGKILL/);
	expect(await fleet.client.resume("doomed")).toMatchObject({ status: "online" });
});

test("a Pi that quits by itself is stopped, not restarted", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("leaver");
	await fleet.client.submit("leaver", "/quit-now");
	expect(await fleet.until("leaver", ({ status }) => status !== "online")).toMatchObject({
		status: "stopped",
		reason: "Pi quit",
		detail: undefined,
	});
});

test("after a host restart an instance is stopped for that reason, its turn is interrupted, and a prompt resumes it", async () => {
	const fleet = await startFleet();
	const { id, pid, agentPid } = await fleet.spawn("api");
	await fleet.client.submit("api", "hold: before the power cut");
	const queued = await fleet.client.submit("api", "never ran");
	await fleet.model.nextTurn();
	await fleet.killSupervisor();
	await kill(agentPid, "SIGSTOP");
	await kill(pid);
	await kill(agentPid);
	for (const file of ["instances.json", `instances/${id}/record.json`].map((name) => join(fleet.stateDir, name))) {
		writeFileSync(file, readFileSync(file, "utf8").replace(/"bootId": ".*"/, '"bootId": "an earlier boot"'));
	}

	expect(await fleet.client.status("api")).toMatchObject({
		status: "stopped",
		reason: "host restarted",
		lastOutcome: "interrupted",
	});
	expect(await fleet.client.outcome(queued)).toMatchObject({ kind: "interrupted" });
	expect((await fleet.cli("prompt", "api", "after")).stdout).toBe("echo: after\n");
	expect((await fleet.model.nextTurn("after")).textsOf("user")).toEqual(["hold: before the power cut", "after"]);
});

test("a paused agent is waited for, never replaced, and holds up nothing else", async () => {
	const fleet = await startFleet();
	const [paused] = await Promise.all([fleet.spawn("paused"), fleet.spawn("other")]);
	await kill(paused.agentPid, "SIGSTOP");
	await fleet.killSupervisor();

	expect((await fleet.client.prompt("other", "hello")).text).toBe("echo: hello");
	const outcome = fleet.client.prompt("paused", "there?");
	await kill(paused.agentPid, "SIGCONT");
	expect((await outcome).text).toBe("echo: there?");
	expect((await fleet.client.status("paused")).pid).toBe(paused.pid);
});

test("after a supervisor dies holding the lock, eight commands at once get one supervisor", async () => {
	const fleet = await startFleet();
	await fleet.cli("list");
	await fleet.killSupervisor();
	rmSync(join(fleet.stateDir, "fleet.sock"));

	const results = await Promise.all(Array.from({ length: 8 }, () => fleet.json("list")));
	expect(results).toEqual(Array(8).fill({ ok: true, type: "list_result", instances: [] }));
	await fleet.cli("shutdown");
	expect(
		readFileSync(join(fleet.stateDir, "supervisor.log"), "utf8").match(/supervisor listening/g).length,
	).toBeLessThanOrEqual(2);
});

test("the lock of a supervisor that is only paused is not broken", async () => {
	const fleet = await startFleet();
	const first = fleet.start(["serve"]);
	await first.printed("listening on");
	await kill(first.child.pid, "SIGSTOP");
	const second = await fleet.cli("serve");
	await kill(first.child.pid, "SIGCONT");

	expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining(`(pid ${first.child.pid})`) });
	first.child.kill("SIGINT");
	expect((await first.done).code).toBe(0);
	expect(readdirSync(fleet.stateDir).filter((name) => /\.(sock|lock)/.test(name))).toEqual([]);
});

test("a damaged instances.json is rebuilt and kept, with a warning that names it", async () => {
	const fleet = await startFleet();
	const { pid } = await fleet.spawn("kept");
	const index = join(fleet.stateDir, "instances.json");
	const whole = readFileSync(index, "utf8");
	for (const damaged of [whole.slice(0, whole.length / 2), ""]) {
		await fleet.killSupervisor();
		writeFileSync(index, damaged);

		const { stdout, stderr } = await fleet.cli("list", "--json");
		expect(JSON.parse(stdout).instances).toMatchObject([{ label: "kept", status: "online", pid }]);
		expect(readFileSync(stderr.match(/instances.json was damaged and is kept as (\S+)\./)[1], "utf8")).toBe(damaged);
		expect(fleet.records()).toMatchObject([{ label: "kept" }]);
	}
});

test("while instances.json cannot be written, work goes on with a warning, and it is written when it can be", async () => {
	const fleet = await startFleet();
	await fleet.spawn("kept");
	// A directory in its place fails the write as a full disk does, and for root too.
	const index = join(fleet.stateDir, "instances.json");
	rmSync(index);
	mkdirSync(index);
	await fleet.client.stop("kept");
	expect((await fleet.client.list()).warnings).toEqual([expect.stringContaining(`Could not write ${index}`)]);

	rmSync(index, { recursive: true });
	await fleet.client.resume("kept");
	expect((await fleet.client.list()).warnings).toEqual([]);
	expect(fleet.records()).toMatchObject([{ label: "kept", status: "online" }]);
});
