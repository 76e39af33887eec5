// land and sync from the command line. test/workspace/ has the cases that need no supervisor.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Connection } from "../../client/connection.ts";
import { echoScript } from "../../demo/scripted-model.ts";
import { statePaths } from "../../state/paths.ts";
import { pathWithoutBubblewrap, startProject } from "../support/confined.ts";
import { isRunning, kill, startFleet } from "../support/fleet.ts";
import { commitFiles, git, readTree, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

const subjects = (root) => git(root, "log", "--format=%s").split("\n");

/** Has the model answer a request for a repair with the command that `choose` picks for it. */
function repairWith(model, choose) {
	model.script = (turn) =>
		turn.toolResult === undefined && turn.prompt.startsWith("Repair")
			? turn.callTool("bash", { command: choose(turn.prompt) })
			: echoScript(turn);
}

test("of three instances one lands, one fails the check and one conflicts; --fix lands the rest", {
	timeout: 240_000,
}, async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	git(root, "config", "pi-fleet.check", "! ls left right");
	writeFiles(root, { mine: "mine\n" });
	const tasks = { one: "touch left; echo one >file", two: "touch right", three: "echo three >file" };
	for (const [label, command] of Object.entries(tasks)) {
		await fleet.spawn(label, { worktree: true });
		await fleet.client.prompt(label, `run: ${command}`);
	}

	const first = await fleet.cli("land", "one", "two", "three", "nobody");
	expect([first.code, first.stderr]).toEqual([1, expect.stringContaining("3 of 4 did not land")]);
	expect(first.stderr).toMatch(/\nFor two: .*repair it\.\nFor three: .*resolve it\.\n/);
	expect(first.stdout).toMatch(
		/one +landed .*check passed\ntwo +check failed .*\nthree +conflict .*in file\.\nnobody +failed/,
	);
	expect((await fleet.client.status("one")).work.pulled).toBe(true);

	repairWith(fleet.model, () => "true");
	const hopeless = await fleet.json("land", "two", "--fix");
	expect(hopeless).toMatchObject({ code: "check_failed", remedy: expect.stringContaining("after 3 repairs") });

	repairWith(fleet.model, (prompt) => (prompt.includes("<<<<<<<") ? "echo both >file" : "mv right renamed"));
	const { results } = await fleet.json("land", "one", "two", "three", "--fix", "--rm");
	expect(results).toMatchObject([
		{ instance: "one", status: "unchanged", removed: true },
		{ instance: "two", status: "landed", repairs: 1, removed: true },
		{ instance: "three", status: "landed", repairs: 1, removed: true },
	]);
	expect(subjects(root).sort()).toEqual(["Begin", ...Object.values(tasks).map((command) => `run: ${command}`)].sort());
	expect(readTree(root)).toEqual({ file: "both\n", left: "", renamed: "", mine: "mine\n" });
	expect(git(root, "status", "--porcelain")).toBe("?? mine");
});

