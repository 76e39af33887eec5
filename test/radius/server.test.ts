import "reflect-metadata";
import { execFile } from "node:child_process";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { on, once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { SubjectAlternativeNameExtension, X509CertificateGenerator } from "@peculiar/x509";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { decode, encode } from "../../mesh/encoding.ts";
import { MAX_FRAME_BYTES, MAX_OPEN_INVITES } from "../../mesh/limits.ts";
import { decodeToken, ticketOf } from "../../mesh/pairing/invite-token.ts";
import { Membership } from "../../mesh/pairing/membership.ts";
import { serveRadius } from "../../radius/server/serve.ts";
import { FromRadius, RELAY_PATH } from "../../radius/wire/frames.ts";
import { MAX_CHUNK_BYTES } from "../../radius/wire/limits.ts";
import {
	API_KEY,
	callRadius,
	closed,
	echo,
	pairMeshes,
	startMachine,
	startRadiusProcess,
	startTestRadius,
} from "../support/radius.ts";
import { startHttpProxy } from "../support/radius-proxies.ts";
import { scratchDir } from "../support/scratch-dir.ts";

/** A WebSocket to the relay that keeps none of the client's manners. */
async function rawLink(url) {
	const socket = new WebSocket(new URL(RELAY_PATH, url));
	onTestFinished(() => socket.terminate());
	const messages = on(socket, "message", { close: ["close"] });
	const next = async (type) => {
		while (true) {
			const frame = decode(FromRadius, (await messages.next()).value[0]);
			if (frame.type === type) return frame;
		}
	};
	const { nonce } = await next("challenge");
	const refusal = async () => (await next("refused")).failure.code;
	return { socket, nonce, next, refusal, send: (frame) => socket.send(encode(frame)) };
}

async function rawMember(url, machine) {
	machine.mesh.close();
	const link = await rawLink(url);
	const login = Membership.load(join(machine.stateDir, "fleet.json")).login(link.nonce);
	link.send(login);
	await link.next("welcome");
	return { ...link, login };
}

const metric = async (url, name) =>
	Number((await (await fetch(`${url}/metrics`)).text()).split(`\nradius_${name} `)[1]?.split("\n")[0]);

test("serve makes a key, shows it once, keeps it, and ends cleanly on SIGTERM", async () => {
	const dataDir = join(scratchDir(), "new");
	const radius = await startRadiusProcess({ dataDir, env: {} });
	const [, token] = radius.output().match(/^PI_RADIUS_API_KEY=(\w{48})$/m);
	expect(statSync(join(dataDir, "api-key")).mode & 0o777).toBe(0o600);
	expect(await radius.stop("SIGTERM")).toBe(0);

	await radius.start();
	expect(radius.output()).not.toContain(token);
	expect((await callRadius(radius.url, "machines/register", { token, body: {} })).status).toBe(200);
	expect(await (await fetch(`${radius.url}/healthz`)).json()).toEqual({ ok: true });
	expect(await metric(radius.url, "machines")).toBe(1);

	const options = { dataDir, env: { PI_RADIUS_API_KEY: API_KEY } };
	await expect(serveRadius({ ...options, listen: "127.0.0.1" })).rejects.toThrow("HOST:PORT");
	await expect(serveRadius({ ...options, tlsCert: "cert.pem" })).rejects.toThrow("go together");
	await expect(startTestRadius({ port: Number(new URL(radius.url).port) })).rejects.toThrow("EADDRINUSE");
});

test("a bundled machine reaches radius over TLS, directly and through a proxy, only if it trusts the certificate", async () => {
	const dir = scratchDir();
	const signingAlgorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
	const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ["sign", "verify"]);
	const extensions = [new SubjectAlternativeNameExtension([{ type: "ip", value: "127.0.0.1" }])];
	const cert = await X509CertificateGenerator.createSelfSigned({
		name: "CN=radius",
		keys,
		signingAlgorithm,
		extensions,
	});
	const [tlsCert, tlsKey] = [join(dir, "cert.pem"), join(dir, "key.pem")];
	writeFileSync(tlsCert, cert.toString("pem"));
	writeFileSync(tlsKey, KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }));
	const { url } = await startRadiusProcess({ tlsCert, tlsKey });
	const proxy = await startHttpProxy(url);
	const request = { name: "laptop", radiusUrls: [url], apiKey: API_KEY };
	await expect(startMachine().mesh.init(request)).rejects.toThrow("self-signed");

	const contents = `
		import { pino } from "pino";
		import { Mesh } from "./radius/member/mesh.ts";
		const mesh = new Mesh({ stateDir: process.argv[2], log: pino({ enabled: false }), env: process.env });
		await mesh.init(${JSON.stringify(request)});
		console.log(mesh.link.status);
		mesh.close();`;
	await build({
		stdin: { contents, resolveDir: process.cwd() },
		banner: {
			js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url), __filename = import.meta.filename;',
		},
		outdir: dir,
		outExtension: { ".js": ".mjs" },
		bundle: true,
		splitting: true,
		platform: "node",
		format: "esm",
	});
	for (const proxied of [{}, { HTTPS_PROXY: proxy.url }]) {
		const env = { NODE_EXTRA_CA_CERTS: tlsCert, ...proxied };
		const { stdout } = await promisify(execFile)(process.execPath, [join(dir, "stdin.mjs"), scratchDir()], { env });
		expect(stdout).toBe("up\n");
	}
	expect(proxy.requests).toHaveLength(2);
});

