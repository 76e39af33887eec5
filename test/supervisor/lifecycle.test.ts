import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { isRunning, kill, readSession, startFleet } from "../support/fleet.ts";
import { DETACH } from "../support/sandbox.ts";

test("an instance is spawned, prompted, stopped, resumed and removed from the command line", async () => {
	const fleet = await startFleet();
	const spawned = await fleet.cli(
		"spawn",
		"--model",
		"scripted/small",
		"--",
		"--tools",
		"read",
		"--append-system-prompt",
		"Be brief.",
	);
	const label = spawned.stdout.trim();
	expect(label).toMatch(/^[a-z]+-[a-z]+$/);
	expect(await fleet.cli("prompt", label, "one")).toEqual({ code: 0, stdout: "echo: one\n", stderr: "" });
	expect((await fleet.cli("list")).stdout).toMatch(
		new RegExp(`${label} +\\w{8} +idle +answered +scripted/small +\\$0.002`),
	);

	await fleet.client.rpc(label, { type: "set_model", provider: "scripted", modelId: "main" });
	const { id, pid, agentPid, sessionFile } = await fleet.client.status(label);
	expect(await fleet.json("stop", id.slice(0, 6))).toMatchObject({
		ok: true,
		instance: { status: "stopped", reason: "by request" },
	});
	expect([pid, agentPid].filter(isRunning)).toEqual([]);
	expect((await fleet.cli("logs", label)).stdout).toBe("\nuser: one\n\nassistant: echo: one\n");
	expect(await fleet.json("prompt", label, "lost")).toMatchObject({ ok: false, code: "not_running" });

	await fleet.cli("resume", label);
	await fleet.client.prompt(label, "two");
	const turn = await fleet.model.nextTurn("two");
	expect(turn.textsOf("user")).toEqual(["one", "two"]);
	expect([turn.request.model, turn.toolNames]).toEqual(["main", ["read"]]);
	expect(turn.system).toContain("Be brief.");
	expect(await fleet.client.status(label)).toMatchObject({ cost: 0.004, sessionFile });

	expect((await fleet.cli("rm", label)).code).toBe(0);
	expect(fleet.records()).toEqual([]);
	expect(readFileSync(sessionFile, "utf8")).toContain("echo: two");
});

test("rm refuses an instance with work in hand, unless forced", async () => {
	const fleet = await startFleet();
	await fleet.spawn("busy");
	const outcome = fleet.client.prompt("busy", "hold");
	await fleet.model.nextTurn("hold");

	expect(await fleet.json("rm", "busy")).toMatchObject({ code: "still_running" });
	expect(await fleet.json("rm", "busy", "--force")).toMatchObject({ ok: true });
	expect(await outcome).toMatchObject({ kind: "interrupted" });
});

test("state is private, and the client's environment reaches Pi but never the disk", async () => {
	const fleet = await startFleet({ config: { envCommand: "echo export FROM_VAULT=vault-$((6 * 7))" } });
	await fleet.client.list();
	const env = { MY_KEY: "hunter2", PI_SESSION_ID: "outer", PI_FLEET_SUBAGENT_DEPTH: "1", PI_FLEET_TAGS: "outer" };
	await fleet.start(["spawn", "--label", "keyed"], { env }).done;
	await fleet.killSupervisor();
	const crashed = await fleet.client.status("keyed");
	await kill(crashed.pid);

	const { pid } = await fleet.until("keyed", (now) => now.status === "online" && now.pid !== crashed.pid);
	const environ = readFileSync(`/proc/${pid}/environ`, "utf8");
	expect(environ).toContain("MY_KEY=hunter2");
	expect(environ).toContain("FROM_VAULT=vault-42");
	expect(environ).not.toMatch(/outer|SUBAGENT_DEPTH/);
	// The link to the installed package is not followed: those files are not state.
	const namesIn = (folder) =>
		readdirSync(join(fleet.stateDir, folder), { withFileTypes: true })
			.filter((entry) => !(entry.isSymbolicLink() && entry.name === "current"))
			.flatMap((entry) => [
				join(folder, entry.name),
				...(entry.isDirectory() ? namesIn(join(folder, entry.name)) : []),
			]);
	for (const name of namesIn(".").filter((found) => found !== "config.json")) {
		const path = join(fleet.stateDir, name);
		const stats = statSync(path, { throwIfNoEntry: false });
		// The supervisor may have renamed a temporary file into place meanwhile.
		if (!stats || /\.\d{6,}$/.test(name)) continue;
		expect([name, stats.mode & 0o777]).toEqual([name, stats.isDirectory() || name === "bin/pi-fleet" ? 0o700 : 0o600]);
		if (stats.isFile()) expect(readFileSync(path, "utf8")).not.toMatch(/hunter2|vault-42/);
	}
});

