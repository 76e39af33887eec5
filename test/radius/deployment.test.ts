// Radius as it is hosted: behind nginx, and on a NATS cluster that demands TLS and credentials.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { nkeys } from "@nats-io/transport-node";
import { expect, onTestFinished, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { untilLinked } from "../support/machines.ts";
import { API_KEY, echo, natsTest, pairMeshes, startRadiusProcess, startTestRadius } from "../support/radius.ts";
import { findServer, launch, launchNats } from "../support/radius-processes.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const NGINX = findServer("nginx");
const PATIENT = { timeout: 30_000 };

/** A certificate for 127.0.0.1 that is its own authority. */
function makeCertificate(dir, name) {
	const [cert, key] = [join(dir, `${name}.pem`), join(dir, `${name}.key`)];
	const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");
	const names = ["-subj", `/CN=${name}`, "-addext", "subjectAltName=IP:127.0.0.1"];
	execFileSync("openssl", [...request, ...names, "-out", cert, "-keyout", key], { stdio: "pipe" });
	return { cert, key };
}

async function freePort() {
	const server = createServer().listen(0, "127.0.0.1");
	await once(server, "listening");
	const { port } = server.address();
	await once(server.close(), "close");
	return port;
}

/** Runs the `location` block of docs/radius.md. */
async function startNginx(radiusUrl) {
	const [dir, port] = [scratchDir(), await freePort()];
	const { cert, key } = makeCertificate(dir, "proxy");
	const [, location] = readFileSync(join(import.meta.dirname, "../../docs/radius.md"), "utf8").match(/```nginx([^`]*)/);
	const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
	writeFileSync(
		join(dir, "nginx.conf"),
		`daemon off; master_process off; pid nginx.pid; error_log stderr debug; events {}
		http { access_log access.log; error_log stderr; ${temporary.join(" ")}
			server { listen 127.0.0.1:${port} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
				${location.replace("http://127.0.0.1:7433", radiusUrl)}
				location / { return 404; } } }`,
	);
	const nginx = await launch(NGINX, ["-p", dir, "-e", "stderr", "-c", "nginx.conf"], {}, /(RLIMIT_NOFILE)/);
	onTestFinished(() => nginx.stop());
	return { url: `https://127.0.0.1:${port}`, cert, requests: () => readFileSync(join(dir, "access.log"), "utf8") };
}

test.skipIf(!NGINX)("a fleet works through nginx, with TLS, under a path", async () => {
	const proxy = await startNginx((await startTestRadius()).url);
	const laptop = await startFleet();
	const box = await startFleet({ model: laptop.model });
	const env = { PI_RADIUS_API_KEY: API_KEY, NODE_EXTRA_CA_CERTS: proxy.cert, NODE_OPTIONS: "" };
	const init = (url) => laptop.start(["init", "--name", "laptop", "--radius", url], { env }).done;
	expect((await init(proxy.url)).stderr).toContain("404");
	expect(await init(`${proxy.url}/radius/`)).toMatchObject({ code: 0 });
	const { token } = await laptop.json("invite");
	const enter = (variables) => box.start(["join", "--name", "box"], { env: variables, input: token }).done;

	expect((await enter({})).stderr).toContain("self-signed certificate");
	await box.cli("shutdown");
	expect(await enter(env)).toMatchObject({ code: 0 });
	await untilLinked(laptop, "box");

	makeRepository(laptop.project, { file: "1\n" });
	expect(await laptop.cli("spawn", "--on", "box", "--label", "far")).toMatchObject({ code: 0 });
	await laptop.client.prompt("box:far", "run: echo 2 > file");
	await laptop.cli("pull", "box:far");
	expect(readFileSync(join(laptop.project, "file"), "utf8")).toBe("2\n");
	await expect.poll(proxy.requests, PATIENT).toMatch(/POST \/radius\/v1\/pis\/register HTTP\/1.1" 200/);
});

function signJwt(issuer, subject, nats) {
	const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
	const claims = { iat: 1, iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { ...nats, version: 2 } };
	const signed = `${encode({ typ: "JWT", alg: "ed25519-nkey" })}.${encode(claims)}`;
	return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
}

/** The server settings of an operator with one account, and the credentials file of a user in it. */
function makeAccount(dir) {
	const [operator, system, account] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createAccount()];
	const user = nkeys.createUser();
	const unlimited = { subs: -1, data: -1, payload: -1 };
	const preload = [system, account].map(
		(one) =>
			`${one.getPublicKey()}: "${signJwt(operator, one, { type: "account", limits: { ...unlimited, conn: -1 } })}"`,
	);
	const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
	const creds = join(dir, "radius.creds");
	const jwt = signJwt(account, user, { type: "user", ...unlimited });
	writeFileSync(creds, block("NATS USER JWT", jwt) + block("USER NKEY SEED", Buffer.from(user.getSeed())));
	const settings = `operator: "${signJwt(operator, operator, { type: "operator" })}"
		system_account: ${system.getPublicKey()}
		resolver: MEMORY
		resolver_preload: { ${preload.join(", ")} }`;
	return { creds, settings };
}

