import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { ACTIONS } from "../../web/server/actions.ts";
import { LoginLimit } from "../../web/server/login-limit.ts";
import { startFleet } from "../support/fleet.ts";
import { makeCertificate, startPushService, startWeb } from "../support/web.ts";

async function send(url, { body = undefined, ...options } = {}) {
	const response = await request(url, { ...options, method: body ? "POST" : "GET", body: JSON.stringify(body) });
	const text = await response.body.text();
	return { status: response.statusCode, headers: response.headers, ...(text[0] === "{" && JSON.parse(text)) };
}

const logIn = (link, name = "Phone") =>
	send(new URL("/api/login", link), { body: { secret: link.split("login=")[1], name } });

async function ask(origin, token, action, params = {}, id = randomUUID()) {
	const [url, headers] = [`${origin}/api/requests/${id}`, { authorization: `Bearer ${token}` }];
	let reply = await send(url, { headers, body: { action, params } });
	while (reply.status === 202) reply = await send(url, { headers });
	return reply;
}

/** Resolves with the open socket, or with the status that refused it. */
function openSocket(origin, token, headers = {}) {
	const socket = new WebSocket(`${origin.replace("http", "ws")}/api/live`, ["pi-fleet", token], { headers });
	return new Promise((resolve) => {
		socket.once("message", () => resolve(socket));
		socket.once("unexpected-response", (_, response) => resolve(response.destroy().statusCode));
	});
}

test("nothing is served without a log-in, or to another site, and a link becomes one revocable device", async () => {
	const fleet = await startFleet();
	const { url, origin } = await startWeb(fleet);
	expect(origin).toMatch(/^http:\/\/127\.0\.0\.1:/);
	for (const action of Object.keys(ACTIONS)) expect((await ask(origin, "", action)).status, action).toBe(401);
	for (const path of ["session", "live", "requests/1", "other"])
		expect((await send(`${origin}/api/${path}`)).status, path).toBe(401);
	expect(await openSocket(origin, "none")).toBe(401);
	const policy = (await send(origin)).headers["content-security-policy"];
	expect(policy).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;/);

	const { result: token } = await logIn(url);
	expect((await logIn(url)).status).toBe(401);
	expect((await ask(origin, `${token.slice(0, 9)}${"A".repeat(43)}`, "machines")).status).toBe(401);
	for (const foreign of [{ host: "other.example" }, { origin: "https://other.example" }, { origin: "null" }]) {
		const headers = { ...foreign, authorization: `Bearer ${token}` };
		for (const path of ["/", "/api/session"]) expect((await send(origin + path, { headers })).status).toBe(403);
		expect(await openSocket(origin, token, foreign)).toBe(403);
	}
	expect((await ask(origin, token, "constructor")).status).toBe(400);
	expect((await ask(origin, token, "send", { text: 1 })).failure.code).toBe("bad_request");

	// A request that arrives twice starts one instance.
	const task = [
		origin,
		token,
		"start",
		{ text: "Say hello", checkout: fleet.project, tries: 1, inPlace: true },
		"same",
	];
	const [first, second] = await Promise.all([ask(...task), ask(...task)]);
	expect(second.result).toEqual(first.result);
	expect((await fleet.client.list()).instances.map(({ label }) => label)).toEqual(["say-hello"]);

	// The command gives a running server another link.
	const other = await fleet.json("web");
	const files = globSync(join(fleet.stateDir, "web/{devices,links}/**/*.json"));
	const stored = files.map((file) => file + readFileSync(file)).join();
	expect(stored).toContain("Phone");
	for (const secret of [token.split(".")[1], other.url.split("login=")[1]]) expect(stored).not.toContain(secret);
	const { result: tablet } = await logIn(other.url, "Tablet\x1b[2J");
	expect((await fleet.cli("web", "devices")).stdout).toMatch(/Phone .*\n.*Tablet\\x1b/);

	const closed = once(await openSocket(origin, token), "close");
	expect((await fleet.json("web", "revoke", "nobody")).code).toBe("unknown_device");
	expect((await fleet.json("web", "revoke", "Phone")).revoked).toHaveLength(1);
	await closed;
	expect((await ask(origin, token, "devices")).status).toBe(401);
	expect((await ask(origin, tablet, "devices")).result).toHaveLength(1);

	const late = await fleet.cli("web");
	expect(late.stdout).toMatch(/█.*\n\nhttp:\S+#login=\S+\n$/s);
	for (const file of globSync(join(fleet.stateDir, "web/links/*")))
		writeFileSync(file, JSON.stringify({ expiresAt: new Date() }));
	expect((await logIn(late.stdout.trim().split("\n").at(-1))).status).toBe(401);
	const statuses = [];
	for (let tries = 0; tries < 10; tries++) statuses.push((await logIn(`${origin}/#login=wrong`)).status);
	expect(statuses).toEqual([...Array(8).fill(401), 429, 429]);
	expect((await ask(origin, tablet, "devices")).status).toBe(200);
});

