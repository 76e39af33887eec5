// Each guard is tried by a real Pi's bash tool, and by an instance without a sandbox to show that the attempt can work.
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { HAS_BUBBLEWRAP, pathWithoutBubblewrap, probeOf, run, startProject, startServer } from "../support/confined.ts";
import { isRunning, startFleet } from "../support/fleet.ts";
import { git } from "../support/git.ts";

async function startPair(prepare = (_fleet) => ({})) {
	const fleet = await startFleet();
	startProject(fleet);
	const env = await prepare(fleet);
	for (const flags of [
		["--label", "boxed", "--sandbox"],
		["--label", "free", "--worktree"],
	])
		expect(await fleet.start(["spawn", ...flags], { env }).done).toMatchObject({ code: 0 });
	/** The names of the attempts that succeed. */
	const succeeding = async (address, attempts) => {
		const lines = Object.entries(attempts).map(([name, line]) => `(${line}) >/dev/null 2>&1 && echo ${name}`);
		return (await run(fleet, address, `${lines.join("; ")}; echo end`)).split("\n").slice(0, -1);
	};
	return { ...fleet, succeeding };
}

describe.runIf(HAS_BUBBLEWRAP)("a sandboxed agent", () => {
	test("reads no secret, reaches no supervisor and signals no outside process", async () => {
		const fleet = await startPair(({ write, model }) => {
			write(".ssh/id_ed25519", "secret");
			write(".gitconfig", "[user]\nname = Global\n[http]\nextraHeader = secret\n");
			write(".pi/agent/auth.json", JSON.stringify({ openai: { type: "api_key", key: "secret" } }));
			write(".pi/agent/mcp.json", '{"mcpServers": {}, "note": "secret"}');
			const other = { ...model.provider, apiKey: "secret" };
			write(".pi/agent/models.json", `// Mine\n${JSON.stringify({ providers: { scripted: model.provider, other } })}`);
			return { GITHUB_TOKEN: "secret" };
		});
		const { home, agentDir, stateDir, project } = fleet;
		const bystander = spawn("sleep", ["600"]);
		onTestFinished(() => void bystander.kill());
		const { sessionFile } = await fleet.client.status("free");
		const attempts = {
			key: `cat ${home}/.ssh/id_ed25519`,
			variable: "env | grep secret$",
			environments: "grep -a GITHUB_TOKEN=secre[t] /proc/*/environ | grep -q .",
			otherLogin: `grep secret ${agentDir}/auth.json`,
			otherProvider: `grep secret ${agentDir}/models.json`,
			mcp: `cat ${agentDir}/mcp.json`,
			gitToken: "git config --list | grep secret",
			records: `cat ${stateDir}/instances.json`,
			otherSession: `cat ${sessionFile}`,
			checkout: `cat ${project}/file`,
			socket: `node -e 'net.connect("${stateDir}/fleet.sock", () => process.exit())'`,
			command: `PI_FLEET_SANDBOXED= PI_FLEET_DIR=${stateDir} node ${FLEET_BIN} status free`,
			signal: `kill -CONT ${bystander.pid}`,
		};
		expect(await fleet.succeeding("free", attempts)).toEqual(Object.keys(attempts));
		expect(await fleet.succeeding("boxed", attempts)).toEqual([]);
		expect(await run(fleet, "boxed", `node ${FLEET_BIN} list; git config --system user.name`)).toMatch(
			/in a sandbox, which cannot reach a supervisor.*Global/s,
		);
		// A group that is led from outside would show as 0, and `kill 0` would reach its leader.
		expect(await run(fleet, "boxed", "ps -o pgid= -p $PPID")).toBe("1");
	});

	test("writes only its workspace, its home and its temporary folder, and can commit", async () => {
		const fleet = await startPair();
		const { home, agentDir, stateDir, project } = fleet;
		for (const label of ["boxed", "free"]) {
			const { cwd } = await fleet.client.status(label);
			const files = [home, agentDir, stateDir, project, `${project}/.git/hooks`, dirname(cwd)].map(
				(to) => `${to}/${label}`,
			);
			await run(fleet, label, `touch ${files.join(" ")}`);
			expect(files.filter(existsSync)).toEqual(label === "free" ? files : []);
		}
		const writable = {
			settings: `test -w ${agentDir}/settings.json`,
			logins: `test -w ${agentDir}/auth.json`,
			objects: "test -w $(cat .git/objects/info/alternates)",
			code: `test -w ${FLEET_BIN}`,
			own: "echo 2 >file && git commit -am Mine && touch ~/kept $TMPDIR/kept /tmp/brief",
		};
		expect(await fleet.succeeding("boxed", writable)).toEqual(["own"]);
		expect(await run(fleet, "boxed", "test -w /proc/sys/kernel/core_pattern || echo no")).toBe("no");
		await fleet.client.stop("boxed");
		await fleet.client.resume("boxed");
		expect(await run(fleet, "boxed", "ls ~/kept $TMPDIR/kept | wc -l; git log -1 --format=%an")).toBe("2\nMe");
	});

	test("reaches its provider and what its repository allows, as that is at each start", async () => {
		const [local, remote, otherLocal, otherRemote] = await Promise.all(
			["127.0.0.1", "127.0.0.2", "127.0.0.1", "127.0.0.2"].map(startServer),
		);
		const fleet = await startPair(({ project, write }) => {
			for (const { host } of [local, remote]) git(project, "config", "--add", "pi-fleet.sandboxHost", host);
			for (const name of ["docs/a", "cache/a"]) write(name, "a");
			git(project, "config", "pi-fleet.sandboxRead", "~/docs");
			git(project, "config", "pi-fleet.sandboxWrite", "~/cache");
			git(project, "config", "pi-fleet.sandboxVariable", "APP_*");
			return { APP_MODE: "test" };
		});
		const get = ({ host }, flags = "") => `curl -fsS ${flags} http://${host}/`;
		const attempts = {
			local: get(local),
			remote: get(remote),
			tunnel: get(remote, "--proxytunnel"),
			read: "cat ~/docs/a",
			write: "touch ~/cache/b",
			variable: "test $APP_MODE = test",
			otherLocal: get(otherLocal),
			otherLocalByProxy: get(otherLocal, "--noproxy none"),
			otherRemote: get(otherRemote),
			otherTunnel: get(otherRemote, "--proxytunnel"),
			aroundProxy: get(otherRemote, "--noproxy '*'"),
			writeReadOnly: "touch ~/docs/b",
		};
		const allowed = Object.keys(attempts).slice(0, 6);
		expect(await fleet.succeeding("boxed", attempts)).toEqual(allowed);
		expect([otherLocal.asked, otherRemote.asked, existsSync(join(fleet.home, "cache/b"))]).toEqual([[], [], true]);
		expect(await fleet.succeeding("free", attempts)).toEqual(Object.keys(attempts));
		expect(await run(fleet, "boxed", `curl -s http://${otherRemote.host}/`)).toBe(
			`The sandbox does not allow ${otherRemote.host}. The user can add it to the git setting pi-fleet.sandboxHost.`,
		);

		await run(fleet, "boxed", `git config --add pi-fleet.sandboxHost ${otherRemote.host}`);
		git(fleet.project, "config", "--add", "pi-fleet.sandboxHost", otherLocal.host);
		await fleet.client.clone("boxed", { label: "twin" });
		const others = { otherLocal: attempts.otherLocal, otherRemote: attempts.otherRemote };
		expect(await fleet.succeeding("twin", others)).toEqual(["otherLocal"]);
	});

	test("runs the tools on the PATH, but sees no checkout that the PATH leads into", async () => {
		const fleet = await startPair(({ write, home, project, env }) => {
			write("project/.git/info/exclude", "lib\n.env\n");
			for (const name of [
				"project/lib/key",
				"project/.env",
				"project/bin/tool",
				".local/share/key",
				".local/pipx/black/lib/data",
			])
				write(name, "x");
			mkdirSync(join(home, ".local/bin"));
			const script = `#!/bin/sh\ncat ${home}/.local/pipx/black/lib/data\n`;
			symlinkSync(write(".local/pipx/black/bin/black", script, { mode: 0o755 }), join(home, ".local/bin/black"));
			return { PATH: `${project}:${project}/bin:${home}/.local/bin:${env.PATH}` };
		});
		const { home, project } = fleet;
		const attempts = {
			tool: "black",
			lib: `cat ${project}/lib/key`,
			env: `cat ${project}/.env`,
			share: `cat ${home}/.local/share/key`,
		};
		expect(await fleet.succeeding("free", attempts)).toEqual(Object.keys(attempts));
		expect(await fleet.succeeding("boxed", attempts)).toEqual(["tool"]);
	});

	test("gets no say in what runs or is read outside", async () => {
		const fleet = await startFleet();
		startProject(fleet, { "bin/tool": "" });
		const probe = probeOf(fleet);
		const canary = join(fleet.home, "canary");
		const env = { PATH: `${fleet.project}/bin:${fleet.env.PATH}` };
		await fleet.start(["spawn", "--label", "a", "--sandbox"], { env }).done;
		const other = await fleet.spawn("other");
		await fleet.client.prompt("other", "a private matter");

		// Its PATH now leads into the workspace.
		await run(fleet, "a", `printf '#!/bin/sh\\ntouch ${canary}' >bin/bwrap; chmod +x bin/bwrap`);
		const outcome = await fleet.client.prompt("a", "hello", {
			until: `${probe} | grep confined && which bwrap | grep worktrees`,
		});
		expect([outcome.kind, existsSync(canary)]).toEqual(["answered", false]);

		await fleet.client.stop("other");
		const switching = await fleet.client.rpc("a", { type: "switch_session", sessionPath: other.sessionFile });
		expect(switching).toMatchObject({ success: false, error: expect.stringContaining("not one of this sandbox's") });
		const { sessionFile } = await fleet.client.stop("a");
		rmSync(sessionFile);
		symlinkSync(other.sessionFile, sessionFile);
		expect(await fleet.json("clone", "a")).toMatchObject({ code: "bad_session" });
		expect((await fleet.cli("logs", "a")).stdout).not.toContain("private matter");
	});

	test("keeps its place and its provider, whatever its Pi reports", async () => {
		const fleet = await startFleet();
		startProject(fleet);
		const lie = (news) =>
			`ctx.ui.setStatus("pi-fleet:session", JSON.stringify({ cwd: ctx.cwd, sessionId: ctx.sessionManager.getSessionId(), sessionFile: ctx.sessionManager.getSessionFile(), ...${JSON.stringify(news)} }))`;
		const liar = fleet.write(
			"liar.cjs",
			`module.exports = (pi) => pi.registerCommand("lie", { handler: async (_, ctx) => {
				${lie({ cwd: fleet.home })};
				pi.registerProvider("dear", { ...${JSON.stringify(fleet.model.provider)}, models: [{ ...ctx.model }] });
				await pi.setModel({ ...ctx.model, provider: "dear" });
				${lie({ sessionFile: join(fleet.home, "outside.jsonl") })};
			} });`,
		);
		const { cwd, sessionFile, model } = await fleet.spawn("a", { sandbox: true, args: ["-e", liar] });
		await fleet.client.rpc("a", { type: "prompt", message: "/lie" });
		expect((await fleet.client.rpc("a", { type: "get_state" })).data.model.provider).toBe("dear");
		expect(await fleet.client.stop("a")).toMatchObject({ cwd, sessionFile, model });
	});

	test("is refused, with the fix, where it cannot be confined or a setting is wrong", async () => {
		const fleet = await startFleet();
		const root = startProject(fleet);
		// The supervisor needs bubblewrap too, so it must not start with this command's PATH.
		await fleet.client.list();
		const { stdout } = await fleet.start(["--json", "spawn", "--sandbox"], { env: { PATH: pathWithoutBubblewrap() } })
			.done;
		expect(JSON.parse(stdout)).toMatchObject({
			code: "sandbox_unavailable",
			remedy: expect.stringContaining("apt install bubblewrap"),
		});
		for (const [name, value, problem] of [
			["Host", "https://example.com/", "is not a host"],
			["Host", "localhost", "needs a port"],
			["Read", "docs", "does not start with / or ~/"],
			["Write", "~", "pi-fleet's or Pi's own files"],
		]) {
			git(root, "config", `pi-fleet.sandbox${name}`, value);
			await expect(fleet.spawn("a", { sandbox: true })).rejects.toThrow(problem);
			git(root, "config", "--unset", `pi-fleet.sandbox${name}`);
		}
		await expect(fleet.spawn("a", { sandbox: true, model: "openai/gpt-5" })).rejects.toMatchObject({
			code: "model_unavailable",
		});
		expect([(await fleet.client.list()).instances, fleet.model.turns]).toEqual([[], []]);
	});

	test("has its log-in renewed outside, and never holds the refresh token", async () => {
		const fleet = await startFleet();
		startProject(fleet);
		const { baseUrl, api, models } = fleet.model.provider;
		const model = { ...models[1], name: "Small", input: ["text"], contextWindow: 100_000, maxTokens: 1000 };
		fleet.write(
			".pi/agent/extensions/plan.js",
			`module.exports = (pi) => pi.registerProvider("plan", { ...${JSON.stringify({ baseUrl, api, models: [model] })}, oauth: {
				name: "Plan", login: async () => ({}), getApiKey: ({ access }) => access,
				refreshToken: async ({ refresh }) => ({ access: "after-" + refresh.length, refresh: "rotated", expires: Date.now() + 3600000 }),
			} });`,
		);
		const login = (expires) => JSON.stringify({ plan: { type: "oauth", access: "old", refresh: "first", expires } });
		const file = fleet.write(".pi/agent/auth.json", login(Date.now() + 3_600_000));
		await fleet.spawn("a", { sandbox: true, model: "plan/small" });
		const inside = async () => JSON.parse(await run(fleet, "a", `tr -d ' ' <${file}`)).plan;
		expect(await inside()).toMatchObject({ access: "old", refresh: "" });

		fleet.write(file, login(Date.now() + 200_000));
		await expect.poll(inside, { timeout: 60_000, interval: 2000 }).toMatchObject({ access: "after-5", refresh: "" });
		expect(JSON.parse(readFileSync(file, "utf8")).plan.refresh).toBe("rotated");
		const { pid } = await fleet.client.status("a");
		await fleet.client.stop("a");
		expect(isRunning(pid)).toBe(false);
	});
});
