import { chmodSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diff, receive, snapshot } from "../../workspace/index.ts";
import { commitFiles, describeCheckout, git, gitWithInput, readTree, writeFiles } from "../support/git.ts";
import {
	bytesOf,
	copyHere,
	entriesOf,
	failure,
	land,
	lines,
	prepare,
	pull,
	refusal,
	remove,
	send,
	signal,
	startMachines,
	streamOf,
	sync,
	undo,
	workIn,
} from "./machines.ts";

const PARTS = ["", "lib", "lib/deep/in"];

/** `lib` is on a branch, and holds `deep/in`, which is detached. Their remotes are gone unless `online`. */
function startNested({ online = false } = {}) {
	const machines = startMachines();
	const { home, repository } = machines;
	const inner = repository({ core: lines(1, 7), gone: "gone\n" }, "inner");
	const library = repository({ code: lines(1, 7), other: "other\n", ".gitignore": "*.env\n" }, "library");
	git(library, "submodule", "add", inner, "deep/in");
	commitFiles(library, {});
	const source = repository({ file: lines(1, 7) });
	git(source, "submodule", "add", library, "lib");
	git(source, "submodule", "update", "--init", "--recursive");
	commitFiles(source, {});
	if (!online) for (const remote of [inner, library]) rmSync(remote, { recursive: true });
	return { ...machines, home, source, library };
}

const filesOf = (root) =>
	Object.fromEntries(Object.entries(readTree(root)).filter(([path]) => !/(?:^|\/)\.git(?:\/|$)/.test(path)));