test("the limit on failed log-ins is for each address, and passes", () => {
	const limit = new LoginLimit();
	for (let atMs = 0; atMs < 10; atMs++) limit.failed("a", atMs);
	expect([limit.waitMs("a", 1_000), limit.waitMs("b", 1_000), limit.waitMs("a", 60_000)]).toEqual([59_000, 0, 0]);
});

test("an address beyond loopback needs TLS, for the command and for its service", async () => {
	const fleet = await startFleet();
	for (const [args, problem] of [
		["web --listen 0.0.0.0:0", "needs TLS"],
		["web --url http://fleet.example.com", "needs TLS"],
		["web --url https://fleet.example.com/fleet", "no path"],
		["web --tls-cert cert.pem", "go together"],
		["service --web --listen 0.0.0.0:7434", "needs TLS"],
		["service --url https://fleet.example.com", "web server's"],
	])
		expect((await fleet.json(...args.split(" "))).error, args).toContain(problem);

	const unit = await fleet.json("service", "systemd", "--web", "--url", "https://fleet.example.com");
	expect(unit.file).toMatch(/^ExecStart=.* web --no-link --url "https:\/\/fleet.example.com"$/m);
	expect(unit.file).not.toContain("shutdown");
	expect(unit.install.join("\n")).toContain(
		"--web --url https://fleet.example.com > ~/.config/systemd/user/pi-fleet-web",
	);
	expect((await fleet.json("service", "launchd", "--web")).file).toMatch(/pi-fleet\.web<.*>web<.*>--no-link</s);

	const { cert, key } = makeCertificate(fleet.home);
	const { origin } = await startWeb(fleet, { args: ["--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key] });
	expect(origin).toMatch(/^https:/);
	const dispatcher = new Agent({ connect: { ca: readFileSync(cert) } });
	expect((await send(origin, { dispatcher })).status).toBe(200);
	await dispatcher.close();
	expect((await fleet.json("web", "--no-link")).code).toBe("already_running");
});

test("a subscribed device is told each question and outcome once, across a restart and a failing push service", async () => {
	const fleet = await startFleet();
	const certificate = makeCertificate(fleet.home);
	const service = await startPushService(certificate);
	const web = await startWeb(fleet, { env: { NODE_EXTRA_CA_CERTS: certificate.cert } });
	const { result: token } = await logIn(web.url);
	const call = (action, params) => ask(web.origin, token, action, params);
	await fleet.spawnExtended("api");
	const { subscription } = service;
	const plain = { ...subscription, endpoint: subscription.endpoint.replace("https", "http") };
	expect((await call("subscribe", { subscription: plain })).failure.code).toBe("bad_request");
	await call("subscribe", { subscription });

	service.statuses.push(503);
	await fleet.client.submit("api", "/confirm Ship it?");
	const { body, headers } = await service.until("api asks");
	expect(body).toBe("Ship it? To production.");
	expect(headers.authorization).toContain(`k=${(await call("pushKey")).result}`);

	await fleet.spawn("docs");
	await web.stop("SIGKILL");
	await fleet.client.prompt("docs", "hello", { peek: true });
	await web.start();
	expect((await service.until("docs finished")).body).toBe("echo: hello");
	await call("testPush");
	expect(service.received.map(({ title }) => title)).toEqual(["api asks", "docs finished", "pi-fleet"]);

	service.statuses.push(410);
	expect((await call("testPush")).failure.message).toContain("410");
	expect((await call("devices")).result).toMatchObject([{ push: false }]);
});