async function startNatsWith(settings, port = -1) {
	const file = join(scratchDir(), "nats.conf");
	writeFileSync(file, settings);
	const nats = await launchNats(port, "-c", file);
	onTestFinished(() => nats.stop());
	return { ...nats, url: nats.url.replace("nats:", "tls:") };
}

natsTest(
	"two radius processes share a NATS cluster that demands TLS and credentials, and outlive a server",
	async () => {
		const dir = scratchDir();
		const [server, client] = [makeCertificate(dir, "nats"), makeCertificate(dir, "radius")];
		const { creds, settings } = makeAccount(dir);
		const tls = (ca) =>
			`tls { cert_file: "${server.cert}", key_file: "${server.key}", ca_file: "${ca}", verify: true, timeout: 20 }`;
		const [ports, routes] = await Promise.all([1, 2].map(() => Promise.all([freePort(), freePort()])));
		const startServer = (at) =>
			startNatsWith(
				`${settings}\n${tls(client.cert)}
				cluster { name: test, listen: "127.0.0.1:${routes[at]}", routes: ["nats://127.0.0.1:${routes[1 - at]}"]\n${tls(server.cert)} }`,
				ports[at],
			);
		const one = await startServer(0);
		const access = { natsCa: server.cert, natsCert: client.cert, natsKey: client.key, natsCreds: creds };
		const start = (nats, changes = {}) => startRadiusProcess({ nats: nats.url, ...access, ...changes });
		await expect(start(one, { natsCreds: undefined })).rejects.toThrow(/Authorization Violation/i);
		await expect(start(one, { natsCa: client.cert })).rejects.toThrow("self-signed certificate");
		await expect(start(one, { natsCert: undefined, natsKey: undefined })).rejects.toThrow("Cannot connect to NATS");

		// The second server is not up yet, so this one is sure to be on the first.
		const first = await start({ url: `${one.url},tls://127.0.0.1:${ports[1]}` });
		const second = await start(await startServer(1));
		const { laptop, box } = await pairMeshes(first.url);
		await box.restart([second.url]);
		const echoOnce = async () => echo(await laptop.mesh.dial("box"), "hello");
		await expect.poll(echoOnce, PATIENT).toBe("hello");
		await one.stop();
		await expect.poll(first.output, PATIENT).toMatch(/lost NATS[\s\S]*joined NATS/);
		await expect.poll(echoOnce, PATIENT).toBe("hello");
	},
);

natsTest("a password comes from the environment, and is never sent in the clear once TLS is asked for", async () => {
	const { cert, key } = makeCertificate(scratchDir(), "nats");
	const login = `authorization { user: radius, password: "p@ss", timeout: 20 }`;
	const secure = await startNatsWith(`${login}\ntls { cert_file: "${cert}", key_file: "${key}", timeout: 20 }`);
	const start = ({ url }) => {
		const env = { PI_RADIUS_API_KEY: API_KEY, PI_RADIUS_NATS_URL: url.replace("tls://", "nats://radius:p%40ss@") };
		return startRadiusProcess({ natsCa: cert, env });
	};
	await expect.poll((await start(secure)).output, PATIENT).toContain("joined NATS");
	await expect(start(await startNatsWith(login))).rejects.toThrow(/Cannot connect to NATS.*tls/i);
});
