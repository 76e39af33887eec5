// Orderings that the fault run found, each pinned at the step that matters.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kill, startFleet } from "../support/fleet.ts";
import { listenOnLoopback } from "../support/radius-proxies.ts";

/** A server that answers at once, but for the one request after each `hold()`, which resolves with its response. */
async function startGate() {
	const server = createServer((request, response) => server.emit("held", response, request) || response.end());
	return { ...(await listenOnLoopback(server)), hold: () => once(server, "held") };
}

test("a prompt that is sent again is neither run again nor refused, with its outcome damaged or its instance stopping", async () => {
	const fleet = await startFleet();
	const { id, agentPid } = await fleet.spawn("scout");
	await fleet.client.prompt("scout", "once", { commandId: "first" });
	writeFileSync(join(fleet.stateDir, "instances", id, "outcomes/first.json"), "");
	await expect(fleet.client.prompt("scout", "once", { commandId: "first" })).rejects.toMatchObject({
		code: "outcome_unknown",
	});

	await fleet.client.prompt("scout", "twice", { commandId: "second" });
	await kill(agentPid, "SIGSTOP");
	const stopped = fleet.client.stop("scout");
	await fleet.until("scout", ({ status }) => status === "stopping");
	const repeated = fleet.client.prompt("scout", "twice", { commandId: "second" });
	await fleet.client.list();
	await kill(agentPid, "SIGCONT");

	expect(await repeated).toMatchObject({ kind: "answered", text: "echo: twice" });
	expect(fleet.model.turns).toHaveLength(2);
	await stopped;
});

test("a Pi that is killed as it restarts is restarted again, and a stop calls off a restart that is being prepared", async () => {
	const [fleet, gate] = await Promise.all([startFleet(), startGate()]);
	const hook = `export default (pi) => pi.on("session_start", () => fetch("${gate.url}/" + process.pid));`;
	const args = ["-e", fleet.write("gate.js", hook)];

	// One that was never online is removed instead, and whoever waits for it is told.
	const [firstStart, stillborn] = [gate.hold(), fleet.spawn("scout", { args })];
	const [, first] = await firstStart;
	const told = Promise.allSettled([stillborn, fleet.client.wait("scout")]);
	await fleet.client.list();
	await kill(Number(first.url.slice(1)));
	expect(await told).toMatchObject([
		{ reason: { code: "start_failed" } },
		{ value: { instance: { status: "error" } } },
	]);

	const { pid } = await fleet.spawn("scout", { args });
	await fleet.client.submit("scout", "hold");
	const queued = await fleet.client.submit("scout", "queued");
	await fleet.model.nextTurn("hold");

	const restarting = gate.hold();
	await kill(pid);
	const [, { url }] = await restarting;
	const waiting = fleet.client.prompt("scout", "waiting");
	await fleet.client.list();
	await kill(Number(url.slice(1)));
	expect([(await fleet.client.outcome(queued)).text, (await waiting).text]).toEqual(["echo: queued", "echo: waiting"]);

	fleet.configure({ envCommand: `node -e 'fetch("${gate.url}")'` });
	const preparing = gate.hold();
	await kill((await fleet.client.status("scout")).pid);
	const [response] = await preparing;
	await fleet.client.stop("scout");
	const late = fleet.client.prompt("scout", "late");
	await fleet.client.list();
	response.end();
	await expect(late).rejects.toThrow(/stopped/);
	expect(await fleet.client.status("scout")).toMatchObject({ status: "stopped", reason: "by request" });
});
