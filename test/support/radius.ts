// Radius, NATS and bare Mesh machines for one test. Each ends with the test.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { pino } from "pino";
import { onTestFinished, test } from "vitest";
import { membershipFile } from "../../mesh/configured.ts";
import { Condition } from "../../protocol/condition.ts";
import { Mesh } from "../../radius/member/mesh.ts";
import { startRadius } from "../../radius/server/server.ts";
import { API_KEY, launchNats, launchRadius, NATS_SERVER } from "./radius-processes.ts";
import { scratchDir } from "./scratch-dir.ts";

export { API_KEY };
export const log = pino({ enabled: false });

export const natsTest = test.skipIf(!NATS_SERVER);

/** A radius inside the test's process. `restart(changes)` brings it back on the same port. */
export async function startTestRadius(chosen = {}) {
	const options = { host: "127.0.0.1", port: 0, apiKey: API_KEY, dataDir: scratchDir(), log, ...chosen };
	let radius = await startRadius(options);
	onTestFinished(() => radius.close());
	const { url } = radius;
	return {
		url,
		dataDir: options.dataDir,
		close: () => radius.close(),
		async restart(changes = {}) {
			await radius.close();
			radius = await startRadius({ ...options, port: Number(new URL(url).port), ...changes });
		},
	};
}

/** A radius process. `stop()` is kill -9, and `start()` brings it back with the same port and data. */
export const startRadiusProcess = ({ env = undefined, dataDir = scratchDir(), ...options } = {}) =>
	restartable((url) => launchRadius({ dataDir, ...options, ...(url && { listen: url.host }) }, env));

export const startNats = () => restartable((url) => launchNats(url ? Number(url.port) : undefined));

async function restartable(launch) {
	const server = await launch(undefined);
	onTestFinished(() => server.stop());
	return Object.assign(server, { start: async () => Object.assign(server, await launch(new URL(server.url))) });
}

/** Lists presence, or posts `body` to another route. */
export async function callRadius(url, route, { token = API_KEY, body = undefined } = {}) {
	const response = await fetch(`${url}/v1/${route}`, {
		method: body === undefined ? "GET" : "POST",
		headers: { authorization: `Bearer ${token}`, connection: "close" },
		body: typeof body === "object" ? JSON.stringify(body) : body,
	});
	return { status: response.status, ...(await response.json()) };
}

/** Points a stopped machine at other radius URLs, such as a proxy's. */
export function setRadiusUrls(stateDir, radiusUrls) {
	const file = membershipFile(stateDir);
	writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), radiusUrls }));
}

/** A Mesh with no supervisor. It echoes what operators send, until `serve` is replaced. */
export function startMachine({ stateDir = scratchDir(), env = {}, timing = {} } = {}) {
	const changed = new Condition();
	const machine = {
		stateDir,
		mesh: undefined,
		peers: [],
		serve: ({ socket }) => socket.pipe(socket),
		until: (look) => changed.until(() => look(machine.mesh), AbortSignal.timeout(30_000)),
		online: () => machine.until(({ link }) => link.status === "up"),
		sees: (name, online = true) =>
			machine.until(({ members }) => members.some((other) => other.name === name && other.online === online)),
		async restart(radiusUrls = undefined) {
			machine.mesh.close();
			if (radiusUrls) setRadiusUrls(stateDir, radiusUrls);
			start();
			await machine.until(({ link }) => link.status !== "connecting");
		},
	};
	function accept(peer) {
		machine.peers.push(peer);
		machine.serve(peer);
	}
	function start() {
		machine.mesh = new Mesh({ stateDir, log, env, timing, accept });
		machine.mesh.subscribe(() => changed.notify());
	}
	start();
	onTestFinished(() => machine.mesh.close());
	return machine;
}

/** A fleet whose admin is `laptop`, with one more machine for each entry of `roles`. */
export async function pairMeshes(
	radiusUrls,
	roles = { box: "worker" },
	{ dirOf = () => scratchDir(), ...options } = {},
) {
	const start = (name) => startMachine({ stateDir: dirOf(name), ...options });
	const fleet = { laptop: start("laptop") };
	await fleet.laptop.mesh.init({ name: "laptop", radiusUrls: [radiusUrls].flat(), apiKey: API_KEY });
	for (const [name, role] of Object.entries(roles)) {
		fleet[name] = start(name);
		await fleet[name].mesh.join({ name, token: (await fleet.laptop.mesh.invite(role)).token });
	}
	const size = Object.keys(fleet).length;
	await Promise.all(Object.values(fleet).map((machine) => machine.until(({ members }) => members.length === size)));
	return fleet;
}

export async function echo(socket, text) {
	socket.write(text);
	return String((await once(socket, "data"))[0]);
}

export const closed = (socket) => socket.closed || new Promise((resolve) => socket.once("close", resolve));
