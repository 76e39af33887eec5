// pull and rm from the command line. test/workspace/ has the cases that need no supervisor.
import { chmodSync, existsSync, readFileSync, renameSync, statSync, watch } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

async function startCopy(files = { file: "1\n" }) {
	const fleet = await startFleet();
	makeRepository(fleet.project, files);
	const { cwd } = await fleet.spawn("w", { worktree: true });
	return { fleet, root: fleet.project, cwd };
}

/** Resolves once a pull has begun to replace the files in `folder`. */
function firstWriteIn(folder) {
	return new Promise((resolve) => {
		const watcher = watch(folder, () => resolve(watcher.close()));
	});
}

test("a pull whose supervisor is killed is rolled back by the next command, or finished by its own", async () => {
	const many = (text) =>
		Object.fromEntries(Array.from({ length: 2000 }, (_, at) => [`src/${at}`, `${text}\n2\n3\n4\n5\n`]));
	const { fleet, root, cwd } = await startCopy(many("1"));
	writeFiles(cwd, many("theirs"));
	writeFiles(root, { "src/0": "1\n2\n3\n4\nmine\n" });
	chmodSync(join(root, "src/0"), 0o600);
	const before = readTree(root);
	const supervisor = fleet.supervisorPid();

	const abandoned = fleet.start(["pull", "w"]);
	await firstWriteIn(join(root, "src"));
	for (const pid of [supervisor, abandoned.child.pid]) process.kill(pid, "SIGKILL");
	expect((await fleet.cli("list")).stderr).toContain(`A pull into ${root} was cut off, and was rolled back.`);
	expect(readTree(root)).toEqual(before);

	const patient = fleet.json("pull", "w");
	await firstWriteIn(join(root, "src"));
	await fleet.killSupervisor();
	expect(await patient).toMatchObject({ ok: true, stat: { fileCount: 2000 } });
	expect([readTree(root)["src/0"], statSync(join(root, "src/0")).mode & 0o777]).toEqual([
		"theirs\n2\n3\n4\nmine\n",
		0o600,
	]);
});

test("pull, discard, pull, rm: the work is named, refused, brought again, undone and saved", async () => {
	const { fleet, root, cwd } = await startCopy();
	writeFiles(cwd, { file: "2\n" });
	await fleet.cli("pull", "w");
	git(root, "checkout", ".");

	expect((await fleet.cli("pull", "w")).stderr).toMatch(/--again.*: file\./);
	expect(await fleet.json("rm", "w")).toMatchObject({
		code: "unpulled_work",
		remedy: expect.stringContaining("--again"),
	});
	expect((await fleet.client.status("w")).status).toBe("online");
	expect((await fleet.cli("pull", "w", "--again")).stdout).toContain("1 file changed");
	expect((await fleet.cli("pull", "w", "--undo")).stdout).toContain(`Undid the pull into ${root}`);
	expect(readTree(root)).toEqual({ file: "1\n" });
	expect(await fleet.json("pull", "w", "--undo", "--again")).toMatchObject({ code: "bad_request" });

	await fleet.cli("pull", "w", "--into", "../elsewhere");
	const { stdout } = await fleet.cli("rm", "w");
	expect([readTree(join(root, "../elsewhere")), existsSync(cwd)]).toEqual([{ file: "2\n" }, false]);
	expect(readFileSync(stdout.match(/diff is kept for 30 days in (.*)/)[1], "utf8")).toContain("-1\n+2\n");
});

test("a pull during a run says so", async () => {
	const { fleet } = await startCopy();
	await fleet.beginLongBash("w");
	expect((await fleet.client.pull("w")).notes).toEqual([expect.stringContaining("middle of a run")]);
});

test("instances that share a workspace can go at once, and the last one answers for the work", async () => {
	const { fleet, cwd } = await startCopy();
	await Promise.all(["x", "y"].map((label) => fleet.client.clone("w", { label })));
	writeFiles(cwd, { file: "2\n" });
	const { results } = await fleet.json("rm", "w", "x", "y");
	const [left] = (await fleet.client.list()).instances;
	expect([results.flatMap(({ code }) => code ?? []), left.status]).toEqual([["unpulled_work"], "online"]);
	await fleet.client.pull(left.id);
	await fleet.client.remove(left.id);
	expect(existsSync(cwd)).toBe(false);
});