test("on a worker: --from, sync with the model told, sync --fix, and a check that needs --trust where there is no sandbox", async () => {
	const { laptop, model } = await startMachines();
	const root = startProject(laptop);
	writeFiles(root, { mine: "mine\n" });
	const { cwd } = (await laptop.json("spawn", "--on", "box", "--label", "w", "--from", "HEAD")).instance;
	expect(readTree(cwd)).toEqual({ file: "1\n" });
	await laptop.client.prompt("box:w", "run: echo agent >file");

	commitFiles(root, { news: "1\n" }, "While it runs");
	expect((await laptop.cli("sync", "box:w")).stdout).toMatch(/While it runs\n.*Synced with main\./s);
	await laptop.client.stop("box:w");
	commitFiles(root, { news: "2\n" }, "While it is stopped");
	await laptop.client.sync("box:w");
	await laptop.client.resume("box:w");
	await laptop.client.submit("box:w", "hold");
	const turn = await model.nextTurn(({ prompt }) => prompt === "hold");
	expect(JSON.stringify(turn.request)).toMatch(/While it runs.*news.*While it is stopped/);
	expect([(await laptop.json("sync", "box:w")).code, (await laptop.json("land", "box:w")).code]).toEqual(
		Array(2).fill("instance_busy"),
	);
	turn.reply("done");
	await laptop.client.wait("box:w");

	commitFiles(root, { file: "user\n" });
	expect(await laptop.json("sync", "box:w")).toMatchObject({
		code: "sync_conflict",
		remedy: expect.stringContaining("sync box:w --fix"),
	});
	repairWith(model, () => "true");
	expect((await laptop.json("sync", "box:w", "--fix")).error).toContain("not resolved yet, in file");
	expect([(await laptop.json("pull", "box:w")).code, readTree(root).file]).toEqual(["land_conflict", "user\n"]);
	expect(await laptop.cli("sync", "box:w")).toMatchObject({
		code: 0,
		stderr: expect.stringContaining("not resolved yet, in file"),
	});
	repairWith(model, () => "echo both >file");
	expect(await laptop.json("sync", "box:w", "--fix")).toMatchObject({ ok: true, repairs: 1 });

	expect((await laptop.json("land", "box:w", "--check")).code).toBe("no_check");
	const landing = ["land", "box:w", "-m", "Agree", "--check", "grep both file"];
	const withoutSandbox = async (...words) =>
		JSON.parse((await laptop.start(["--json", ...words], { env: { PATH: pathWithoutBubblewrap() } }).done).stdout);
	expect((await withoutSandbox(...landing)).code).toBe("untrusted_work");
	expect((await laptop.json(...landing, "--trust", "--rm")).results).toMatchObject([
		{ status: "landed", removed: true },
	]);
	expect([subjects(root)[0], git(root, "show", "HEAD:file")]).toEqual(["Agree", "both"]);
	expect((await withoutSandbox("spawn", "--on", "box", "--prompt", "x", "--until", "true", "--land")).remedy).toContain(
		"--trust",
	);
	git(root, "config", "pi-fleet.check", "true");
	expect((await withoutSandbox("spawn", "--on", "box", "--prompt", "x", "--land")).remedy).toContain("--trust");
});

test("spawn --land repairs and lands with nobody present, across a restart, and shows a landing that fails", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	repairWith(fleet.model, () => "echo agent and user >file");
	const spawn = (label, prompt) =>
		fleet.json("spawn", "--worktree", "--label", label, "--prompt", prompt, "--until", "grep agent file", "--land");
	const { cwd } = (await spawn("w", "hold the task")).instance;
	const turn = await fleet.model.nextTurn();
	commitFiles(root, { file: "user\n" }, "User");
	await fleet.killSupervisor();
	writeFiles(cwd, { file: "agent\n" });
	turn.reply("done");

	expect((await fleet.cli("wait", "w")).code).toBe(0);
	expect([subjects(root), readTree(root).file]).toEqual([["hold the task", "User", "Begin"], "agent and user\n"]);

	writeFiles(root, { mine: "mine\n" });
	await spawn("x", "run: echo theirs >mine");
	const waited = await fleet.json("wait", "x");
	expect(waited).toMatchObject({ ok: false, error: expect.stringContaining("did not land") });
	const { failures } = waited.instance;
	expect(failures).toMatchObject([{ task: "land", error: expect.stringContaining("uncommitted edits, in mine") }]);
	for (const view of ["inbox", "report"])
		expect((await fleet.cli(view)).stdout).toMatch(/uncommitted edits, in mine.*`pi-fleet pull x`.*--until as --check/);
	expect((await fleet.cli("report")).stdout).toMatch(/\nx .*answered, not landed/);
	expect((await fleet.json("report")).jobs.at(-1)).not.toHaveProperty("next");
	commitFiles(root, { mine: "theirs\n" });
	expect((await fleet.json("land", "x")).ok).toBe(true);
	expect((await fleet.json("inbox")).failures).toEqual([]);
	await expect.poll(() => readTree(join(fleet.stateDir, "landings"))).toEqual({});
});

