import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { meshConfigured, presenceConfigured } from "../../mesh/configured.ts";
import { WINDOW_BYTES } from "../../radius/wire/limits.ts";
import { API_KEY, callRadius, closed, echo, pairMeshes, startMachine, startTestRadius } from "../support/radius.ts";
import { startHttpProxy, startTcpProxy } from "../support/radius-proxies.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const failsWith = (work, code) => expect(work).rejects.toMatchObject({ code });
const stored = ({ stateDir }) => readFileSync(join(stateDir, "fleet.json"), "utf8");

test("a machine joins with one token, is driven, and never learns the API key", async () => {
	const radius = await startTestRadius();
	const laptop = startMachine({ env: { PI_RADIUS_API_KEY: API_KEY } });
	const box = startMachine();
	expect([meshConfigured(box.stateDir), presenceConfigured(box.stateDir, {})]).toEqual([false, false]);
	await failsWith(box.mesh.dial("laptop"), "not_joined");

	await laptop.mesh.init({ name: "laptop", radiusUrls: [radius.url] });
	const { token } = await laptop.mesh.invite("worker");
	const joined = await box.mesh.join({ name: "box", token: ` ${token.slice(0, 60)}\r\n${token.slice(60)}\n` });

	expect(joined).toMatchObject({ self: { name: "box", role: "worker" }, operators: ["laptop"] });
	expect(await echo(await laptop.mesh.dial("BOX"), "hello")).toBe("hello");
	expect(box.peers.map(({ member }) => member.name)).toEqual(["laptop"]);
	expect(await box.mesh.survey()).toMatchObject([
		{ name: "laptop", role: "operator", admin: true, online: true, lastSeenAt: expect.any(String) },
		{ name: "box", role: "worker", self: true },
	]);
	expect([meshConfigured(box.stateDir), presenceConfigured(box.stateDir, {})]).toEqual([true, true]);
	expect(stored(laptop) + stored(box) + token).not.toContain(API_KEY);
	expect(JSON.parse(stored(box)).adminKey).toBeUndefined();
	expect(statSync(join(box.stateDir, "fleet.json")).mode & 0o777).toBe(0o600);

	const { id } = box.mesh.self;
	box.mesh.close();
	await laptop.sees("box", false);
	await expect(laptop.mesh.dial("box")).rejects.toMatchObject({
		code: "unreachable",
		message: "Cannot reach box: it is not connected to radius.",
	});
	await box.restart();
	expect(box.mesh.self.id).toBe(id);
	expect(await echo(await laptop.mesh.dial("box"), "again")).toBe("again");
});

test("init refuses bad input and writes nothing", async () => {
	const radius = await startTestRadius();
	const { mesh, stateDir } = startMachine();
	const good = { name: "laptop", radiusUrls: [radius.url], apiKey: API_KEY };
	await failsWith(mesh.init({ ...good, name: "a:b" }), "bad_machine_name");
	await failsWith(mesh.init({ ...good, radiusUrls: ["localhost:1"] }), "bad_radius_url");
	await failsWith(mesh.init({ ...good, radiusUrls: [`${radius.url}/?query`] }), "bad_radius_url");
	await failsWith(mesh.init({ ...good, apiKey: undefined }), "credential_refused");
	await failsWith(mesh.init({ ...good, apiKey: "wrong" }), "credential_refused");
	expect(readdirSync(stateDir)).toEqual([]);
	await mesh.init(good);
	await failsWith(mesh.init(good), "already_joined");
});

test("an invite works once, survives a taken name and a restart, and comes only from the admin", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url, { box: "operator" });
	const [one, other, late] = [startMachine(), startMachine(), startMachine()];
	await failsWith(box.mesh.invite("worker"), "not_admin");
	const { token } = await laptop.mesh.invite("worker");

	await failsWith(one.mesh.join({ name: "one", token: token.slice(0, -3) }), "bad_invite");
	await failsWith(one.mesh.join({ name: "one", token: "" }), "bad_invite");
	await failsWith(one.mesh.join({ name: "BOX", token }), "machine_name_taken");
	laptop.mesh.close();
	await box.sees("laptop", false);
	await failsWith(one.mesh.join({ name: "one", token }), "unreachable");
	await laptop.restart();

	const race = await Promise.allSettled([
		one.mesh.join({ name: "one", token }),
		other.mesh.join({ name: "other", token }),
	]);
	expect(race.map(({ reason }) => reason?.code ?? "joined").sort()).toEqual(["bad_invite", "joined"]);
	await failsWith(late.mesh.join({ name: "late", token }), "bad_invite");
	expect(laptop.mesh.members).toHaveLength(3);
});

test("the inviter refuses an expired invite that radius still honours", async () => {
	const radius = await startTestRadius();
	const { laptop } = await pairMeshes(radius.url, {}, { timing: { inviteMs: 200 } });
	const { token, expiresAt } = await laptop.mesh.invite("operator");
	await expect.poll(() => Date.now() > Date.parse(expiresAt)).toBe(true);
	await failsWith(startMachine().mesh.join({ name: "late", token }), "invite_expired");
});

