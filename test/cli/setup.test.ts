import { execFileSync, spawn, spawnSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kill, startFleet } from "../support/fleet.ts";
import { hasProgram, openTerminal } from "../support/terminal.ts";

const verdicts = (checks) => Object.fromEntries(checks.map(({ name, status }) => [name, status]));

test("doctor passes a sound machine, and gives each fault its fix", async () => {
	const fleet = await startFleet();
	const doctor = async (env = {}) => JSON.parse((await fleet.start(["doctor", "--json"], { env }).done).stdout);
	chmodSync(fleet.stateDir, 0o755);
	fleet.configure({ maxRunning: "many" });

	const broken = await doctor({ PATH: "/nowhere" });
	expect(broken.ok).toBe(false);
	expect(verdicts(broken.checks)).toEqual({
		Node: "ok",
		Pi: "ok",
		model: "ok",
		starts: "skipped",
		agents: "ok",
		git: "failed",
		permissions: "failed",
		disk: "ok",
		config: "failed",
		supervisor: "ok",
		radius: "skipped",
		sandbox: "skipped",
	});
	// The supervisor that doctor started has this PATH, and has made its directory private.
	await fleet.cli("shutdown");
	chmodSync(fleet.stateDir, 0o755);
	const noPi = await fleet.start(["doctor"], { env: { PI_FLEET_PI: "/nowhere/pi" } }).done;
	expect(noPi.code).toBe(1);
	expect(noPi.stdout).toMatch(/failed +Pi +PI_FLEET_PI names.*\n +Fix: Run `npm install.*\nskipped +model/);
	expect(noPi.stdout).toContain(`chmod 700 ${fleet.stateDir}`);

	await fleet.cli("shutdown");
	fleet.configure({});
	const sound = await fleet.cli("doctor");
	expect(sound).toMatchObject({ code: 0, stdout: expect.stringContaining("2 models: scripted/main, scripted/small") });

	await fleet.cli("shutdown");
	rmSync(join(fleet.agentDir, "models.json"));
	expect((await doctor()).checks.filter(({ status }) => status === "failed")).toEqual([
		{ name: "model", status: "failed", detail: expect.any(String), fix: expect.stringContaining("/login") },
	]);
});

const AWKWARD = `/tmp/a "b" 100% $x & <y>`;
const SECRETS = { OPENAI_API_KEY: "hunter2", HTTPS_PROXY: "http://me:hunter2@127.0.0.1:1" };

test.skipIf(!hasProgram("systemd-analyze"))(
	"systemd accepts the unit, and reads its settings back unchanged",
	async () => {
		const fleet = await startFleet();
		const { stdout, stderr } = await fleet.start(["service", "systemd"], { env: { PI_FLEET_DIR: AWKWARD, ...SECRETS } })
			.done;
		expect(stdout).not.toContain("hunter2");
		expect(stderr).toMatch(/enable-linger.*OPENAI_API_KEY, HTTPS_PROXY/s);
		const verified = spawnSync("systemd-analyze", ["verify", "--user", fleet.write("pi-fleet.service", stdout)], {
			env: { ...fleet.env, XDG_RUNTIME_DIR: fleet.home, SYSTEMD_LOG_LEVEL: "debug" },
			encoding: "utf8",
		});
		expect(verified.status).toBe(0);
		expect(verified.stderr).not.toMatch(/pi-fleet\.service:\d+:/);
		for (const setting of [`Environment: PI_FLEET_DIR=${AWKWARD}\n`, "KillMode: process", "Restart: on-failure"])
			expect(verified.stdout).toContain(setting);
	},
);

test.skipIf(!hasProgram("python3"))(
	"the plist's command and environment alone run a supervisor that can spawn",
	async () => {
		const fleet = await startFleet();
		const env = { PATH: `relative:${AWKWARD}:${fleet.env.PATH}`, ...SECRETS };
		const { stdout } = await fleet.start(["service", "launchd"], { env }).done;
		const toJson = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";
		const plist = JSON.parse(execFileSync("python3", ["-c", toJson], { input: stdout, encoding: "utf8" }));
		expect(plist).toMatchObject({ RunAtLoad: true, AbandonProcessGroup: true });
		expect(plist.EnvironmentVariables).toEqual({
			HOME: fleet.home,
			LANG: "C.UTF-8",
			PATH: `${AWKWARD}:${fleet.env.PATH}`,
			PI_FLEET_DIR: fleet.stateDir,
			PI_OFFLINE: "1",
			PI_RADIUS_URL: fleet.env.PI_RADIUS_URL,
		});

		const [program, ...args] = plist.ProgramArguments;
		const daemon = spawn(program, args, {
			env: plist.EnvironmentVariables,
			cwd: "/",
			stdio: ["ignore", "pipe", "ignore"],
		});
		try {
			await new Promise((listening) => daemon.stdout.once("data", listening));
			expect(fleet.supervisorPid()).toBe(daemon.pid);
			await fleet.spawn("served");
			await fleet.client.stop("served");
		} finally {
			await kill(daemon.pid);
		}
	},
);

const HOSTILE_LABEL = "fix: $(touch pwned) it's";

function writeRecords(fleet) {
	const records = ["alpha", "beta", HOSTILE_LABEL, "bell\x07"].map((label, index) => ({
		id: `id-${index}`,
		label,
		status: "stopped",
		cwd: fleet.project,
		createdAt: new Date(index).toISOString(),
	}));
	fleet.write(join(fleet.stateDir, "instances.json"), JSON.stringify(records));
}

test("completion knows each place on the line, starts no supervisor, and does not wait for a frozen one", async () => {
	const fleet = await startFleet();
	writeRecords(fleet);
	const complete = async (line, word) =>
		(await fleet.cli("__complete", "--", `pi-fleet ${line}`, word)).stdout.split("\n").filter(Boolean);
	for (const [line, word, expected] of [
		["--json att", "att", ["attach"]],
		["help doc", "doc", ["doctor"]],
		["spawn --label x --thinking=m", "m", ["minimal", "medium", "max"]],
		["stop alpha --al", "--al", ["--all"]],
		["stop alpha b", "b", ["beta"]],
		["prompt --timeout 5 alpha,b", "alpha,b", ["alpha,beta"]],
		["prompt alpha ", "", []],
		["status id", "id", ["id-3"]],
		["status fix:", "", ["\\ \\$\\(touch\\ pwned\\)\\ it\\'s"]],
		['status "fix: ', "fix: ", ["fix: \\$(touch pwned) it's"]],
	])
		expect(await complete(line, word), line).toEqual(expected);
	expect(fleet.processes()).toEqual([]);

	await fleet.client.list();
	await kill(fleet.supervisorPid(), "SIGSTOP");
	const whileFrozen = await complete("attach a", "a");
	await kill(fleet.supervisorPid(), "SIGCONT");
	expect(whileFrozen).toEqual(["alpha"]);
});

for (const [name, flags, load] of [
	["bash", ["--norc"], 'eval "$(pi-fleet completion bash)"'],
	["zsh", ["-f"], 'autoload compinit; compinit -u; eval "$(pi-fleet completion zsh)"'],
	["fish", ["--no-config"], "pi-fleet completion fish | source"],
]) {
	test.skipIf(!hasProgram(name) || !hasProgram("tmux"))(
		`Tab in ${name} completes commands, files and any label`,
		async () => {
			const fleet = await startFleet();
			writeRecords(fleet);
			const terminal = await openTerminal(fleet, { shell: [name, ...flags], columns: 160 });
			await terminal.enter(`${load}; echo loaded`);
			await terminal.shows(/^loaded$/m);
			terminal.type("pi-fleet spa\t--cwd proj\t");
			await terminal.shows("pi-fleet spawn --cwd project/");
			terminal.press("C-u");
			terminal.type("pi-fleet status fi\t");
			await terminal.shows("pwned");
			terminal.press("Enter");
			await terminal.shows(/^id +id-2$/m);
			expect(existsSync(join(fleet.home, "pwned"))).toBe(false);
		},
	);
}