test("a copy's Pi has the instructions, the variables and the push target that are right for it", async () => {
	const fleet = await startFleet();
	const root = makeRepository(join(fleet.home, "work/app"), { "bin/check": "", ".gitignore": ".venv\n" });
	writeFiles(root, { "../AGENTS.md": "Always use tabs.", ".venv/file": "" });
	git(root, "remote", "add", "origin", makeRepository(join(fleet.home, "remote"), undefined, "--bare"));
	const env = { TOOLS: join(root, "bin"), VIRTUAL_ENV: join(root, ".venv") };

	const { stderr } = await fleet.start(["spawn", "--worktree", "--label", "w"], { cwd: root, env }).done;
	const { text } = await fleet.client.prompt("w", "run: echo $TOOLS; git push");

	expect(stderr).toMatch(/original checkout.*: VIRTUAL_ENV\./);
	expect(text).toContain(`${(await fleet.client.status("w")).cwd}/bin\n`);
	expect(git(join(fleet.home, "remote"), "for-each-ref", "--format=%(refname)")).toBe("refs/heads/fleet/w");
	expect(fleet.model.turns[0].system).toMatch(/Always use tabs\..*VIRTUAL_ENV/s);
});

test("rm refuses while others work in the workspace or were copied from it, on any machine", async () => {
	const { laptop } = await startMachines();
	makeRepository(laptop.project, { file: "1\n" });
	const { cwd } = await laptop.spawn("w", { worktree: true });
	await laptop.spawn("inside", { cwd });
	await laptop.spawn("near", { cwd, worktree: true });
	await laptop.spawn("far", { cwd, worktree: true, on: "box" });
	await laptop.client.list({ allMachines: true });

	expect(await laptop.json("rm", "w")).toMatchObject({
		code: "workspace_in_use",
		error: expect.stringContaining('"inside", "near", "box:far"'),
	});
	for (const label of ["inside", "near", "box:far"]) await laptop.client.remove(label);
	await expect.poll(async () => (await laptop.cli("rm", "w")).code, { timeout: 30_000 }).toBe(0);
});

test("a moved instance's old address leads to its work, and a move says what ended and what to pull", async () => {
	const { laptop, box } = await startMachines();
	const root = makeRepository(laptop.project, { file: "1\n" });
	await laptop.spawn("w", { worktree: true });
	await laptop.client.prompt("w", "run: echo 2 > file; sleep 600 >/dev/null 2>&1 &");

	const away = await laptop.client.move("w", "box");
	expect(away.notes).toEqual([expect.stringMatching(/left running on laptop was ended.*`sleep 600` \(pid \d+\)/)]);
	writeFiles(away.cwd, { file: "3\n" });
	expect(await laptop.cli("diff", "w")).toMatchObject({
		stdout: expect.stringContaining("+3"),
		stderr: expect.stringContaining("box:w"),
	});
	await laptop.client.pull("w");
	expect(readTree(root)).toEqual({ file: "3\n" });
	expect(await box.json("rm", "w")).toMatchObject({
		code: "unpulled_work",
		remedy: expect.stringContaining("where the work began"),
	});

	const back = await laptop.client.move("box:w", "laptop");
	expect(back.notes).toContainEqual(`It still works in a copy. \`pi-fleet pull w\` brings its work into ${root}.`);
	writeFiles(back.cwd, { file: "4\n" });
	await laptop.client.pull("w-moved");
	expect(readTree(root)).toEqual({ file: "4\n" });
	for (const old of ["w-moved", "box:w"])
		expect((await laptop.client.remove(old)).notes[0]).toContain("only its old address");
	expect((await laptop.client.status("w")).status).toBe("online");
});

test("rm refuses to delete even an untouched copy once its checkout is gone", async () => {
	const { fleet, root } = await startCopy();
	renameSync(root, `${root}-renamed`);
	await expect(fleet.client.remove("w")).rejects.toMatchObject({
		code: "unpulled_work",
		remedy: expect.stringContaining("--into"),
	});
	await fleet.client.pull("w", { into: root });
	await fleet.client.remove("w");
	expect(readTree(root)).toEqual({ file: "1\n" });
});
