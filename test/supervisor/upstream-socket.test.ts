import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { splitLines } from "../../protocol/lines.ts";
import { startFleet } from "../support/fleet.ts";

async function upstreamOf(fleet) {
	await fleet.client.list();
	const dial = () => connect(join(fleet.stateDir, "orchestrator.sock"));
	async function send(raw) {
		const socket = dial();
		socket.write(raw);
		return JSON.parse(await text(socket));
	}
	return { dial, send, ask: (request) => send(`${JSON.stringify(request)}\n`) };
}

test("the six requests of the retired orchestrator work", async () => {
	const fleet = await startFleet();
	const { dial, ask } = await upstreamOf(fleet);
	const { instance } = await ask({ type: "spawn", cwd: fleet.project, label: "old", provider: "ignored" });
	const instanceId = instance.id;
	expect(Object.keys(instance)).toEqual(["id", "status", "cwd", "label", "sessionId", "sessionFile"]);
	expect(await ask({ type: "list" })).toEqual({ type: "list_result", ok: true, instances: [instance] });
	expect(await ask({ type: "status", instanceId })).toEqual({ type: "status_result", ok: true, instance });
	expect(await ask({ type: "rpc", instanceId, command: { type: "nope" } })).toMatchObject({
		type: "rpc_result",
		ok: true,
		response: { id: expect.stringMatching(/^orchestrator_/), success: false },
	});

	const stream = dial();
	stream.write(
		`${JSON.stringify({ type: "rpc_stream", instanceId })}\nnull\n{"id":"1","type":"prompt","message":"hi"}\n`,
	);
	const types = [];
	for await (const { bytes } of splitLines(stream))
		if (types.push(JSON.parse(bytes).type) && types.at(-1) === "agent_settled") break;
	expect(types.slice(0, 4)).toEqual(["rpc_ready", "error", "response", "agent_start"]);

	expect(await ask({ type: "stop", instanceId })).toEqual({ type: "stop_result", ok: true, instanceId });
	for (const type of ["rpc", "rpc_stream"]) {
		const refused = await ask({ type, instanceId, command: { type: "get_state" } });
		expect(refused).toEqual({ type: "error", ok: false, error: `Unknown instance: ${instanceId}` });
	}
});

test("anything sent to either socket gets an error or its reply, and the supervisor carries on", async () => {
	const fleet = await startFleet();
	const { dial, send } = await upstreamOf(fleet);
	const supervisor = fleet.supervisorPid();
	for (const line of ["null", "{", '{"type":"dance"}', '{"type":"status"}', '{"type":"status","instanceId":""}']) {
		expect(await send(`${line}\n`)).toEqual({ type: "error", ok: false, error: expect.any(String) });
	}
	expect(await send('\n \r\n {"type":"list"} \r\n')).toMatchObject({ ok: true });
	expect(JSON.parse(await text(dial().end('{"type":"list"}')))).toMatchObject({ ok: true });
	expect(JSON.parse(await text(dial().end()))).toMatchObject({ ok: false });

	for (const bytes of ["GET / HTTP/1.1\r\n\r\n", "\0\0\0\x01\xc1", "\0\0\0\x01\xc0"]) {
		const socket = connect(join(fleet.stateDir, "fleet.sock"));
		socket.write(bytes, "latin1");
		await text(socket);
	}
	await fleet.client.list();
	expect(fleet.supervisorPid()).toBe(supervisor);
});

test("an instances.json of the retired orchestrator opens, and its conversations carry on", async () => {
	const fleet = await startFleet();
	const createdAt = "2026-07-01T00:00:00.000Z";
	const said = {
		type: "message",
		id: "a",
		parentId: null,
		message: { role: "user", content: "in July", timestamp: 1 },
	};
	const header = { type: "session", version: 3, id: "s", timestamp: createdAt, cwd: fleet.project };
	const sessionFile = fleet.write("july.jsonl", `${JSON.stringify(header)}\n${JSON.stringify(said)}\n`);
	const old = [
		{
			id: "11111111",
			status: "online",
			cwd: fleet.project,
			createdAt,
			label: "twin",
			sessionId: "s",
			sessionFile,
			radiusPiId: "r",
		},
		{ id: "22222222", status: "error", cwd: fleet.project, createdAt, label: "twin" },
		{ id: "33333333", status: "starting", cwd: fleet.project, createdAt },
	];
	fleet.write(join(fleet.stateDir, "instances.json"), JSON.stringify(old, undefined, 2));

	await fleet.client.list();
	expect(fleet.records()).toMatchObject([
		{ ...old[0], status: "stopped", formatVersion: 1 },
		{ ...old[1], label: "twin-2" },
		{ ...old[2], status: "stopped", label: expect.stringMatching(/\w+-\w+/) },
	]);
	await fleet.client.prompt("twin", "in December");
	expect((await fleet.model.nextTurn()).textsOf("user")).toEqual(["in July", "in December"]);
	expect(await fleet.client.resume("2222")).toMatchObject({ status: "online", sessionFile: expect.any(String) });
});