test("revoking closes streams and presence, lists who has heard, and outlasts a radius restart", async () => {
	const radius = await startTestRadius();
	const { laptop, desk, box, away } = await pairMeshes(radius.url, { desk: "operator", box: "worker", away: "worker" });
	const { token } = desk.mesh.presenceAccess;
	const before = stored(desk);
	await callRadius(radius.url, "machines/register", { token, body: { hostname: "desk" } });
	const streams = [await desk.mesh.dial("box"), await laptop.mesh.dial("desk")];
	const kept = await laptop.mesh.dial("box");
	away.mesh.close();

	await failsWith(laptop.mesh.revoke("laptop"), "bad_request");
	expect(await laptop.mesh.revoke("desk")).toEqual({
		scope: "fleet",
		acknowledged: ["laptop", "box"],
		pending: ["away"],
	});
	await Promise.all([...streams, box.peers[0].socket].map(closed));
	expect(await echo(kept, "still here")).toBe("still here");
	expect((await callRadius(radius.url, "machines", { token })).status).toBe(401);
	expect((await callRadius(radius.url, "machines", laptop.mesh.presenceAccess)).machines).toEqual([]);
	await failsWith(desk.mesh.dial("box"), "revoked");
	await failsWith(laptop.mesh.dial("desk"), "unknown_machine");

	laptop.mesh.close();
	box.mesh.close();
	await radius.restart();
	writeFileSync(join(desk.stateDir, "fleet.json"), before);
	await desk.restart();
	expect(desk.mesh.link).toMatchObject({ status: "down", failure: { code: "revoked" } });
	await away.restart();
	expect(away.mesh.members.map(({ name }) => name)).toEqual(["laptop", "box", "away"]);

	await laptop.restart();
	await desk.mesh.join({ name: "desk", token: (await laptop.mesh.invite("worker")).token });
	expect(await echo(await laptop.mesh.dial("desk"), "back")).toBe("back");
});

test("a machine without the admin key revokes for itself, and then trusts no roster from a revoked admin", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const stream = await laptop.mesh.dial("box");
	expect(await box.mesh.revoke("laptop")).toEqual({ scope: "local", acknowledged: ["box"], pending: [] });
	await closed(stream);
	await box.restart();
	await failsWith(laptop.mesh.dial("box"), "peer_not_trusted");

	const newcomer = startMachine();
	await newcomer.mesh.join({ name: "newcomer", token: (await laptop.mesh.invite("operator")).token });
	await failsWith(newcomer.mesh.dial("box"), "peer_not_trusted");
});

test("a fleet outlives the loss of radius's data, or a change of its key, but not both at once", async () => {
	const radius = await startTestRadius();
	const { laptop } = await pairMeshes(radius.url, {});
	const dataDir = scratchDir();
	for (const [changes, expected] of [
		[{ dataDir }, { status: "up" }],
		[{ dataDir, apiKey: "second" }, { status: "up" }],
		[{ dataDir: scratchDir(), apiKey: "second" }, { status: "up" }],
		[{ dataDir: scratchDir(), apiKey: "third" }, { failure: { code: "fleet_not_enrolled" } }],
	]) {
		await radius.restart(changes);
		await laptop.restart();
		expect(laptop.mesh.link).toMatchObject(expected);
	}
});

test("a damaged fleet.json is reported and left alone", async () => {
	const stateDir = scratchDir();
	writeFileSync(join(stateDir, "fleet.json"), '{"formatVersion": 1, "adminKey": secret');
	const machine = startMachine({ stateDir });
	expect(machine.mesh.link.failure).toMatchObject({ code: "bad_config", message: expect.stringMatching(/not JSON$/) });
	await failsWith(machine.mesh.join({ name: "box", token: "" }), "bad_config");
	expect(stored(machine)).toContain("secret");
});

test("a slow reader holds up its own writer and nobody else, and loses nothing", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const brisk = await laptop.mesh.dial("box");
	box.serve = () => {};
	const slow = await laptop.mesh.dial("box");
	const block = randomBytes(256 * 1024);
	const sent = createHash("sha256");
	let written = 0;
	const writing = (async () => {
		for (; written < 16 * WINDOW_BYTES; written += block.length) {
			sent.update(block);
			if (!slow.write(block)) await once(slow, "drain");
		}
		slow.end();
	})();

	for (let round = 0; round < 200; round++) expect(await echo(brisk, `round ${round}`)).toBe(`round ${round}`);
	expect(written).toBeLessThan(1.5 * WINDOW_BYTES);

	const received = createHash("sha256");
	for await (const chunk of box.peers[1].socket) received.update(chunk);
	await writing;
	expect(received.digest("hex")).toBe(sent.digest("hex"));
});

test("a link that goes silent with its sockets open is given up, and recovers unaided", async () => {
	const radius = await startTestRadius({ limits: { silenceMs: 1_500, sweepMs: 50 } });
	const proxy = await startTcpProxy(radius.url);
	const { laptop, box } = await pairMeshes(radius.url, undefined, { timing: { pingMs: 250, connectMs: 2_000 } });
	await box.restart([proxy.url]);
	const stream = await laptop.mesh.dial("box");

	proxy.stall();
	await box.until(({ link }) => link.failure?.message.includes("silent"));
	await Promise.all([stream, box.peers[0].socket].map(closed));
	await laptop.sees("box", false);
	await failsWith(laptop.mesh.dial("box"), "unreachable");

	proxy.restore();
	await laptop.sees("box");
	expect(await echo(await laptop.mesh.dial("box"), "back")).toBe("back");
});

test("init, join and the link all go through the proxy, unless no_proxy names the host", async () => {
	const radius = await startTestRadius();
	const proxy = await startHttpProxy(radius.url);
	const HTTP_PROXY = proxy.url.replace("//", "//user:p%40ss@");
	const { laptop } = await pairMeshes(radius.url, undefined, { env: { HTTP_PROXY } });
	expect(await echo(await laptop.mesh.dial("box"), "proxied")).toBe("proxied");
	const request = { to: new URL(radius.url).host, authorization: `Basic ${btoa("user:p@ss")}` };
	expect(proxy.requests).toEqual([request, request, request, request]);

	await pairMeshes(radius.url, undefined, { env: { HTTP_PROXY, no_proxy: "example.test, 127.0.0.1" } });
	expect(proxy.requests).toHaveLength(4);
});
