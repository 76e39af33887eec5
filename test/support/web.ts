import { execFileSync } from "node:child_process";
import { createECDH, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { decrypt } from "http_ece";
import { onTestFinished } from "vitest";
import { Condition } from "../../protocol/condition.ts";
import { startWebServer } from "./chromium.ts";

/** A web server for a test's fleet. `start` runs it again at the same address, after `stop`. */
export async function startWeb(fleet, { args = ["--listen", "127.0.0.1:0"], env = {} } = {}) {
	const launch = (given) => startWebServer({ ...fleet.env, ...env }, fleet.project, given);
	let server = await launch(args);
	const { url, origin } = server;
	onTestFinished(() => server.stop());
	return {
		url,
		origin,
		stop: (signal = undefined) => server.stop(signal),
		async start() {
			server = await launch(args.map((arg) => arg.replace(/:0$/, `:${new URL(origin).port}`)));
		},
	};
}

export function makeCertificate(dir) {
	const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
	const names = "subjectAltName=DNS:localhost,DNS:fleet.localhost,IP:127.0.0.1";
	const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost".split(" ");
	execFileSync("openssl", [...request, "-addext", names, "-out", cert, "-keyout", key], { stdio: "pipe" });
	return { cert, key };
}

/** A push service on loopback, with one subscription. It answers with each of `statuses` in turn, and then with 201. */
export async function startPushService({ cert, key }) {
	const [privateKey, auth] = [createECDH("prime256v1"), randomBytes(16).toString("base64url")];
	const keys = { p256dh: privateKey.generateKeys("base64url"), auth };
	const [received, statuses, arrived] = [[], [], new Condition()];
	const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, async (request, response) => {
		const body = await buffer(request);
		const status = statuses.shift() ?? 201;
		const notice = JSON.parse(decrypt(body, { version: "aes128gcm", privateKey, authSecret: auth }));
		if (status === 201) received.push({ ...notice, headers: request.headers });
		response.writeHead(status).end();
		arrived.notify();
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	onTestFinished(() => void server.close().closeAllConnections());
	return {
		subscription: { endpoint: `https://127.0.0.1:${server.address().port}/push`, keys },
		received,
		statuses,
		until: (title) => arrived.until(() => received.find((one) => one.title === title)),
	};
}