test("--fix has an instance repair its work that falls asleep just as the check fails", async () => {
	const fleet = await startFleet();
	startProject(fleet);
	const [checking, leaving, repairing] = ["checking", "leaving", "repairing"].map((name) => join(fleet.home, name));
	const awaitFile = (path) => `until test -e ${path}; do sleep 0.05; done`;
	const hook = `module.exports = (pi) => pi.on("session_shutdown", () => {
		require("node:child_process").execSync("touch ${leaving}; ${awaitFile(repairing)}");
	});`;
	await fleet.spawn("w", { worktree: true, args: ["-e", fleet.write("slow-exit.js", hook)] });
	await fleet.client.prompt("w", "run: echo new >file");
	repairWith(fleet.model, () => "touch repaired");

	const check = `touch ${checking}; ${awaitFile(leaving)}; test -e repaired`;
	const onProgress = ({ step }) => step.includes("repairing") && writeFileSync(repairing, "");
	const landing = fleet.client.land(["w"], { fix: true, check, onProgress });
	await expect.poll(() => existsSync(checking), { timeout: 30_000 }).toBe(true);
	fleet.configure({ sleepAfterSeconds: 0.2 });
	await fleet.until("w", ({ status }) => status === "stopping");
	fleet.configure({ sleepAfterSeconds: 0 });

	expect(await landing).toMatchObject([{ repairs: 1 }]);
});

test("--fix lands no aborted run, and asks for no repair that cannot be made", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	const { cwd } = await fleet.spawn("w", { worktree: true });
	writeFiles(cwd, { file: "half\n" });
	await fleet.client.submit("w", "hold");
	await fleet.model.nextTurn();
	const onProgress = ({ code }) => code && void fleet.client.abort("w");
	expect(await fleet.client.land(["w"], { fix: true, onProgress })).toMatchObject([
		{ error: { code: "aborted", remedy: expect.stringContaining("`pi-fleet land w`") } },
	]);

	writeFileSync(join(root, ".git/hooks/commit-msg"), "#!/bin/sh\ngrep -q ^T- $1", { mode: 0o755 });
	expect(await fleet.json("land", "w", "--fix", "-m", "No ticket")).toMatchObject({
		code: "message_refused",
		remedy: expect.stringContaining("-m"),
	});

	commitFiles(root, { file: "user\n" }, "T-1");
	await fleet.client.stop("w");
	for (const command of ["land", "sync"])
		expect(await fleet.json(command, "w", "--fix")).toMatchObject({
			code: `${command}_conflict`,
			remedy: expect.stringContaining("`pi-fleet resume w`"),
		});
	expect([readTree(cwd).file, subjects(root), fleet.model.turns.length]).toEqual(["half\n", ["T-1", "Begin"], 1]);
});

test.for(["land", "sync"])(
	"%s --fix says that a total holds the repair up, and goes on once it is raised",
	async (command) => {
		const fleet = await startFleet();
		const root = startProject(fleet);
		const { cwd } = await fleet.spawn("w", { worktree: true, maxTokens: 1 });
		await fleet.client.prompt("w", "Spend it all");
		writeFiles(cwd, { file: "agent\n" });
		commitFiles(root, { file: "user\n" }, "Mine");
		repairWith(fleet.model, () => "echo both >file");
		const paused = Promise.withResolvers();
		const onProgress = ({ step }) => step.includes("reached") && paused.resolve(step);

		const fixing = fleet.client[command](command === "land" ? ["w"] : "w", { fix: true, onProgress });
		expect(await paused.promise).toMatch(/^w waits, .* reached: pi-fleet resume w --max-tokens \d+$/);
		await fleet.cli("resume", "w", "--max-tokens", "1000000");

		expect([await fixing].flat()).toMatchObject([{ repairs: 1 }]);
		expect(readTree(cwd).file).toBe("both\n");
	},
);

test("a planned landing outlasts a wait's timeout, and lands nothing after a queued prompt that fails", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	const spawn = (label, prompt) => fleet.json("spawn", "--worktree", "--label", label, "--prompt", prompt, "--land");
	const { cwd } = (await spawn("w", "hold")).instance;
	const first = await fleet.model.nextTurn();
	await fleet.client.submit("w", "hold the second");
	writeFiles(cwd, { file: "half\n" });
	first.reply("done");
	(await fleet.model.nextTurn("second")).fail(400, "bad request");
	const { failures } = await fleet.until("w", (now) => now.failures?.some(({ task }) => task === "land"));
	expect([failures.at(-1).error, subjects(root)]).toEqual([expect.stringContaining("half done"), ["Begin"]]);

	git(root, "config", "pi-fleet.check", "sleep 600");
	await spawn("x", "run: touch new");
	await fleet.until("x", ({ lastOutcome, activity }) => lastOutcome && activity === "idle");
	expect((await fleet.json("wait", "x", "--timeout", "2")).error).toContain("still landing");
});