test("bad input gets one clear error and leaves no instance, session or process", async () => {
	const fleet = await startFleet();
	const oldPi = fleet.write("old/pi", "#!/bin/sh\necho 0.74.2\n", { mode: 0o755 });
	const asksAtStart = fleet.write(
		"ask.js",
		`module.exports = (pi) => pi.on("session_start", (_, ctx) => ctx.ui.confirm("Ready?", ""));`,
	);
	mkdirSync(join(fleet.home, "no-keys"));
	const cases = [
		[["--cwd", "nowhere"], {}, "cwd_missing", /project\/nowhere does not exist/],
		[["--session", "gone.jsonl"], {}, "bad_session", /no session file/],
		[["--session", oldPi], {}, "bad_session", /not a Pi session/],
		[["--model", "nobody/nothing"], {}, "model_unavailable", /nobody\/nothing/],
		[["--model", "anthropic/claude-haiku-4-5"], {}, "model_unavailable", /no API key for the model anthropic/],
		[[], { PI_CODING_AGENT_DIR: join(fleet.home, "no-keys") }, "model_unavailable", /no API key for any model/],
		[[], { PI_FLEET_PI: oldPi }, "pi_too_old", /is Pi 0.74.2, and pi-fleet needs 1.9.1/],
		[[], { PI_FLEET_PI: "/no/such/pi" }, "pi_not_found", /\/no\/such\/pi/],
		[["--", "--api-key", "secret"], {}, "bad_request", /--api-key/],
		[["--", "--no-such-flag"], {}, "start_failed", /no-such-flag/],
		[["--", "-e", asksAtStart], {}, "start_failed", /opened the dialog "Ready\?"/],
		[["--label", "x".repeat(129)], {}, "bad_request", /limit of 128/],
		[["--label", "box:api"], {}, "bad_request", /machine:instance/],
		[[], { PI_FLEET_DIR: join(fleet.home, "d".repeat(100)) }, "socket_path_too_long", /allows 10\d/],
	];
	for (const [args, env, code, message] of cases) {
		const result = await fleet.start(["--json", "spawn", ...args], { env }).done;
		expect([args, JSON.parse(result.stdout)]).toMatchObject([
			args,
			{ ok: false, type: "error", code, error: expect.stringMatching(message) },
		]);
		expect(result.code).toBe(code === "bad_request" ? 2 : 1);
	}
	expect((await fleet.client.list()).instances).toEqual([]);
	expect(["instances", "sessions", "run"].flatMap((dir) => readdirSync(join(fleet.stateDir, dir)))).toEqual([]);
	expect(fleet.processes().map(({ pid }) => pid)).toEqual([fleet.supervisorPid()]);
});

test("an invalid config is named, whether or not a supervisor is running", async () => {
	const fleet = await startFleet({ config: { sleepAfterSeconds: "5" } });
	const refused = await fleet.cli("spawn");
	expect(refused.code).toBe(1);
	expect(refused.stderr).toMatch(/^pi-fleet: \S+config.json is invalid: .*sleepAfterSeconds.*\nCorrect the file.*\n$/);

	fleet.write(join(fleet.stateDir, "config.json"), '\ufeff{\r\n  "warmSpares": 0\r\n}\r\n');
	expect((await fleet.cli("list")).code).toBe(0);
	fleet.write(join(fleet.stateDir, "config.json"), "{ oops");
	await expect(fleet.spawn("a")).rejects.toMatchObject({ code: "bad_config" });
});

test("with an unreadable config and no supervisor, an instance can still be aborted and stopped", async () => {
	const fleet = await startFleet();
	await fleet.spawn("a");
	await fleet.beginLongBash("a");
	const file = fleet.write(join(fleet.stateDir, "config.json"), "{ oops");
	await fleet.killSupervisor();
	const warned = { code: 0, stderr: expect.stringMatching(/^Warning: \S+config\.json/) };
	expect(await fleet.cli("abort", "a")).toMatchObject({ ...warned, stdout: "Aborted a.\n" });

	rmSync(file);
	mkdirSync(file);
	await fleet.killSupervisor();
	const stopped = await fleet.cli("stop", "--all");
	rmSync(file, { recursive: true });
	expect(stopped).toMatchObject({ ...warned, stdout: "Stopped a.\n" });
});

test("of two spawns with one label, one wins", async () => {
	const fleet = await startFleet();
	const results = await Promise.allSettled([fleet.spawn("api"), fleet.spawn("api")]);
	expect(results.map(({ reason }) => reason?.code).sort()).toEqual(["label_taken", undefined]);
	expect(fleet.records().map(({ label }) => label)).toEqual(["api"]);
});