const stateOf = (root) => ({
	files: filesOf(root),
	repositories: PARTS.map((part) => ({ ...describeCheckout(join(root, part)), files: undefined })),
	listed: git(root, "submodule", "status", "--recursive").replace(/ \(.*/g, ""),
});
const statusOf = (root) => PARTS.map((part) => git(join(root, part), "status", "--short"));
const subjectIn = (root, part) => git(join(root, part), "log", "-1", "--format=%s");

test("nested and dirty submodules travel with no remote, and their work comes home after a move", async () => {
	const { a, b, c, source } = startNested();
	commitFiles(join(source, "lib/deep/in"), { unpushed: "1\n" });
	writeFiles(source, {
		"lib/staged": "1\n",
		"lib/code": lines("mine", 7),
		"lib/deep/in/new": "1\n",
		"lib/a.env": "1\n",
	});
	git(join(source, "lib"), "add", "staged");
	const options = { include: ["lib/a.env"] };
	const before = stateOf(source);
	const [far, near] = [await send(a, b, source, options), await copyHere(a, source, options)];
	expect([stateOf(far.root), stateOf(near.root), stateOf(source)]).toEqual([before, before, before]);
	expect([far.notes, await workIn(b, far.workspace), await refusal(b, a, far.workspace)]).toEqual([{}, [], undefined]);
	expect((await prepare(a, b, source, options)).bytes.length).toBeLessThan(100);

	commitFiles(join(far.root, "lib/deep/in"), { core: lines("agent", 7), gone: null }, "Deep");
	writeFiles(far.root, { "lib/code": lines("mine", "agent"), "lib/new/file": "new\n", file: lines(1, "agent") });
	const { root, workspace } = await send(b, c, far.root, { continues: far.workspace, moving: true });
	expect(stateOf(root)).toEqual(stateOf(far.root));
	for (const part of PARTS) git(join(root, part), "fsck");
	const paths = ["file", "lib/code", "lib/deep/in/core", "lib/deep/in/gone", "lib/new/file"];
	expect(await refusal(c, a, workspace)).toContain(paths.join(", "));
	gitWithInput(near.root, await bytesOf((await diff(c, workspace, { signal })).patch), "apply");
	expect(filesOf(near.root)).toEqual(filesOf(root));

	writeFiles(source, { "lib/deep/in/core": lines("clash", 7) });
	const clashing = stateOf(source);
	await expect(pull(c, a, workspace)).rejects.toMatchObject(failure("pull_conflict", "lib/deep/in/core"));
	expect(stateOf(source)).toEqual(clashing);
	writeFiles(source, { "lib/deep/in/core": lines(1, 7) });
	expect((await pull(c, a, workspace)).paths).toEqual(paths);
	expect([filesOf(source), await refusal(c, a, workspace)]).toEqual([filesOf(root), undefined]);
	await undo(a, workspace);
	expect(stateOf(source)).toEqual(before);

	writeFiles(root, { "lib/b.env": "plan\n" });
	const { kept } = await remove(c, a, workspace, { force: true });
	expect(readFileSync(join(kept, "files/lib/b.env"), "utf8")).toBe("plan\n");
	git(join(source, "lib/deep/in"), "fetch", join(kept, "submodules/lib/deep/in/commits.bundle"), "HEAD:refs/saved");
	expect(git(join(source, "lib/deep/in"), "log", "-1", "--format=%s", "refs/saved")).toBe("Deep");
});

test("a landing commits in each submodule and checks the whole, and a sync takes that to another workspace", async () => {
	const { a, b, source } = startNested();
	writeFiles(source, { "lib/other": "mine\n" });
	const [first, second] = [await send(a, b, source), await copyHere(a, source)];
	commitFiles(join(first.root, "lib/deep/in"), { core: lines("first", 7), added: "1\n" }, "Deep");
	writeFiles(first.root, { "lib/code": lines("first", 7) });
	const before = stateOf(source);
	await expect(land(b, a, first.workspace, { check: "false" })).rejects.toMatchObject(failure("check_failed"));
	expect(stateOf(source)).toEqual(before);

	const check = "grep first lib/code && grep first lib/deep/in/core && grep other lib/other && git diff --quiet HEAD";
	const landed = await land(b, a, first.workspace, { check });
	expect([landed.paths, landed.stat.fileCount]).toEqual([["lib/code", "lib/deep/in/added", "lib/deep/in/core"], 3]);
	expect(landed.notes["submodule-commits"]).toContain("lib, lib/deep/in.");
	expect([filesOf(source), statusOf(source)]).toEqual([filesOf(first.root), [" m lib", " M other", ""]]);
	expect([subjectIn(source, ""), git(join(source, "lib"), "branch", "--show-current")]).toEqual(["Deep", "main"]);
	expect(git(join(source, "lib/deep/in"), "for-each-ref", "--contains=HEAD")).toContain("refs/pi-fleet/landed/");
	expect([(await land(b, a, first.workspace)).commits, await refusal(b, a, first.workspace)]).toEqual([[], undefined]);
	await sync(b, a, first.workspace);
	expect([await workIn(b, first.workspace), statusOf(first.root)]).toEqual([[], statusOf(source)]);

	commitFiles(join(second.root, "lib/deep/in"), { core: lines(1, "second") }, "Second");
	git(join(second.root, "lib"), "commit", "-m", "Bump", "deep/in");
	commitFiles(second.root, { file: lines("second", 7) }, "Top");
	await sync(a, a, second.workspace);
	expect(await workIn(a, second.workspace)).toEqual(["file", "lib/deep/in/core"]);
	expect(git(join(second.root, "lib/deep/in"), "log", "--format=%s")).toBe("Second\nDeep\nBegin");
	expect(await pull(a, a, second.workspace)).toMatchObject({ paths: ["file", "lib/deep/in/core"] });
	await land(a, a, second.workspace, { keepCommits: true });
	expect([filesOf(source)["lib/deep/in/core"], statusOf(source)]).toEqual([
		lines("first", "second"),
		[" m lib", " M other", ""],
	]);
	expect(await refusal(a, a, second.workspace)).toBeUndefined();
	for (const part of PARTS) git(join(source, part), "fsck");

	writeFiles(first.root, { "lib/late": "1\n" });
	commitFiles(join(source, "lib"), {});
	await expect(land(b, a, first.workspace)).rejects.toMatchObject(failure("submodule_out_of_step", "lib"));
});

test("an upgrade of a submodule lands as that commit, and an older one leaves the user's branch where it was", async () => {
	const { a, b, source, library } = startNested({ online: true });
	const lib = join(source, "lib");
	const [began, { root, workspace }] = [git(lib, "rev-parse", "HEAD"), await send(a, b, source)];
	const released = commitFiles(library, { code: "2\n" });
	git(join(root, "lib"), "pull", "--ff-only");
	await land(b, a, workspace);
	expect([git(source, "rev-parse", "HEAD:lib"), statusOf(source)]).toEqual([released, ["", "", ""]]);

	const older = await send(a, b, source);
	git(join(older.root, "lib"), "checkout", began);
	await land(b, a, older.workspace);
	expect([git(source, "rev-parse", "HEAD:lib"), git(lib, "rev-parse", "main"), statusOf(source)]).toEqual([
		began,
		released,
		["", "", ""],
	]);

	const clean = await send(a, b, source, { from: "HEAD^" });
	expect([filesOf(clean.root)["lib/code"], statusOf(clean.root)]).toEqual(["2\n", ["", "", ""]]);
});

test("a pull to a branch makes one in each submodule that it needs, and is undone whole", async () => {
	const { a, b, source } = startNested();
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { "lib/deep/in/gone": null });
	await pull(b, a, workspace, { branch: "work" });
	writeFiles(root, { "lib/code": "2\n" });
	expect((await pull(b, a, workspace, { branch: "work" })).paths).toEqual(["lib/code", "lib/deep/in/gone"]);
	expect(await refusal(b, a, workspace)).toBeUndefined();
	git(source, "checkout", "--recurse-submodules", "work");
	expect(filesOf(source)).toEqual(filesOf(root));
	git(source, "checkout", "--recurse-submodules", "main");
	await undo(a, workspace);
	await undo(a, workspace);
	expect(PARTS.map((part) => git(join(source, part), "branch", "--list", "work"))).toEqual(["", "", ""]);
	expect(await refusal(b, a, workspace)).toContain("lib/code, lib/deep/in/gone");
});