test("a planned landing whose prompt is not on record fails, and a wait that it overtakes says so", async () => {
	const fleet = await startFleet();
	startProject(fleet);
	await fleet.spawn("w", { worktree: true });
	await fleet.client.prompt("w", "run: touch work");
	const { call } = Connection.prototype;
	const spy = vi.spyOn(Connection.prototype, "call").mockImplementation(async function (method, ...rest) {
		if (method === "landingsEnded") {
			await fleet.client.landWhenAnswered({ instance: "w", commandId: "lost" });
			await call.call(this, method, ...rest);
		}
		return call.call(this, method, ...rest);
	});
	onTestFinished(() => spy.mockRestore());

	const { instance } = await fleet.client.wait("w");
	expect(instance.failures).toMatchObject([
		{ task: "land", error: expect.stringContaining("no record of that prompt") },
	]);
});

test("a planned landing does not follow its user to another branch", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	const { instance } = await fleet.json("spawn", "--worktree", "--label", "w", "--prompt", "hold", "--land");
	const turn = await fleet.model.nextTurn();
	writeFiles(instance.cwd, { file: "agent\n" });
	git(root, "switch", "--create", "hotfix");
	turn.reply("done");
	const { failures } = (await fleet.json("wait", "w")).instance;
	expect([failures[0].error, subjects(root)]).toEqual([expect.stringContaining("is now on hotfix"), ["Begin"]]);
});

test.for(["abort", "stop"])(
	"a planned landing lands nothing after a queued prompt that %s cuts off",
	async (action) => {
		const fleet = await startFleet();
		const root = startProject(fleet);
		const { instance } = await fleet.json("spawn", "--worktree", "--label", "w", "--prompt", "hold", "--land");
		const first = await fleet.model.nextTurn();
		await fleet.client.submit("w", "hold the second");
		writeFiles(instance.cwd, { file: "half\n" });
		first.reply("done");
		await fleet.model.nextTurn("second");
		await fleet.client[action]("w");
		const { failures } = await fleet.until("w", (now) => now.failures?.some(({ task }) => task === "land"));
		const cause = action === "abort" ? "called off" : "half done";
		expect([failures.at(-1).error, subjects(root)]).toEqual([expect.stringContaining(cause), ["Begin"]]);
	},
);

test.for([
	{ command: ["abort", "w"], says: "Aborted w." },
	{ command: ["rm", "w", "--force"], says: "Its landing was called off." },
])("$command calls off a planned landing during its check", async ({ command, says }) => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	const file = fleet.write("pid", "");
	git(root, "config", "pi-fleet.check", `echo $$ >${file}; exec sleep 600`);
	await fleet.json("spawn", "--worktree", "--label", "w", "--prompt", "run: touch work", "--land");
	await expect.poll(() => readFileSync(file, "utf8"), { timeout: 60_000 }).not.toBe("");

	const { stdout, stderr } = await fleet.cli(...command);

	expect(stdout + stderr).toContain(says);
	expect([isRunning(Number(readFileSync(file, "utf8"))), subjects(root)]).toEqual([false, ["Begin"]]);
	expect(readdirSync(statePaths(fleet.stateDir).landings)).toEqual([]);
});

