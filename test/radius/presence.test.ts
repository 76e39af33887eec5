import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { hostname } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import { Condition } from "../../protocol/condition.ts";
import { proxyFor } from "../../radius/net/address.ts";
import { Presence } from "../../radius/presence/presence.ts";
import { PRESENCE_BACKOFF } from "../../radius/presence/registration.ts";
import { API_KEY, callRadius, log, pairMeshes, startTestRadius } from "../support/radius.ts";
import { listenOnLoopback, startHttpProxy } from "../support/radius-proxies.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const api = { id: "one", label: "api", cwd: "/srv/api", sessionId: "s1" };
const keyed = (url, key = API_KEY) => ({ PI_RADIUS_URL: url, PI_RADIUS_API_KEY: key });

function startPresence(env, { stateDir = scratchDir(), ...options } = {}) {
	const changed = new Condition();
	const ids = new Map();
	const presence = new Presence({
		stateDir,
		socketPath: "/run/fleet.sock",
		version: "1.2.3",
		env,
		log,
		onRegistered(id, radiusPiId) {
			ids.set(id, radiusPiId);
			changed.notify();
		},
		onChange: () => changed.notify(),
		...options,
	});
	onTestFinished(() => presence.close());
	return { presence, ids, stateDir, until: (look) => changed.until(look) };
}

/** Stands for any service with upstream's six routes. `statusFor` may return undefined, to hang. */
async function startScriptedRadius(statusFor = (_route) => 200) {
	const changed = new Condition();
	const requests = [];
	const server = createServer(async (request, response) => {
		const route = request.url.replace("/v1/", "");
		const { authorization } = request.headers;
		requests.push({ route, authorization, body: await json(request), atMs: performance.now() });
		const status = statusFor(route);
		const id = `${route[0]}${requests.filter((other) => other.route === route).length}`;
		if (status) response.writeHead(status).end(JSON.stringify({ id, heartbeatIntervalMs: 20 }));
		changed.notify();
	});
	const all = (route) => requests.filter((request) => request.route === route);
	const nth = (route, count = 1) => changed.until(() => all(route)[count - 1]);
	return { ...(await listenOnLoopback(server)), requests, all, nth };
}

test("presence speaks upstream's six routes, with upstream's bodies", async () => {
	const radius = await startScriptedRadius();
	const stateDir = scratchDir();
	const file = join(stateDir, "machine.json");
	writeFileSync(file, JSON.stringify({ id: "old", createdAt: "2020-01-01T00:00:00.000Z", label: "rack" }));
	const { presence, ids } = startPresence(keyed(`${radius.url}/ignored`), { stateDir });
	presence.update([{ ...api, secret: "never sent" }]);
	await Promise.all([radius.nth("pis/p1/heartbeat"), radius.nth("machines/m1/heartbeat")]);
	await presence.close();

	expect(Object.fromEntries(radius.requests.map(({ route, body }) => [route, body]))).toEqual({
		"machines/register": {
			machineId: "old",
			label: "rack",
			hostname: hostname(),
			platform: process.platform,
			arch: process.arch,
			version: "1.2.3",
			capabilities: { spawn: true, relay: false, iroh: false },
		},
		"machines/m1/heartbeat": { cwd: stateDir, socketPath: "/run/fleet.sock" },
		"machines/m1/disconnect": {},
		"pis/register": {
			machineId: "m1",
			label: "api",
			cwd: "/srv/api",
			sessionId: "s1",
			hostname: hostname(),
			pid: process.pid,
			transport: "local-rpc",
			capabilities: { rpc: true, relay: false, iroh: false },
		},
		"pis/p1/heartbeat": {},
		"pis/p1/disconnect": {},
	});
	expect(new Set(radius.requests.map(({ authorization }) => authorization))).toEqual(new Set([`Bearer ${API_KEY}`]));
	expect([...ids]).toEqual([["one", "p1"]]);
	expect(JSON.parse(readFileSync(file, "utf8"))).toMatchObject({ id: "m1", createdAt: "2020-01-01T00:00:00.000Z" });
});

test("the third 404 in a row registers afresh: an instance alone, or a machine with all its instances", async () => {
	const statuses = [404, 404, 200, 404, 404, 404];
	let machineForgotten = false;
	const radius = await startScriptedRadius((route) => {
		if (route === "pis/p1/heartbeat") return statuses.shift();
		return route === "machines/m1/heartbeat" && machineForgotten ? 404 : 200;
	});
	const { presence, ids, until } = startPresence(keyed(radius.url));
	presence.update([api]);
	await until(() => ids.get("one") === "p2");
	expect([radius.all("pis/p1/heartbeat").length, radius.all("machines/register").length]).toEqual([6, 1]);

	machineForgotten = true;
	const before = radius.all("machines/m1/heartbeat").length;
	await until(() => ids.get("one") === "p3");
	expect(radius.all("machines/m1/heartbeat")).toHaveLength(before + 3);
	expect(radius.all("machines/register")[1].body.machineId).toBe("m1");
	expect(radius.all("pis/register")[2].body.machineId).toBe("m2");
});

