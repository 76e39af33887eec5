import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { peakRssMb } from "../../bench/memory.ts";
import { FleetClient } from "../../client/index.ts";
import { startFleet } from "../support/fleet.ts";

test("Pi's commands keep Pi's meaning, and the record follows the session", async () => {
	const fleet = await startFleet();
	const { client } = fleet;
	const first = await fleet.spawnExtended("api");
	await client.prompt("api", "one");
	await client.prompt("api", "two");
	const files = [first.sessionFile];
	async function expectNewSession() {
		const { sessionFile, sessionId } = (await client.rpc("api", { type: "get_state" })).data;
		expect(files).not.toContain(sessionFile);
		files.push(sessionFile);
		expect(await client.status("api")).toMatchObject({ sessionFile, sessionId, pid: first.pid });
		expect(fleet.records()).toMatchObject([{ sessionFile, sessionId }]);
	}

	await client.rpc("api", { type: "clone" });
	await expectNewSession();
	const [, second] = (await client.rpc("api", { type: "get_fork_messages" })).data.messages;
	expect((await client.rpc("api", { type: "fork", entryId: second.entryId })).data.text).toBe("two");
	await expectNewSession();
	await client.rpc("api", { type: "new_session" });
	await expectNewSession();
	await client.prompt("api", "/fresh");
	await expectNewSession();
	await client.rpc("api", { type: "switch_session", sessionPath: first.sessionFile });
	await client.rpc("api", { type: "set_session_name", name: "the original" });
	expect(await client.status("api")).toMatchObject({ sessionFile: first.sessionFile, sessionName: "the original" });

	const future = await fleet.cli("rpc", "api", '{"type":"from_the_future","id":7}');
	expect([future.code, JSON.parse(future.stdout)]).toMatchObject([
		1,
		{ id: 7, error: "Unknown command: from_the_future" },
	]);
	expect((await fleet.cli("rpc", "api", "null")).code).toBe(2);

	const swappedAway = client.prompt("api", "hold");
	await fleet.model.nextTurn("hold");
	await client.rpc("api", { type: "new_session" });
	expect((await swappedAway).kind).toBe("aborted");
});

test("clients that use the same command id each get their own reply", async () => {
	const fleet = await startFleet();
	await fleet.spawn("shared");
	const clients = Array.from({ length: 10 }, () => new FleetClient({ env: fleet.env }));
	onTestFinished(() => clients.map((client) => client.close()));
	const replies = await Promise.all(
		clients.map((client, n) => client.rpc("shared", { id: "1", type: "bash", command: `echo ${n}` })),
	);
	expect(replies.map(({ id, data }) => [id, data.output])).toEqual(clients.map((_, n) => ["1", `${n}\n`]));
});

test("a command runs once although the supervisor dies while it runs", async () => {
	const fleet = await startFleet();
	await fleet.spawn("once");
	const events = await fleet.client.events("once");
	const command = "echo x >> count; mkfifo gate; echo waiting; cat gate; cat count";
	const reply = fleet.client.rpc("once", { id: "mine", type: "bash", command });
	for await (const { event } of events) if (event.id === "mine" && event.delta) break;
	await fleet.killSupervisor();
	fleet.write("project/gate", "open\n");
	expect((await reply).data.output).toBe("waiting\nopen\nx\n");
});

test("two instances never both write one session file", async () => {
	const fleet = await startFleet();
	const { client } = fleet;
	const [owner, other] = await Promise.all([fleet.spawn("owner"), fleet.spawnExtended("other")]);
	const alias = join(fleet.home, "alias.jsonl");
	symlinkSync(owner.sessionFile, alias);

	const refused = await client.rpc("other", { type: "switch_session", sessionPath: alias });
	expect(refused).toMatchObject({ success: false, error: expect.stringMatching(/written by the instance "owner"/) });
	expect(await client.prompt("other", `/switch ${owner.sessionFile}`)).toMatchObject({
		kind: "failed",
		error: expect.stringMatching(/"owner"/),
	});
	expect((await client.status("other")).sessionFile).toBe(other.sessionFile);

	await client.stop("owner");
	await client.prompt("other", `/switch ${owner.sessionFile}`);
	await expect(client.resume("owner")).rejects.toMatchObject({ code: "session_in_use" });
	await client.rpc("other", { type: "new_session" });
	expect(await client.resume("owner")).toMatchObject({ status: "online", sessionFile: owner.sessionFile });
});

test("a program written for pi --mode rpc drives an instance through rpc-stream", async () => {
	const fleet = await startFleet();
	await fleet.spawnExtended("driven");
	const program = fleet.start(["rpc-stream", "driven"]);
	const send = (command) => program.child.stdin.write(`${JSON.stringify(command)}\n`);
	const records = () =>
		program.output.stdout
			.trim()
			.split("\n")
			.map((line) => JSON.parse(line));

	send({ id: "p", type: "prompt", message: "hello" });
	await program.printed("agent_settled");
	expect(records().slice(0, 2)).toMatchObject([{ id: "p", type: "response", success: true }, { type: "agent_start" }]);

	// The answer to a dialog overtakes the command that opened it, also across a new supervisor.
	send({ id: "c", type: "prompt", message: "/confirm" });
	await program.printed("To production.");
	await fleet.killSupervisor();
	send({ type: "extension_ui_response", id: records().at(-1).id, confirmed: true });
	await program.printed('"id":"c"');
	send(null);
	send({ id: "last", type: "get_last_assistant_text" });
	program.child.stdin.end();

	expect((await program.done).code).toBe(0);
	expect(records().slice(-4)).toMatchObject([
		{ method: "notify", message: "confirmed: true" },
		{ id: "c", success: true },
		{ command: "parse", success: false },
		{ id: "last", data: { text: "echo: hello" } },
	]);
});

test("a watcher that stops reading during 200 MB of events is cut off, and nothing else notices", async () => {
	const fleet = await startFleet();
	const { agentPid } = await fleet.spawnExtended("loud");
	const stalled = await fleet.client.events("loud");
	const interrupted = fleet.start(["rpc-stream", "loud"]);
	interrupted.printed("flood").then(() => interrupted.child.kill("SIGINT"));

	expect((await fleet.client.prompt("loud", "/flood 200")).kind).toBe("answered");
	await interrupted.done;
	await expect(Array.fromAsync(stalled, () => 0)).rejects.toMatchObject({ code: "watcher_behind" });
	expect((await fleet.client.prompt("loud", "fine?")).text).toBe("echo: fine?");
	// Either would be far above this had it kept the events.
	for (const pid of [agentPid, fleet.supervisorPid()]) expect(peakRssMb(pid)).toBeLessThan(250);
});
