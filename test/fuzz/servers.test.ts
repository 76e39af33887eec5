import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { FleetClient } from "../../client/index.ts";
import { encodeFrame } from "../../protocol/framing.ts";
import { MAX_MESSAGE_BYTES } from "../../protocol/limits.ts";
import { ACTIONS } from "../../web/server/actions.ts";
import { startFleet } from "../support/fleet.ts";
import { awkwardText, damaged, forAll } from "../support/properties.ts";
import { API_KEY, callRadius, startTestRadius } from "../support/radius.ts";
import { startWeb } from "../support/web.ts";

const anyValue = fc.oneof(awkwardText, fc.jsonValue({ maxDepth: 2 }));
const objectOf = (fields) => fc.record(fields, { requiredKeys: [] });

test("whatever its sockets are sent, a supervisor with little memory answers or hangs up, and carries on", async () => {
	const fleet = await startFleet();
	const starter = new FleetClient({ env: { ...fleet.env, NODE_OPTIONS: "--max-old-space-size=128" } });
	await starter.list().finally(() => starter.close());
	const pid = fleet.supervisorPid();
	const dial = (name = "orchestrator.sock") => connect(join(fleet.stateDir, name));

	// Nothing here can name an instance or start one, so no command reaches a Pi.
	const type = fc.constantFrom("list", "status", "stop", "rpc", "rpc_stream", "__proto__", null);
	const request = objectOf({ type, instanceId: anyValue, command: fc.oneof(anyValue, objectOf({ type: anyValue })) });
	await forAll([damaged(request.map((value) => JSON.stringify(value)))], async (line) => {
		const reply = JSON.parse(await text(dial().end(line)));
		expect(reply).toMatchObject(reply.ok ? { type: "list_result" } : { type: "error", error: expect.any(String) });
	});

	const method = fc.constantFrom("list", "status", "stop", "events", "constructor");
	const kind = fc.constantFrom("request", "request", "cancel", "ack", "item", "hello");
	const message = fc.record({ type: kind, id: fc.nat(2), method, value: objectOf({ instance: anyValue }) });
	const frames = fc.array(message).map((all) => Buffer.concat(all.map(encodeFrame)));
	await forAll([damaged(frames)], async (bytes) => {
		const socket = dial("fleet.sock").on("error", () => {});
		socket.resume().end(Buffer.concat([encodeFrame({ type: "hello", protocols: [1] }), bytes]));
		await new Promise((closed) => socket.once("close", closed));
	});

	const deep = `{"type":"rpc","instanceId":"x","command":{"type":"x","a":${"[".repeat(1e5)}${"]".repeat(1e5)}}}`;
	expect(JSON.parse(await text(dial().end(deep)))).toMatchObject({ ok: false });

	const crowded = `{"type":"list","padding":[${"{},".repeat(2e7)}{}]}`;
	expect(JSON.parse(await text(dial().end(crowded))).error).toContain("limit of 4000000 values");
	await expect(fleet.spawn("wrong", { args: Array(2e6).fill(0) })).rejects.toThrow(/args\.0: [^;]*$/);

	// The line never ends, so the refusal cannot have waited for that.
	const endless = dial().on("error", () => {});
	endless.write(Buffer.alloc(MAX_MESSAGE_BYTES + 1, "x"));
	expect(JSON.parse((await once(endless, "data"))[0]).error).toContain("limit of 64 MiB");
	endless.destroy();
	await expect(fleet.spawn("x".repeat(129))).rejects.toThrow("limit of 128 characters");
	await expect(fleet.client.submit("x", "x".repeat(MAX_MESSAGE_BYTES))).rejects.toThrow("limit of 64 MiB");

	expect((await fleet.client.list()).instances).toEqual([]);
	expect(fleet.supervisorPid()).toBe(pid);
});

test("radius answers any body on any route without a fault of its own, and strangers with 401", async () => {
	const { url } = await startTestRadius();
	const { id } = await callRadius(url, "machines/register", { body: {} });
	const name = fc.constantFrom(id, "__proto__", "%zz", "x".repeat(300));
	const route = fc.oneof(
		fc.constantFrom("machines/register", "pis/register", "fleets/enrol", "machines"),
		fc
			.tuple(fc.constantFrom("machines", "pis"), name, fc.constantFrom("heartbeat", "disconnect"))
			.map((p) => p.join("/")),
	);
	const roster = fc.oneof(anyValue, fc.record({ adminKey: awkwardText, text: fc.json(), signature: awkwardText }));
	const fields = {
		machineId: fc.oneof(name, anyValue),
		cwd: anyValue,
		label: anyValue,
		capabilities: anyValue,
		roster,
	};
	const json = objectOf(fields).map((value) => JSON.stringify(value));
	const token = fc.oneof(
		{ weight: 4, arbitrary: fc.constant(API_KEY) },
		{ weight: 1, arbitrary: fc.stringMatching(/^[\w.]+$/) },
	);
	await forAll([route, fc.oneof(json, damaged(json).map(String)), token], async (route, body, token) => {
		const { status } = await callRadius(url, route, { body, token });
		expect(token === API_KEY ? [200, 400, 404, 413, 429] : [401]).toContain(status);
	});
	const tooLarge = await callRadius(url, "pis/register", { body: "x".repeat(20_000) });
	expect(tooLarge).toMatchObject({ status: 413, error: expect.stringContaining("limit of 16384 bytes") });
});

test("the web server answers any request of a device without a fault of its own, and strangers with 401", async () => {
	const { url, origin } = await startWeb(await startFleet());
	const post = (path, body, headers = {}) => fetch(`${origin}/api/${path}`, { method: "POST", body, headers });
	const login = await post("login", JSON.stringify({ secret: url.split("login=")[1] }));
	const { result: token } = await login.json();

	// With only these fields no action can start an instance, reach a push service or revoke the device.
	const params = fc.oneof(
		anyValue,
		objectOf({ instance: anyValue, before: anyValue, answer: anyValue, name: anyValue }),
	);
	const action = fc.constantFrom(...Object.keys(ACTIONS), "constructor");
	const json = fc.record({ action, params }).map((value) => JSON.stringify(value));
	const wrongToken = damaged(fc.constant(token)).map((text) => String(text).replace(/[^!-~]/g, ""));
	await forAll([fc.oneof(json, damaged(json)), wrongToken], async (body, other) => {
		const send = (bearer) => post(`requests/${crypto.randomUUID()}`, body, { authorization: `Bearer ${bearer}` });
		const { failure } = await (await send(token)).json();
		expect(failure?.code, failure?.message).not.toBe("internal");
		if (other !== token) expect((await (await send(other)).json()).failure.code).toBe("not_logged_in");
	});
});