test("failures back off, doubling from 1 s to 30 s, and presence then catches up", async () => {
	expect([1, 2, 3].map((failures) => backoffDelayMs(PRESENCE_BACKOFF, failures, 0))).toEqual([1_000, 2_000, 4_000]);
	expect(backoffDelayMs(PRESENCE_BACKOFF, 50, 1)).toBe(30_000);

	const statuses = [500, 503, 401, 404];
	const radius = await startScriptedRadius(() => statuses.shift() ?? 200);
	const timing = { backoff: { baseDelayMs: 40, maxDelayMs: 1_000 } };
	const { presence, until } = startPresence(keyed(radius.url), { timing });
	await until(() => presence.state.status === "ok");
	const times = radius.all("machines/register").map(({ atMs }) => atMs);
	for (const [at, waitMs] of [40, 80, 160, 320].entries())
		expect(times[at + 1] - times[at]).toBeGreaterThan(waitMs - 5);
});

test("a radius that hangs meets a deadline, and does not hold up close", async () => {
	const radius = await startScriptedRadius(() => undefined);
	const impatient = startPresence(keyed(radius.url), { timing: { deadlineMs: 100 } });
	expect(await impatient.until(() => impatient.presence.state.failure?.message)).toContain("no answer in 0.1 s");

	const { presence } = startPresence(keyed(radius.url), { timing: { deadlineMs: 3_600_000 } });
	await radius.nth("machines/register", 2);
	await presence.close();
	expect(presence.state.status).toBe("off");
});

test("no key means off, and a refused key or a bad URL shows its remedy", async () => {
	const radius = await startTestRadius();
	expect(startPresence({ PI_RADIUS_URL: radius.url, RADIUS_API_KEY: API_KEY }).presence.state).toEqual({
		status: "off",
	});
	expect(startPresence(keyed("not a url")).presence.state.failure.code).toBe("bad_radius_url");
	const { presence, until } = startPresence(keyed(radius.url, "wrong"));
	expect(await until(() => presence.state.failure)).toMatchObject({
		code: "credential_refused",
		remedy: expect.stringContaining("PI_RADIUS_API_KEY"),
	});
});

test("through a proxy, radius follows the instances, and a restart keeps the id and leaves no ghost", async () => {
	const radius = await startTestRadius();
	const proxy = await startHttpProxy(radius.url);
	const labels = async () => (await callRadius(radius.url, "pis")).pis.map(({ label }) => label);
	const first = startPresence({ ...keyed(radius.url), http_proxy: proxy.url });
	first.presence.update([api, { id: "two", label: "web", cwd: "/" }]);
	await expect.poll(labels).toHaveLength(2);
	first.presence.update([{ ...api, label: "renamed" }]);
	await expect.poll(labels).toEqual(["renamed"]);
	expect(proxy.requests).not.toEqual([]);

	const second = startPresence(keyed(radius.url), { stateDir: first.stateDir });
	await second.until(() => second.presence.state.status === "ok");
	expect((await callRadius(radius.url, "machines")).machines).toMatchObject([{ id: first.presence.state.machineId }]);
	expect(await labels()).toEqual([]);
});

test("a member has presence without the key, again after a radius restart, and not once revoked", async () => {
	const radius = await startTestRadius();
	const { laptop, box } = await pairMeshes(radius.url);
	const { presence, ids, until } = startPresence({}, { mesh: box.mesh, stateDir: box.stateDir });
	const access = laptop.mesh.presenceAccess;
	presence.update([api]);
	const firstId = await until(() => ids.get("one"));

	await radius.restart();
	await until(() => ids.get("one") !== firstId);
	expect((await callRadius(radius.url, "pis", access)).pis).toMatchObject([{ id: ids.get("one"), cwd: "/srv/api" }]);
	expect((await callRadius(radius.url, "machines", access)).machines).toMatchObject([{ label: "box" }]);

	await laptop.online();
	await laptop.mesh.revoke("box");
	await box.until(({ self }) => !self);
	expect(presence.state.failure.code).toBe("revoked");
	expect((await callRadius(radius.url, "pis", access)).pis).toEqual([]);
});

test.each([
	{ url: "https://a.test", env: { HTTPS_PROXY: "p.test:1", HTTP_PROXY: "q.test" }, proxy: "p.test:1" },
	{ url: "http://a.test", env: { HTTPS_PROXY: "p.test" }, proxy: undefined },
	{ url: "https://a.test", env: { http_proxy: "http://q.test", HTTP_PROXY: "r.test" }, proxy: "q.test" },
	{ url: "https://b.a.test", env: { HTTPS_PROXY: "p.test", NO_PROXY: "x, .A.test" }, proxy: undefined },
	{ url: "https://ba.test", env: { HTTPS_PROXY: "p.test", NO_PROXY: "a.test" }, proxy: "p.test" },
	{ url: "https://a.test", env: { HTTPS_PROXY: "p.test", NO_PROXY: "a.test:443" }, proxy: undefined },
	{ url: "https://a.test", env: { HTTPS_PROXY: "p.test", NO_PROXY: "a.test:8443" }, proxy: "p.test" },
	{ url: "https://a.test.", env: { HTTPS_PROXY: "p.test" }, proxy: "p.test" },
	{ url: "http://[::1]:1", env: { HTTP_PROXY: "p.test", NO_PROXY: "::1" }, proxy: undefined },
	{ url: "http://a.test", env: { HTTP_PROXY: "p.test", NO_PROXY: "*" }, proxy: undefined },
])("$url with $env goes by $proxy", ({ url, env, proxy }) => {
	expect(proxyFor(new URL(url), env)?.host).toBe(proxy);
});
