import { once } from "node:events";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { createIdentity } from "../../mesh/channel/create-identity.ts";
import { greet } from "../../mesh/channel/greeting.ts";
import { acceptAnyKey, connectPinned } from "../../mesh/channel/pinned-tls.ts";
import { decodeToken, ticketOf } from "../../mesh/pairing/invite-token.ts";
import { Membership } from "../../mesh/pairing/membership.ts";
import { Caller } from "../../protocol/peer/caller.ts";
import { serve } from "../../protocol/peer/serve.ts";
import { LINK_TIMING, RelayLink } from "../../radius/relay/link.ts";
import { callRadius, closed, echo, pairMeshes, startMachine, startTestRadius } from "../support/radius.ts";
import { startMeddlingRelay, startTcpProxy } from "../support/radius-proxies.ts";

const failsWith = (work, code) => expect(work).rejects.toMatchObject({ code });

/** Replaces a machine's Mesh with a bare link, which skips the checks that a caller makes on itself. */
async function bareLink(machine, url, onStream = undefined) {
	machine.mesh.close();
	const membership = Membership.load(join(machine.stateDir, "fleet.json"));
	const options = { env: {}, timing: LINK_TIMING, introduce: (nonce) => membership.login(nonce), onStream };
	const link = await RelayLink.open(url, options, new AbortController().signal);
	onTestFinished(() => link.close());
	return { link, ...membership.stored };
}

async function fleetBehindMeddler(roles = undefined) {
	const radius = await startTestRadius();
	const relay = await startMeddlingRelay(radius.url);
	const fleet = await pairMeshes(radius.url, roles);
	await fleet.box.restart([relay.url]);
	return { radius, relay, ...fleet };
}

test("a worker, an unknown key and a caller with no key never reach accept", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const to = laptop.mesh.self.id;
	await failsWith(box.mesh.dial("laptop"), "not_operator");
	const { link, identity, roster } = await bareLink(box, radius.url);
	const drive = async (as, offered) =>
		greet(await connectPinned(link.dial(to), as, to), { type: "drive", roster: offered });

	await failsWith(drive(identity, roster), "not_operator");
	const promoted = roster.text.replace("worker", "operator").replace('"version":2', '"version":3');
	await failsWith(drive(identity, { ...roster, text: promoted }), "peer_not_trusted");
	// Its handshake succeeds, so only the missing welcome tells it that it was refused.
	await failsWith(drive(await createIdentity(), roster), "peer_not_trusted");

	const keyless = connect({ socket: link.dial(to), rejectUnauthorized: false }).on("error", () => {});
	await expect(greet(keyless, { type: "drive", roster })).rejects.toThrow("closed");
	const outdated = connect({ ...identity, socket: link.dial(to), rejectUnauthorized: false, maxVersion: "TLSv1.2" });
	await expect(
		greet(
			outdated.on("error", () => {}),
			{ type: "drive", roster },
		),
	).rejects.toThrow("closed");
	expect(laptop.peers).toEqual([]);
});

test("a dial that reaches the wrong key sends it nothing", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const impostor = await createIdentity();
	const heard = Promise.withResolvers();
	await bareLink(box, radius.url, async (raw) => {
		const chunks = [];
		raw.once("close", () => heard.resolve(chunks));
		const accepted = await acceptAnyKey(raw, impostor).catch(() => undefined);
		accepted?.socket.on("data", (chunk) => chunks.push(chunk));
	});
	await failsWith(laptop.mesh.dial("box"), "peer_not_trusted");
	expect(await heard.promise).toEqual([]);
});

test("the ticket that radius sees does not get anyone in", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const { inviter, secret } = decodeToken((await laptop.mesh.invite("operator")).token);
	const { link } = await bareLink(box, radius.url);
	const socket = await connectPinned(link.dial(inviter), await createIdentity(), inviter);
	await failsWith(greet(socket, { type: "join", name: "relay", secret: ticketOf(secret) }), "bad_invite");
});

test("callers that say nothing time out, cannot crowd others out, and the next attempt works", async () => {
	const radius = await startTestRadius();
	const roles = { box: "worker", idle: "operator" };
	const { laptop, box, idle } = await pairMeshes(radius.url, roles, { timing: { handshakeMs: 1_500 } });
	const to = box.mesh.self.id;
	const { link, identity } = await bareLink(idle, radius.url, () => {});
	const afterHandshake = await connectPinned(link.dial(to), identity, to);
	const silent = Array.from({ length: 70 }, () => link.dial(to));
	const lasting = await laptop.mesh.dial("box");

	await expect(laptop.mesh.dial("idle")).rejects.toMatchObject({ message: "Cannot reach idle: no answer in 1.5 s." });
	await Promise.all([afterHandshake, ...silent].map(closed));
	expect(await echo(lasting, "no deadline once open")).toBe("no deadline once open");
	await idle.restart();
	expect(await echo(await idle.mesh.dial("box"), "next")).toBe("next");
});

test("a relay that records sees no text, and playing its recording back opens nothing", async () => {
	const { relay, laptop, box } = await fleetBehindMeddler();
	const stream = await laptop.mesh.dial("box");
	await echo(stream, "the secret prompt");
	const recording = relay.frames.filter(({ type }) => type === "incoming" || type === "data");
	const bytes = Buffer.concat(recording.flatMap(({ chunk }) => chunk ?? []));
	expect(bytes.length).toBeGreaterThan(1_000);
	expect(bytes.includes("secret prompt")).toBe(false);

	for (const frame of recording) relay.inject({ ...frame, stream: "replayed" });
	expect(await echo(await laptop.mesh.dial("box"), "fresh")).toBe("fresh");
	expect(box.peers).toHaveLength(2);
});