test("tidying or removing a submodule in the copy takes nothing from the user, and rm sees what is only there", async () => {
	const { a, b, source } = startNested();
	writeFiles(source, { "lib/code": "mine\n", "lib/mine": "1\n" });
	const { root, workspace } = await send(a, b, source);
	const [lib, inner] = [join(root, "lib"), join(root, "lib/deep/in")];
	git(lib, "stash", "--include-untracked");
	expect([await workIn(b, workspace), await refusal(b, a, workspace)]).toEqual([
		[],
		expect.stringContaining("lib:stash"),
	]);
	git(lib, "stash", "pop");
	const left = commitFiles(inner, { core: "2\n" });
	git(lib, "add", "deep/in");
	git(inner, "checkout", "HEAD^");
	expect(await refusal(b, a, workspace)).toContain(`lib/deep/in:${left.slice(0, 7)}`);

	git(root, "submodule", "deinit", "--force", "lib");
	const pulled = await pull(b, a, workspace);
	expect([pulled.paths, pulled.notes["submodule-gone"]]).toEqual([[], expect.stringContaining("lib")]);
	expect(await refusal(b, a, workspace)).toContain("work inside lib");
});

test("a shallow submodule stays so without making the repository around it shallow, and syncs", async () => {
	const { a, b, repository } = startMachines();
	const library = repository({ code: "1\n" }, "library");
	commitFiles(library, { code: "2\n" });
	const source = repository({});
	git(source, "submodule", "add", "--depth=1", `file://${library}`, "lib");
	commitFiles(source, {});
	const { root, workspace } = await send(a, b, source);
	for (const code of ["3\n", "4\n"]) commitFiles(library, { code });
	git(source, "submodule", "update", "--remote", "--depth=1");
	commitFiles(source, {});
	writeFiles(root, { "lib/new": "1\n" });
	await sync(b, a, workspace);
	await land(b, a, workspace);
	git(join(root, "lib"), "fsck");
	expect([git(root, "rev-parse", "--is-shallow-repository"), filesOf(root)["lib/code"], filesOf(source)]).toEqual([
		"false",
		"4\n",
		filesOf(root),
	]);
});

test("a receiver that is too old gets a note or a refusal, and no sender gets a repository made through a link", async () => {
	const { home, a, b, source } = startNested();
	const old = await send(a, b, source, { submodules: false });
	expect([entriesOf(old.root, "lib"), Object.keys(old.notes)]).toEqual([[], ["submodule", "too-old"]]);
	expect((await pull(b, a, old.workspace)).paths).toEqual([]);

	writeFiles(home, { "outside/file": "" });
	symlinkSync(join(home, "outside"), join(source, "link"));
	const { workspace, root, manifest } = await send(a, b, source);
	const leaving = snapshot(b, root, { continues: workspace, submodules: false, signal });
	await expect(leaving).rejects.toMatchObject(failure("incompatible", "submodules"));
	const { bytes } = await prepare(a, b, source);
	const forged = { ...manifest, submodules: [{ ...manifest.submodules[0], path: "link" }] };
	await expect(receive(b, forged, streamOf(bytes), { signal })).rejects.toMatchObject(failure("bad_transfer"));
	expect(entriesOf(home, "outside")).toEqual(["file"]);
});

test("an included folder is cloned as the snapshot had it, and one that stays behind suggests a set-up command", async () => {
	const { a, repository } = startMachines();
	const source = repository({ ".gitignore": "node_modules\n", "package-lock.json": "{}" });
	writeFiles(source, { "node_modules/x/index.js": "x\n".repeat(9999), "node_modules/x/late.js": "1\n" });
	chmodSync(join(source, "node_modules/x/index.js"), 0o700);
	symlinkSync("x/index.js", join(source, "node_modules/link"));
	expect((await copyHere(a, source)).notes.setup).toContain("git config pi-fleet.setup 'npm ci'");

	const before = readTree(source);
	const { manifest, bytes } = await prepare(a, a, source, { include: ["node_modules"], sameMachine: true });
	writeFiles(source, { "node_modules/x/late.js": "2\n" });
	const workspace = await receive(a, manifest, streamOf(bytes), { signal, inherits: "source" });
	const { root } = workspace;
	expect([readTree(root), manifest.notes.map(({ kind }) => kind)]).toEqual([before, ["ignored"]]);
	// git would have written this file as 755, and would have packed it.
	expect([statSync(join(root, "node_modules/x/index.js")).mode & 0o777, bytes.length < 300]).toEqual([0o700, true]);
	writeFiles(root, { "node_modules/x/index.js": "patched\n" });
	expect((await pull(a, a, workspace)).paths).toEqual(["node_modules/x/index.js"]);
});