test("the routes refuse strangers, bad bodies and too many instances, and forget the silent", async () => {
	const { url, restart } = await startTestRadius({ limits: { instancesPerMachine: 1 } });
	const post = async (route, body, token = API_KEY) => (await callRadius(url, route, { body, token })).status;
	expect(await post("machines/register", {}, "")).toBe(401);
	expect(await post("machines/register", "{")).toBe(400);
	expect(await post("machines/register", "null")).toBe(400);
	expect(await post("machines/register", { label: "x".repeat(20_000) })).toBe(413);
	expect(await post("machines/m/heartbeat", {})).toBe(404);
	expect(await post("pis/register", { machineId: "m", cwd: "/" })).toBe(404);
	expect(await post("machines/register", { machineId: "m" })).toBe(200);
	expect(await post("pis/register", { machineId: "m", cwd: "/" })).toBe(200);
	expect(await post("pis/register", { machineId: "m", cwd: "/" })).toBe(429);

	await restart({ limits: { expiryMs: 600, sweepMs: 20 } });
	for (const machineId of ["beating", "silent"]) await post("machines/register", { machineId });
	const remaining = async () => {
		await post("machines/beating/heartbeat", {});
		return (await callRadius(url, "machines")).machines.map(({ id }) => id);
	};
	await expect.poll(remaining, { timeout: 10_000 }).toEqual(["beating"]);
});

test("strangers get little time, little room and no way past the login", async () => {
	const { url } = await startTestRadius({ limits: { loginMs: 700, strangers: 2, sweepMs: 20 } });
	const { laptop, box } = await pairMeshes(url);
	const { login } = await rawMember(url, box);
	const refusalOf = async (bytes) => {
		const link = await rawLink(url);
		link.socket.send(bytes);
		return link.refusal();
	};
	expect(await refusalOf(encode(login))).toBe("peer_not_trusted");
	expect(await refusalOf(encode({ type: "open", stream: "s", to: laptop.mesh.self.id }))).toBe("incompatible");
	expect(await refusalOf(encode({ type: "visit", ticket: "0".repeat(64) }))).toBe("bad_invite");
	expect(await refusalOf("not a frame")).toBe("incompatible");

	const oversized = await rawLink(url);
	oversized.socket.send(Buffer.alloc(MAX_FRAME_BYTES + 1));
	expect((await once(oversized.socket, "close"))[0]).toBe(1009);

	const visitor = await rawLink(url);
	visitor.send({ type: "visit", ticket: ticketOf(decodeToken((await laptop.mesh.invite("worker")).token).secret) });
	visitor.send({ type: "data", stream: "s", seq: 0, chunk: Buffer.alloc(MAX_CHUNK_BYTES) });
	expect(await visitor.refusal()).toBe("too_large");

	const mute = connect(Number(new URL(url).port), "127.0.0.1").resume();
	const idle = [await rawLink(url), await rawLink(url), await rawLink(url)];
	idle[2].send({ type: "from-a-later-release" });
	expect(await Promise.all(idle.map(({ refusal }) => refusal()))).toEqual([
		"overloaded",
		"radius_unreachable",
		"radius_unreachable",
	]);
	await closed(mute);

	for (let open = 1; open < MAX_OPEN_INVITES; open++) await laptop.mesh.invite("worker");
	await expect(laptop.mesh.invite("worker")).rejects.toThrow("32 invites");
});

