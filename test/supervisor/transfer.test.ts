import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning, startFleet, TEST_EXTENSION } from "../support/fleet.ts";
import { git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

const GUARD = `module.exports = (pi) => pi.registerCommand("guard", { handler: (_, { ui }) => ui.notify("guarded") });`;

function makeDirty(root, files = {}) {
	makeRepository(root, {
		"app.txt": "one\ntwo\nthree\nfour\nfive\n",
		"src/lib.txt": "lib\n",
		".gitignore": ".env*\nbuilt\n",
		...files,
	});
	writeFiles(root, { "src/lib.txt": "staged\n" });
	git(root, "add", "src");
	writeFiles(root, { "notes.txt": "untracked\n", ".env": "SECRET=1\n", ".env.test": "FAKE=1\n" });
}

test("a clone made mid-turn carries on elsewhere with the dirty tree, and its work is pulled home", async () => {
	const { laptop, box, model } = await startMachines();
	const root = laptop.project;
	makeDirty(root);
	makeDirty(box.project, { "mine.txt": "the target's own checkout\n" });
	const untouched = readTree(box.project);
	const prompt = laptop.write("prompt.md", "Be kind.");
	await laptop.spawn("api", { args: ["--tools", "bash", "--append-system-prompt", prompt, "-e", TEST_EXTENSION] });
	const { pid: bash } = await laptop.beginLongBash("api");

	const cloned = await laptop.cli("clone", "api", "--to", "box", "--include", ".env.test");
	expect(cloned.stdout).toBe("box:api\n");
	expect(cloned.stderr).toMatch(/gnored.*\.env\b/);
	expect(cloned.stderr).toContain("do not cross machines: --extension.");
	const { cwd } = await laptop.client.status("box:api");
	expect(cwd.startsWith(box.stateDir)).toBe(true);
	expect(git(cwd, "status", "--porcelain")).toBe(git(root, "status", "--porcelain"));
	expect([".env", ".env.test"].map((name) => existsSync(join(cwd, name)))).toEqual([false, true]);

	await laptop.client.prompt("box:api", "run: sed -i s/one/ONE/ app.txt; echo new > made.txt");
	const turn = await model.nextTurn("made.txt");
	expect(turn.textsOf("tool")).toEqual([expect.stringContaining("was not run again here")]);
	expect(turn.textsOf("user")[1]).toContain(`copied from ${root} on the machine laptop to ${cwd} on the machine box`);
	expect([turn.toolNames, turn.system.includes("Be kind."), isRunning(bash)]).toEqual([["bash"], true, true]);
	expect([existsSync(join(root, "made.txt")), readTree(box.project)]).toEqual([false, untouched]);

	expect((await laptop.cli("diff", "box:api")).stdout).toMatch(/-one\n\+ONE\n[\s\S]*\+new\n$/);
	expect(await laptop.json("rm", "box:api")).toMatchObject({ code: "unpulled_work" });
	writeFiles(root, { "app.txt": "uno\ntwo\nthree\nfour\nfive\n" });
	expect(await laptop.json("pull", "box:api")).toMatchObject({
		code: "pull_conflict",
		remedy: expect.stringContaining("--branch"),
	});
	writeFiles(root, { "app.txt": "one\ntwo\nthree\nfour\nFIVE\n" });
	expect((await laptop.cli("pull", "box:api")).stdout).toContain("2 files changed");
	expect(readFileSync(join(root, "app.txt"), "utf8")).toBe("ONE\ntwo\nthree\nfour\nFIVE\n");
	expect((await laptop.cli("pull", "box:api")).stdout).toContain("nothing new");
	expect((await laptop.cli("rm", "box:api")).code).toBe(0);
	expect(existsSync(cwd)).toBe(false);
});

test("a copy is trusted and set up when its origin is, and what comes from a worker is neither", async () => {
	const { laptop, box } = await startMachines();
	const root = laptop.project;
	makeDirty(root, { ".pi/extensions/guard.js": GUARD });
	git(root, "config", "pi-fleet.setup", "echo $HOME > built");
	const hasGuard = async ({ address }) => (await laptop.client.prompt(address, "/guard")).text === "guarded";
	const wasSetUp = ({ cwd }) => existsSync(join(cwd, "built"));

	const untrusted = await laptop.json("spawn", "--on", "box");
	expect(untrusted.notes).toContainEqual(expect.stringContaining("Pi skips its .pi/extensions"));
	expect(await hasGuard(untrusted.instance)).toBe(false);

	// Trusting the home must not extend to the copies that arrive below it.
	laptop.write(".pi/agent/trust.json", JSON.stringify({ [laptop.home]: true }));
	const { instance: there } = await laptop.json("spawn", "--on", "box");
	expect([await hasGuard(there), readFileSync(join(there.cwd, "built"), "utf8")]).toEqual([true, `${box.home}\n`]);

	const back = await laptop.client.clone(there.address, { to: "laptop" });
	expect([await hasGuard(back), wasSetUp(back)]).toEqual([false, false]);
	expect(back.notes.join("\n")).toMatch(/comes from a worker, and was not run[\s\S]*not trusted/);
	expect(wasSetUp(await laptop.client.clone(back.address, { worktree: true }))).toBe(false);
	const confirmed = await laptop.client.clone(there.address, { to: "laptop", trust: true });
	expect([await hasGuard(confirmed), wasSetUp(confirmed)]).toEqual([true, true]);
});

test("a refusal or a failure on the target changes nothing, and the conversation alone can be sent", async () => {
	const { laptop, box, model } = await startMachines();
	makeDirty(laptop.project);
	const { provider } = model;
	box.write(
		".pi/agent/models.json",
		JSON.stringify({ providers: { scripted: { ...provider, models: provider.models.slice(1) } } }),
	);
	const { pid } = await laptop.spawn("api");
	await laptop.client.prompt("api", "one");
	await laptop.client.prompt("api", "two");

	const refused = await laptop.cli("move", "api", "--to", "box");
	expect(refused.stderr).toMatch(/box cannot use scripted\/main\.\n.*--model, such as scripted\/small/);
	expect(await laptop.client.status("api")).toMatchObject({ status: "online", pid });

	git(laptop.project, "config", "pi-fleet.setup", "echo no luck; exit 3");
	const failed = await laptop.json("move", "api", "--to", "box", "--model", "small");
	expect(failed).toMatchObject({ code: "setup_failed", error: expect.stringContaining("no luck") });
	expect((await laptop.client.status("api")).status).toBe("online");
	expect([
		box.records(),
		...["sessions", "workspaces/worktrees"].map((dir) => readdirSync(join(box.stateDir, dir))),
	]).toEqual([[], [], []]);

	const [, second] = await laptop.client.places("api");
	const flags = ["--to", "box", "--no-workspace", "--cwd", "~/project", "--model", "small", "--prompt", "other"];
	expect(await laptop.json("fork", "api", "--at", second.entryId, ...flags)).toMatchObject({
		instance: { cwd: box.project },
	});
	expect((await model.nextTurn("other")).textsOf("user")).toEqual([
		"one",
		expect.stringContaining("No files were copied"),
		"other",
	]);
});

test("--worktree gives an instance its own dirty tree, which a plain clone shares until the last one is removed", async () => {
	const fleet = await startFleet();
	makeDirty(fleet.project);
	const { instance } = await fleet.json("spawn", "--worktree", "--cwd", "src", "--label", "solo");
	expect((await fleet.client.prompt("solo", "run: cat lib.txt; echo mine > lib.txt")).text).toBe("ran: staged");
	expect(await fleet.client.clone("solo")).toMatchObject({ cwd: instance.cwd });
	await fleet.client.remove("solo");

	await fleet.cli("pull", "solo-2", "--branch", "solo-work");
	expect(git(fleet.project, "show", "solo-work:src/lib.txt")).toBe("mine");
	expect(readFileSync(join(fleet.project, "src/lib.txt"), "utf8")).toBe("staged\n");
	await fleet.client.remove("solo-2");
	expect(existsSync(instance.cwd)).toBe(false);
});

test("what a set-up command leaves running ends with its workspace, even if the supervisor died under it", async () => {
	const fleet = await startFleet();
	const root = fleet.project;
	makeDirty(root);
	const [first, second] = ["first", "second"].map((name) => join(fleet.home, name));
	const pidIn = (file) => Number(readFileSync(file, "utf8"));
	// The first run kills the supervisor and hangs. The client asks the next one, and the second leaves a server.
	const setup = `[ -e ${first} ] || { echo $$ > ${first}; kill -9 $PPID; exec sleep 600; }; sleep 600 & echo $! > ${second}`;
	git(root, "config", "pi-fleet.setup", setup);

	const { cwd } = await fleet.spawn("copy", { worktree: true });
	writeFiles(cwd, { "unpulled.txt": "work\n" });
	await expect(fleet.client.remove("copy")).rejects.toMatchObject({ code: "unpulled_work" });
	expect([first, second].map(pidIn).map(isRunning)).toEqual([false, true]);
	writeFiles(cwd, { "unpulled.txt": null });
	await fleet.client.remove("copy");
	expect(isRunning(pidIn(second))).toBe(false);
});