test("a deleted working directory offers --cwd, and the conversation carries on there", async () => {
	const fleet = await startFleet();
	const [first, second] = ["first", "second"].map((name) => join(fleet.home, name));
	for (const dir of [first, second]) mkdirSync(dir);
	const { sessionFile } = await fleet.spawn("nomad", { cwd: first });
	await fleet.client.prompt("nomad", "remember me");
	await fleet.client.stop("nomad");
	rmSync(first, { recursive: true });

	const refused = await fleet.cli("resume", "nomad");
	expect(refused.stderr).toMatch(/first does not exist\.\n.*--cwd/);
	await fleet.cli("resume", "nomad", "--cwd", second);
	expect((await fleet.client.prompt("nomad", "run: pwd")).text).toBe(`ran: ${second}`);
	expect((await fleet.model.nextTurn("pwd")).textsOf("user")[0]).toBe("remember me");
	expect(existsSync(sessionFile)).toBe(true);

	rmSync((await fleet.client.stop("nomad")).sessionFile);
	await expect(fleet.client.resume("nomad")).rejects.toMatchObject({ code: "bad_session" });
});

test("spawn --session continues a copy of a version 1 file with a BOM, CRLF and a torn last line", async () => {
	const fleet = await startFleet();
	const timestamp = "2025-01-01T00:00:00.000Z";
	const usage = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost: { total: 0 } };
	const assistant = {
		role: "assistant",
		provider: "scripted",
		model: "main",
		api: "openai-completions",
		usage,
		stopReason: "toolUse",
	};
	const lines = [
		{ type: "session", id: "old", timestamp, cwd: "/gone" },
		{ type: "message", timestamp, message: { role: "user", content: "from long ago", timestamp: 1 } },
		{
			type: "message",
			timestamp,
			message: { ...assistant, content: [{ type: "toolCall", id: "c1", name: "bash", arguments: {} }], timestamp: 2 },
		},
	];
	const original = `\ufeff${lines.map((line) => JSON.stringify(line)).join("\r\n")}\r\n\r\n{"type":"mess`;
	const file = fleet.write("old.jsonl", original);

	const { instance } = await fleet.json("spawn", "--session", file);
	await fleet.client.prompt(instance.id, "and now");
	expect((await fleet.model.nextTurn()).textsOf("user")).toEqual(["from long ago", "and now"]);
	expect(readSession(instance.sessionFile)[0]).toMatchObject({ version: 3, cwd: fleet.project, parentSession: file });
	expect(readFileSync(file, "utf8")).toBe(original);

	const damaged = readFileSync(instance.sessionFile, "utf8").split("\n").with(2, "{ damaged").join("\n");
	await expect(fleet.spawn("b", { session: fleet.write("damaged.jsonl", damaged) })).rejects.toThrow(
		/Line 3 of .* is damaged/,
	);
});

test("an extension whose start hook takes 20 s comes online", async () => {
	const fleet = await startFleet();
	const slow = fleet.write(
		"slow.js",
		`module.exports = (pi) => pi.on("session_start", () => new Promise((done) => setTimeout(done, 20_000)));`,
	);
	const spawning = fleet.spawn("slow", { args: ["-e", slow] });
	await fleet.spawn("quick");
	expect(await fleet.client.status("slow")).toMatchObject({ status: "starting" });
	expect(await spawning).toMatchObject({ status: "online" });
});

test("stop ends a Pi that ignores SIGTERM, and the jobs it left, however they detached", async () => {
	const fleet = await startFleet();
	const { pid } = await fleet.spawnExtended("stubborn");
	const jobs = `sleep 600 >/dev/null 2>&1 & echo $!; ${DETACH} sh -c 'trap "" TERM; echo $$; exec sleep 600 >/dev/null 2>&1' &`;
	const pids = (await fleet.client.prompt("stubborn", `run: ${jobs} sleep 0.2`)).text.match(/\d+/g).map(Number);
	await fleet.client.prompt("stubborn", "/deaf");
	expect([pid, ...pids].filter(isRunning)).toHaveLength(3);

	await fleet.client.stop("stubborn");
	expect([pid, ...pids].filter(isRunning)).toEqual([]);
});

test("a supervisor and an instance that were started from an instance's bash call outlive it", async () => {
	const fleet = await startFleet();
	const { agentPid } = await fleet.spawn("outer");
	await fleet.client.submit("outer", "hold");
	const turn = await fleet.model.nextTurn("hold");
	fleet.client.close();
	await fleet.killSupervisor();

	// The second command is still running, and still the supervisor's ancestor, when its instance is stopped.
	const command = `node ${FLEET_BIN} spawn --label inner --prompt first && node ${FLEET_BIN} prompt inner 'hold on'`;
	turn.callTool("bash", { command });
	const innerTurn = await fleet.model.nextTurn("hold on");
	const supervisor = fleet.supervisorPid();
	await fleet.cli("stop", "outer");

	expect([isRunning(agentPid), isRunning(supervisor)]).toEqual([false, true]);
	innerTurn.reply("still here");
	expect((await fleet.cli("wait", "inner")).stdout).toBe("still here\n");
});
