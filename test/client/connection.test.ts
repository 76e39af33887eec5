import { mkdirSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { FleetClient } from "../../client/index.ts";
import { SUPERVISOR_API } from "../../protocol/api/supervisor-api.ts";
import { FleetError } from "../../protocol/errors.ts";
import { serve } from "../../protocol/peer/serve.ts";
import { listenAt } from "../../protocol/peer/unix.ts";
import { statePaths } from "../../state/paths.ts";
import { startSandbox } from "../support/sandbox.ts";

test("a move whose link is lost at every try is reported as in doubt, not as refused", async () => {
	const { env, stateDir } = await startSandbox();
	function transfer() {
		throw new FleetError("disconnected", "The connection closed.");
	}
	const server = createServer((socket) => serve(socket, SUPERVISOR_API, { transfer }));
	mkdirSync(stateDir, { recursive: true });
	await listenAt(server, statePaths(stateDir).socket);
	const client = new FleetClient({ env, start: false });
	onTestFinished(() => {
		client.close();
		server.close();
	});
	await expect(client.move("api", "box")).rejects.toMatchObject({ code: "outcome_unknown" });
});

test("following a conversation backs off when its events end at once, again and again", async () => {
	const { env, stateDir } = await startSandbox();
	const cursor = { run: "one", seq: 0 };
	const instance = {
		id: "a",
		label: "a",
		machine: "m",
		address: "a",
		status: "online",
		cwd: "/",
		cost: 0,
		createdAt: "",
	};
	const askedAtMs = [];
	const handlers = {
		history: () => [{ entries: [], cursor }],
		track: () => [instance],
		events() {
			askedAtMs.push(performance.now());
			return [];
		},
	};
	const server = createServer((socket) => serve(socket, SUPERVISOR_API, handlers));
	mkdirSync(stateDir, { recursive: true });
	await listenAt(server, statePaths(stateDir).socket);
	const client = new FleetClient({ env, start: false });
	onTestFinished(() => {
		client.close();
		server.close();
	});
	for await (const _ of client.conversation("a", { follow: true })) if (askedAtMs.length === 7) break;
	expect(askedAtMs[6] - askedAtMs[5]).toBeGreaterThan(300);
});