const flipped = (chunk) => Buffer.from(chunk).map((byte, at) => (at === chunk.length - 1 ? byte ^ 1 : byte));

test.each([
	{ story: "alters a record", meddle: ([a, b]) => [{ ...a, chunk: flipped(a.chunk) }, b], delivered: "" },
	{ story: "repeats a frame", meddle: ([a]) => [a, a], delivered: "first" },
	{ story: "repeats a record and renumbers it", meddle: ([a, b]) => [a, { ...a, seq: b.seq }], delivered: "first" },
	{ story: "drops a frame", meddle: ([, b]) => [b], delivered: "" },
	{
		story: "swaps two records",
		meddle: ([a, b]) => [
			{ ...b, seq: a.seq },
			{ ...a, seq: b.seq },
		],
		delivered: "",
	},
])("a relay that $story ends the channel at both ends", async ({ meddle, delivered }) => {
	const { relay, laptop, box } = await fleetBehindMeddler();
	let received = "";
	box.serve = ({ socket }) => socket.on("data", (chunk) => (received += chunk));
	const stream = await laptop.mesh.dial("box");
	const held = [];
	relay.tamper = (frame) => (frame.type !== "data" ? [frame] : held.push(frame) === 2 ? meddle(held) : []);

	await new Promise((resolve) => stream.write("first", resolve));
	stream.write("second");
	await Promise.all([stream, box.peers[0].socket].map(closed));
	expect(["", delivered]).toContain(received);
});

test("the peer protocol runs over a channel, unreadable on the wire, and its pings notice a dropped tail", async () => {
	const { relay, laptop, box } = await fleetBehindMeddler();
	const wire = await startTcpProxy(relay.url, { record: true });
	await box.restart([wire.url]);
	const api = { shout: { params: z.string(), result: z.string() } };
	box.serve = ({ socket }) => serve(socket, api, { shout: (text) => text.toUpperCase() });
	const caller = await Caller.open(await laptop.mesh.dial("box"), api, { silenceMs: 1_000 });

	expect(await caller.call("shout", "the secret prompt")).toBe("THE SECRET PROMPT");
	// WebSocket masks only what the machine sends, so the prompt on its way in would show.
	expect(wire.recorded().toString("latin1")).toContain("challenge");
	expect(wire.recorded().toString("latin1")).not.toMatch(/secret prompt/i);

	relay.tamper = (frame) => (frame.type === "data" ? [] : [frame]);
	await failsWith(caller.call("shout", "lost"), "disconnected");
});

test("a cut link destroys the channel without a clean end", async () => {
	const { relay, laptop, box } = await fleetBehindMeddler();
	const stream = (await laptop.mesh.dial("box")).resume();
	relay.cut();
	await closed(stream);
	await closed(box.peers[0].socket);
	expect([stream.readableEnded, box.peers[0].socket.readableEnded]).toEqual([false, false]);
});

test("a relay can neither forge a roster, roll one back, nor keep one from a machine that the admin reaches", async () => {
	const { relay, laptop, box } = await fleetBehindMeddler({ box: "worker", desk: "operator" });
	const old = Membership.load(join(box.stateDir, "fleet.json")).roster.signed;
	relay.tamper = (frame) => (frame.type === "roster" ? [] : [frame]);
	expect((await laptop.mesh.revoke("desk")).acknowledged).toEqual(["laptop", "box"]);

	relay.inject({ type: "roster", roster: old });
	relay.inject({ type: "roster", roster: { ...old, text: old.text.replace('"version":3', '"version":9') } });
	await box.until(({ link }) => link.failure?.message.includes("signature"));
	expect(box.mesh.members.map(({ name }) => name)).toEqual(["laptop", "box"]);
});

test("two fleets on one radius cannot see or reach each other", async () => {
	const radius = await startTestRadius();
	const ours = await pairMeshes(radius.url);
	const theirs = await pairMeshes(radius.url);
	const { id } = await callRadius(radius.url, "machines/register", { ...ours.box.mesh.presenceAccess, body: {} });

	const list = async (access) => (await callRadius(radius.url, "machines", access)).machines;
	expect(await list(ours.laptop.mesh.presenceAccess)).toMatchObject([{ id }]);
	expect(await list(theirs.laptop.mesh.presenceAccess)).toEqual([]);
	expect(await list({})).toEqual([]);
	for (const { mesh } of [theirs.box, ours.laptop]) {
		const { status } = await callRadius(radius.url, `machines/${id}/disconnect`, { ...mesh.presenceAccess, body: {} });
		expect(status).toBe(404);
	}
	const { link, roster } = await bareLink(theirs.laptop, radius.url);
	await expect(once(link.dial(ours.box.mesh.self.id), "data")).rejects.toThrow("not connected");
	expect((await callRadius(radius.url, "fleets/enrol", { ...link.pass, body: { roster } })).status).toBe(401);
	await failsWith(
		startMachine().mesh.init({ name: "x", radiusUrls: [radius.url], apiKey: link.pass.grant }),
		"credential_refused",
	);
});