test("abort calls off a typed landing too, and rm --force says when it came too late", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	const { cwd } = await fleet.spawn("w", { worktree: true });
	await fleet.client.prompt("w", "run: touch work");
	const file = fleet.write("pid", "");
	const pause = `echo $$ >${file}; while [ -d ${cwd} ]; do sleep 0.1; done`;
	async function landUntilPause(...flags) {
		writeFileSync(file, "");
		const landing = fleet.json("land", "w", ...flags);
		await expect.poll(() => readFileSync(file, "utf8"), { timeout: 60_000 }).not.toBe("");
		return { landing };
	}

	const checking = await landUntilPause("--check", pause);
	expect((await fleet.client.abort("w")).wasBusy).toBe(true);
	expect([(await checking.landing).error, subjects(root)]).toEqual(["The landing was called off.", ["Begin"]]);

	writeFileSync(join(root, ".git/hooks/post-commit"), `#!/bin/sh\n${pause}`, { mode: 0o755 });
	const committed = await landUntilPause();
	expect((await fleet.client.remove("w", { force: true })).notes).toContain("Its work had just landed.");
	expect([(await committed.landing).ok, subjects(root).length]).toEqual([true, 2]);
});

test("a repair that discards the work fails the landing, and the work from before it is kept", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	repairWith(fleet.model, () => "git checkout -- file");
	const { instance } = await fleet.json("spawn", "--worktree", "--label", "w", "--prompt", "hold", "--land");
	const turn = await fleet.model.nextTurn();
	commitFiles(instance.cwd, { file: "agent\n" }, "Agent");
	commitFiles(root, { file: "user\n" }, "User");
	turn.reply("done");

	expect(await fleet.json("wait", "w")).toMatchObject({ ok: false, remedy: expect.stringContaining("no work left") });
	await fleet.killSupervisor();
	const again = await fleet.json("land", "w", "--fix", "--rm");
	expect(again).toMatchObject({ ok: false, code: "work_discarded" });
	expect((await fleet.json("sync", "w", "--fix")).ok).toBe(true);
	const [patch] = again.remedy.match(/\/\S+\.patch/);
	expect((await fleet.client.remove("w")).notes).toContainEqual(expect.stringContaining(patch));
	expect(readFileSync(patch, "utf8")).toContain("+agent");
});

test("a repair that discards some of the work, or that sync asks for, says where the earlier work is kept", async () => {
	const fleet = await startFleet();
	const root = startProject(fleet);
	repairWith(fleet.model, () => "git checkout -- file");
	await Promise.all(["part", "whole", "same", "later"].map((label) => fleet.spawn(label, { worktree: true })));
	await fleet.client.prompt("part", "run: echo agent >file; touch other");
	await fleet.client.prompt("whole", "run: echo agent >file");
	await fleet.client.prompt("later", "run: echo agent >file; touch dropped");
	await fleet.client.prompt("same", "run: echo user >file");
	commitFiles(root, { file: "user\n" }, "User");
	const keptBy = (notes) => readFileSync(notes.join(" ").match(/\/\S+\.patch/)[0], "utf8");

	const [landed] = await fleet.client.land(["part"], { fix: true });
	expect([landed.status, keptBy(landed.notes)]).toEqual(["landed", expect.stringContaining("+agent")]);
	const { notes } = await fleet.client.sync("whole", { fix: true });
	expect([notes, keptBy(notes)]).toEqual([
		[expect.stringContaining("no work left")],
		expect.stringContaining("+agent"),
	]);

	expect((await fleet.client.sync("same", { fix: true })).notes).toEqual([]);
	await fleet.client.sync("part");
	const { files } = (await fleet.client.sync("later", { fix: true })).stat;
	expect(files).toContainEqual(expect.objectContaining({ path: "file", insertions: 1, deletions: 1 }));
	await fleet.client.prompt("later", "run: rm dropped");
	expect(await fleet.client.land(["part", "same", "later"])).toMatchObject(Array(3).fill({ status: "unchanged" }));
});

test("a landing's check ends if the supervisor is killed", async () => {
	const fleet = await startFleet();
	startProject(fleet);
	await fleet.spawn("w", { worktree: true });
	await fleet.client.prompt("w", "run: touch work");
	const file = fleet.write("pid", "");
	const landing = fleet.start(["land", "w", "--check", `echo $$ >${file}; exec sleep 600`]);
	await expect.poll(() => readFileSync(file, "utf8"), { timeout: 60_000 }).not.toBe("");
	// The command would start the next supervisor, whose landing also ends an earlier check.
	await kill(landing.child.pid, "SIGSTOP");
	await fleet.killSupervisor();
	await expect.poll(() => isRunning(Number(readFileSync(file, "utf8"))), { timeout: 30_000 }).toBe(false);
});