test("connections past the limit are closed", async () => {
	const { url } = await startTestRadius({ limits: { connections: 1 } });
	await rawLink(url);
	await expect(rawLink(url)).rejects.toThrow(/hang up|ECONNRESET/);
});

test("a link has a limit of streams, and one that stops reading loses its stream and stalls nobody", async () => {
	const { url } = await startTestRadius({ limits: { streamsPerLink: 1, queuedBytes: 1024 * 1024 } });
	const { laptop, loud, deaf } = await pairMeshes(url, { box: "worker", loud: "operator", deaf: "worker" });
	const bystander = await laptop.mesh.dial("box");
	await expect(laptop.mesh.dial("deaf")).rejects.toThrow("limit of open streams");
	await expect(loud.mesh.dial("box")).rejects.toThrow("limit of open streams");

	const [sender, reader] = [await rawMember(url, loud), await rawMember(url, deaf)];
	reader.socket.pause();
	sender.send({ type: "open", stream: "s", to: deaf.mesh.self.id });
	const chunk = randomBytes(MAX_CHUNK_BYTES);
	for (let seq = 0; seq < 300; seq++) sender.send({ type: "data", stream: "s", seq, chunk });
	expect((await sender.next("reset")).reason).toContain("limit of queued bytes");
	expect(await echo(bystander, "unaffected")).toBe("unaffected");
	expect(await metric(url, 'streams_reset_total{reason="slow_reader"}')).toBe(1);
});

test("a roster file that is damaged does not stop radius, and the next login restores it", async () => {
	const radius = await startTestRadius();
	const { laptop } = await pairMeshes(radius.url, {});
	const { fleet } = Membership.load(join(laptop.stateDir, "fleet.json")).roster;
	const file = join(radius.dataDir, "fleets", `${fleet}.json`);
	writeFileSync(file, "{");
	await radius.restart();
	await laptop.restart();
	expect(JSON.parse(readFileSync(file, "utf8")).formatVersion).toBe(1);
});

test.each([
	{ entry: "radius/server/serve.ts", banned: /radius\/(channel|mesh)\//, why: "the relay must never hold plaintext" },
	{ entry: "mesh/configured.ts", banned: /node_modules/, why: "a supervisor with no radius must stay small" },
	{ entry: "radius/member/mesh.ts", banned: /x509|undici/, why: "only pairing and proxies need them" },
	{ entry: "radius/presence/presence.ts", banned: /x509|node_modules\/ws\//, why: "presence alone has no link" },
])("$entry does not load $banned: $why", async ({ entry, banned }) => {
	const { metafile } = await build({
		entryPoints: [entry],
		bundle: true,
		platform: "node",
		format: "esm",
		write: false,
		metafile: true,
	});
	const loaded = new Set([entry]);
	for (const file of loaded) {
		for (const { path, kind } of metafile.inputs[file]?.imports ?? []) if (kind !== "dynamic-import") loaded.add(path);
	}
	expect(loaded.size).toBeGreaterThan(1);
	expect([...loaded].filter((path) => banned.test(path))).toEqual([]);
});
