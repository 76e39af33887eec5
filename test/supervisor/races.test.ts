// Orderings that the fault run found, each pinned at the step that matters.
import { once } from "node:events";
import { mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { appenderAt, noteToModel } from "../../pi/session/write.ts";
import { FleetError } from "../../protocol/errors.ts";
import { statePaths } from "../../state/paths.ts";
import { loadRecords } from "../../state/store.ts";
import { observeHandlers } from "../../supervisor/handlers/observe.ts";
import { agentOrRest } from "../../supervisor/instance/reach.ts";
import { InstanceFactory } from "../../supervisor/local/instance-factory.ts";
import { LocalFleet } from "../../supervisor/local/local-fleet.ts";
import { markPulledIfThere } from "../../supervisor/pull/pull.ts";
import { moveHandlers } from "../../supervisor/transfer/move.ts";
import { unlessRemoved } from "../../supervisor/transfer/site.ts";
import { kill, readSession, startFleet } from "../support/fleet.ts";
import { makeRepository, writeFiles } from "../support/git.ts";
import { listenOnLoopback } from "../support/radius-proxies.ts";
import { startSandbox } from "../support/sandbox.ts";

/**
 * The gate answers at once, but for the one request after each `hold()`, which resolves with the response and the request.
 * A Pi with `args` asks it for /PID as it starts.
 */
async function startGatedFleet() {
	const server = createServer((request, response) => server.emit("held", response, request) || response.end());
	const [fleet, { url }] = await Promise.all([startFleet(), listenOnLoopback(server)]);
	const hook = `module.exports = (pi) => pi.on("session_start", () => fetch("${url}/" + process.pid));`;
	return { fleet, gate: { url, hold: () => once(server, "held") }, args: ["-e", fleet.write("gate.js", hook)] };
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
	const { fleet, gate, args } = await startGatedFleet();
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

test("an instance that is stopped or killed before it was ever online is gone at once, and nobody is left waiting", async () => {
	const { fleet, gate, args } = await startGatedFleet();
	const failed = { status: "rejected", reason: { code: "start_failed" } };

	let starting = gate.hold();
	const stopped = Promise.allSettled([fleet.spawn("scout", { args })]);
	await starting;
	expect(await fleet.client.stop("scout")).toMatchObject({ status: "stopped" });
	expect(await stopped).toMatchObject([failed]);

	starting = gate.hold();
	const killed = Promise.allSettled([fleet.spawn("scout", { args, worktree: true })]);
	const [, { url }] = await starting;
	// As a killed supervisor leaves it. Removing the workspace has to wait for this lock.
	const lock = join(fleet.stateDir, "workspaces/locks", `${fleet.records()[0].workspace.id}.lock`);
	mkdirSync(lock, { recursive: true });
	const waited = fleet.client.wait("scout");
	await fleet.client.list();
	await kill(Number(url.slice(1)));
	expect((await waited).instance.status).toBe("error");
	await expect(fleet.client.resume("scout")).rejects.toMatchObject({ code: "unknown_instance" });

	rmdirSync(lock);
	expect(await killed).toMatchObject([failed]);
	expect(fleet.records()).toEqual([]);
});

/** The supervisor's parts in this process, for orderings within one tick. */
async function startLocalFleet() {
	const { stateDir, project, env } = await startSandbox();
	const paths = statePaths(stateDir);
	for (const dir of [paths.sessions, paths.run]) mkdirSync(dir, { recursive: true });
	const fleet = new LocalFleet(paths, loadRecords(paths), pino({ enabled: false }));
	const instance = fleet.add({
		id: "a",
		label: "a",
		status: "stopped",
		cwd: project,
		createdAt: "",
		args: [],
		cost: 0,
	});
	onTestFinished(() => instance.stop("by request").then(() => fleet.store.flush()));
	return { fleet, instance, env };
}

test("an instance that is told to stop just after a request has reached it is not taken to be at rest", async () => {
	const { instance, env } = await startLocalFleet();
	await instance.start(env);
	const reached = agentOrRest(instance, new AbortController().signal);
	void instance.stop("by request");
	expect(await reached).toBeDefined();
});

test("a start that a removal overtakes says so, and does not ask for the files back", async () => {
	const { fleet, instance, env } = await startLocalFleet();
	instance.update({ sessionFile: join(instance.record.cwd, "deleted.jsonl"), sessionSaved: true });
	await expect(instance.start(env)).rejects.toMatchObject({ code: "bad_session" });

	const started = instance.start(env).catch((error) => error);
	fleet.registry.remove(instance);
	expect(await started).toMatchObject({ code: "unknown_instance", message: '"a" was removed as it started.' });
});

test("a start or an arrival that another move overtakes fails with that cause", async () => {
	const { fleet, instance, env } = await startLocalFleet();
	const started = instance.start(env).catch((error) => error);
	await instance.changed.until(() => instance.record.status === "starting");
	instance.update({ moving: { id: "b", to: "box", by: "desk" } });
	await instance.stop("moving", "to box");
	expect(await started).toMatchObject({ code: "moving" });

	const factory = new InstanceFactory(fleet);
	expect(await factory.settle("late")).toBeUndefined();
	await expect(factory.create({ id: "late" })).rejects.toMatchObject({ code: "aborted" });
});

test("a copy keeps its conversation when its record changes while that arrives, as under a total", async () => {
	const { fleet, instance, env } = await startLocalFleet();
	const { cwd } = instance.record;
	async function* entries() {
		fleet.registry.get("copy").annotate({});
		yield appenderAt(undefined)(noteToModel("from before"));
	}
	const plan = async () => ({ spec: {}, args: [], session: { cwd, entries: entries() } });
	const started = await new InstanceFactory(fleet).create({ id: "copy" }, env, new AbortController().signal, plan);
	await fleet.registry.get("copy").stop("by request");
	expect(readSession(started.instance.sessionFile)[1]).toMatchObject({ content: "from before" });
});

test("a pull, a copy or a removal whose instance is removed half-way says so", async () => {
	const { fleet, gate } = await startGatedFleet();
	const armed = join(fleet.home, "armed");
	const shim = `#!/bin/sh
		case "$*" in *pack-objects*) rm ${armed} 2>/dev/null && node -e 'fetch("${gate.url}")' </dev/null;; esac
		PATH=${fleet.env.PATH} exec git "$@"`;
	fleet.env.PATH = `${dirname(fleet.write("bin/git", shim, { mode: 0o755 }))}:${fleet.env.PATH}`;
	makeRepository(fleet.project, { "a.txt": "a\n" });

	for (const read of [
		() => fleet.client.pull("copy"),
		() => fleet.client.clone("copy", { worktree: true }),
		() => fleet.client.remove("copy"),
	]) {
		writeFiles((await fleet.spawn("copy", { worktree: true })).cwd, { "new.txt": "work\n" });
		fleet.write(armed, "");
		const reading = read().catch((error) => error);
		const [response] = await gate.hold();
		await fleet.client.remove("copy", { force: true });
		response.end();
		expect(await reading).toMatchObject({ code: "unknown_instance", message: expect.stringContaining("was removed") });
	}
});

test("a move waits for a removal that is under way, and then says that the instance is gone", async () => {
	const { fleet, instance } = await startLocalFleet();
	const removal = Promise.withResolvers();
	void fleet.afterRemovals(instance, () => removal.promise.then(() => fleet.forget(instance)));
	const request = { instance: "a", id: "b", to: "box", by: "desk", now: false };

	const moving = moveHandlers({ fleet }).beginMove(request, new AbortController().signal);
	await setImmediate();
	removal.resolve();

	await expect(moving).rejects.toThrow('"a" was removed, so it was not moved.');
});

/** Runs `request` on a workspace whose files have gone, and only then lets the removal forget the instance or give up. */
async function duringRemoval({ forgets }, request) {
	const { fleet, instance } = await startLocalFleet();
	const removal = Promise.withResolvers();
	void fleet.afterRemovals(instance, () => removal.promise.then(() => forgets && fleet.forget(instance)));
	const call = (method, params) =>
		method === "status"
			? observeHandlers({ fleet }).status(params)
			: Promise.reject(new FleetError("workspace_missing", "The folder no longer exists."));
	const located = { site: { name: "box", endpoint: { call } }, instance: instance.record };

	const result = request(located, new AbortController().signal).catch((error) => error);
	await setImmediate();
	removal.resolve();
	return result;
}

test("a read that fails during a removal blames the removal only if that goes through", async () => {
	const read = ({ site, instance }, signal) => unlessRemoved(site.endpoint.call("changes"), site, instance, signal);

	expect(await duringRemoval({ forgets: true }, read)).toMatchObject({ code: "unknown_instance" });
	expect(await duringRemoval({ forgets: false }, read)).toMatchObject({ code: "workspace_missing" });
});

test("work that has landed is never said to have failed without a word of that, whatever befalls its workspace", async () => {
	const mark = (located, signal) => markPulledIfThere(located, { pulled: "tree", landed: true }, signal);

	expect(await duringRemoval({ forgets: true }, mark)).toBeUndefined();
	expect(await duringRemoval({ forgets: false }, mark)).toMatchObject({
		code: "workspace_missing",
		message: "The work has landed, but box did not record that. The folder no longer exists.",
	});
});
