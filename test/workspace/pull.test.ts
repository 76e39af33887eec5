import { chmodSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diff } from "../../workspace/index.ts";
import {
	commitFiles,
	describeCheckout,
	git,
	gitWithInput,
	makeRepository,
	readTree,
	writeFiles,
} from "../support/git.ts";
import {
	bytesOf,
	copyHere,
	entriesOf,
	failure,
	lines,
	pull,
	refusal,
	remove,
	send,
	signal,
	startMachines,
	startWork,
	undo,
} from "./machines.ts";

test("a diff holds commits and edits since the snapshot, and applies to the origin", async () => {
	const { b, source, root, workspace } = await startWork({ include: ["a.env"] });
	expect((await diff(b, workspace, { signal })).stat.fileCount).toBe(0);
	commitFiles(root, { file: lines("one", 7), other: null });
	writeFiles(root, { binary: Buffer.from([0, 255, 1]), "日本\t": "new\n" });

	const { stat, patch } = await diff(b, workspace, { signal });

	expect(stat).toMatchObject({ fileCount: 4, insertions: 2, deletions: 2 });
	expect(stat.files.map(({ path, binary }) => [path, binary])).toEqual([
		["binary", true],
		["file", false],
		["other", false],
		["日本\t", false],
	]);
	gitWithInput(source, await bytesOf(patch), "apply");
	expect(readTree(source)).toEqual(readTree(root));
});

test("a pull keeps edits, renames and permissions made at the origin", async () => {
	const { a, b, source, root, workspace } = await startWork({ include: ["a.env"] });
	commitFiles(root, { file: lines("theirs", 7) });
	writeFiles(root, { "a.env": "changed\n" });
	commitFiles(source, { file: null, renamed: lines(1, "ours") });
	chmodSync(join(source, "a.env"), 0o600);

	expect((await pull(b, a, workspace)).paths).toEqual(["a.env", "renamed"]);

	expect(readTree(source)).toMatchObject({ renamed: lines("theirs", "ours"), "a.env": "changed\n" });
	expect(statSync(join(source, "a.env")).mode & 0o777).toBe(0o600);
});

test("pulling again applies only what is new, even if the first reply was lost", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("theirs", 7), added: "x", "b.log": "x" });
	await pull(b, a, workspace, { replyIsLost: true });
	writeFiles(source, { file: lines("reworded", 7), added: null, ".git/info/exclude": "*.log" });
	expect((await pull(b, a, workspace)).paths).toEqual([]);

	writeFiles(root, { other: "new\n", "b.log": "y" });
	expect((await pull(b, a, workspace)).paths).toEqual(["b.log", "other"]);
	writeFiles(root, { other: "other\n" });
	expect((await pull(b, a, workspace)).paths).toEqual(["other"]);
	expect(readTree(source)).toMatchObject({ file: lines("reworded", 7), other: "other\n" });
});

test("work that is cloned, and moved back, still pulls against its origin", async () => {
	const { a, b, c, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("shared", 7) });
	const clone = await send(b, c, root, { continues: workspace });
	writeFiles(root, { file: lines("only b", 7) });
	await pull(b, a, workspace);
	await remove(b, a, workspace);

	writeFiles(clone.root, { other: "from c\n" });
	const back = await send(c, a, clone.root, { continues: clone.workspace });

	expect((await diff(a, back.workspace, { signal })).stat.fileCount).toBe(2);
	expect((await pull(a, a, back.workspace)).stat.fileCount).toBe(1);
	expect(readTree(source)).toMatchObject({ file: lines("only b", 7), other: "from c\n" });
});

test("a copy of a workspace that does not continue it pulls into that workspace", async () => {
	const { b, source, root } = await startWork();
	const { workspace } = await copyHere(b, root);
	writeFiles(workspace.root, { other: "child\n" });
	await pull(b, b, workspace);
	expect([readTree(root).other, readTree(source).other]).toEqual(["child\n", "other\n"]);
});

test("a conflict changes nothing, and the work can be had as a branch", async () => {
	const { a, b, source, root, workspace } = await startWork({ include: ["a.env"] });
	const committed = commitFiles(root, { file: lines("theirs", 7) });
	writeFiles(root, { other: "no conflict\n" });
	writeFiles(source, { file: lines("ours", 7) });
	git(source, "config", "commit.gpgSign", "true");
	const before = describeCheckout(source);

	await expect(pull(b, a, workspace)).rejects.toMatchObject(failure("pull_conflict", "in file."));
	for (const branch of ["main", "a..b", "--force"])
		await expect(pull(b, a, workspace, { branch })).rejects.toMatchObject(failure("bad_branch"));
	await pull(b, a, workspace, { branch: "work", replyIsLost: true });
	await pull(b, a, workspace, { branch: "work" });

	expect(describeCheckout(source)).toEqual(before);
	expect(git(source, "rev-parse", "work~")).toBe(committed);
	expect(git(source, "diff", "--name-only", "main", "work")).toBe("dirty\nfile\nother");
	git(source, "fsck", "--full");
	expect(await refusal(b, a, workspace)).toBeUndefined();
});

test.each([
	{ story: "an untracked file", path: "new", arrange: (source) => writeFiles(source, { new: "mine" }) },
	{ story: "an ignored file", path: "a.env" },
	{ story: "an ignored file where a directory goes", path: "a.env/x" },
	{ story: "a directory of ignored files", path: "new", arrange: (source) => writeFiles(source, { "new/b.env": "" }) },
	{ story: "a symlink", path: "new/x", arrange: (source) => symlinkSync("../outside", join(source, "new")) },
	{
		story: "an ignored symlink",
		path: "b.env/x",
		arrange: (source) => symlinkSync("../outside", join(source, "b.env")),
	},
	{ story: "a nested repository", path: "new/x", arrange: (source) => makeRepository(join(source, "new"), {}) },
])("a pull does not write over or through $story", async ({ path, arrange }) => {
	const { home, a, b, source, root, workspace } = await startWork();
	mkdirSync(join(home, "outside"));
	arrange?.(source);
	writeFiles(root, { ".gitignore": "", [path]: "theirs" });
	const before = readTree(source);

	await expect(pull(b, a, workspace)).rejects.toMatchObject(failure("pull_conflict", ` ${path.split("/")[0]}`));

	expect(readTree(source)).toEqual(before);
	expect(entriesOf(home, "outside")).toEqual([]);
});

test("pulls at the same time lose no edit", async () => {
	const { a, b, source, root, workspace } = await startWork();
	const second = await send(a, b, source);
	writeFiles(root, { file: lines("first", 7) });
	writeFiles(second.root, { file: lines(1, "second") });
	await Promise.all([pull(b, a, workspace), pull(b, a, second.workspace), pull(b, a, workspace)]);
	expect(readTree(source).file).toBe(lines("first", "second"));
});

test("a pull needs neither repository to have kept its objects, but needs its origin", async () => {
	const { a, b, c, source, root, workspace } = await startWork();
	commitFiles(root, { other: "committed\n" });
	await send(b, c, root, { continues: workspace });
	for (const path of [join(root, ".git"), join(source, ".git"), join(a, "outboxes")]) rmSync(path, { recursive: true });

	await expect(pull(b, c, workspace)).rejects.toMatchObject(failure("unknown_origin"));
	expect((await pull(b, a, workspace)).paths).toEqual(["other"]);
	renameSync(source, `${source}-moved`);
	await expect(pull(b, a, workspace)).rejects.toMatchObject(failure("unknown_origin", "no longer exists"));
});
test("work that was pulled and thrown away is named, and comes back when asked for", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("theirs", 7), added: "new\n", other: "theirs\n" });
	await pull(b, a, workspace);
	git(source, "checkout", ".");
	writeFiles(source, { added: null, other: "reworded\n" });

	const plain = await pull(b, a, workspace);
	expect(plain.paths).toEqual([]);
	expect(plain.notes).toEqual({
		missing: expect.stringMatching(/--again.*: added, file\.$/),
		edited: expect.stringMatching(/: other\.$/),
	});

	writeFiles(root, { added: "new\nmore\n" });
	await expect(pull(b, a, workspace)).rejects.toMatchObject({ remedy: expect.stringContaining("--again") });
	const again = await pull(b, a, workspace, { again: true });
	expect([again.paths, Object.keys(again.notes)]).toEqual([["added", "file"], ["edited"]]);
	expect(readTree(source)).toMatchObject({ file: lines("theirs", 7), added: "new\nmore\n", other: "reworded\n" });
});

test("a clone's first pull brings what it shares with another, even if that was pulled and cleaned away", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { shared: "shared\n" });
	const clone = await copyHere(b, root, { continues: workspace });
	writeFiles(clone.root, { own: "own\n" });
	await pull(b, a, workspace);
	writeFiles(source, { shared: null });

	expect((await pull(b, a, clone.workspace)).paths).toEqual(["own", "shared"]);

	writeFiles(source, { shared: null });
	const moved = await send(b, a, clone.root, { continues: clone.workspace, moving: true });
	expect((await pull(a, a, moved.workspace)).paths).toEqual([]);
});

test("an undo takes back one pull at a time, keeps later edits, and lets the work be pulled again", async () => {
	const { a, b, source, root, workspace } = await startWork();
	chmodSync(join(source, "dirty"), 0o600);
	const start = readTree(source);
	writeFiles(root, { file: lines("theirs", 7), dirty: null, "new/deep": "x" });
	await pull(b, a, workspace);
	writeFiles(root, { other: "second\n" });
	await pull(b, a, workspace);
	writeFiles(source, { file: lines("theirs", "mine"), other: "edited\n" });

	await expect(undo(a, workspace)).rejects.toMatchObject(failure("pull_conflict", "in other."));
	writeFiles(source, { other: "second\n" });
	expect((await undo(a, workspace, { commandId: "1" })).paths).toEqual(["other"]);
	expect((await undo(a, workspace, { commandId: "1" })).paths).toEqual(["other"]);
	expect((await undo(a, workspace)).paths).toEqual(["dirty", "file", "new/deep"]);
	await expect(undo(a, workspace)).rejects.toMatchObject(failure("nothing_to_undo"));

	expect(readTree(source)).toEqual({ ...start, file: lines(1, "mine") });
	expect(entriesOf(source)).not.toContain("new");
	expect(statSync(join(source, "dirty")).mode & 0o777).toBe(0o600);
	expect((await pull(b, a, workspace)).paths).toEqual(["dirty", "file", "new/deep", "other"]);
});

test("a private file stays private when the work renames it", async () => {
	const { a, b, source, root, workspace } = await startWork();
	chmodSync(join(source, "file"), 0o600);
	renameSync(join(root, "file"), join(root, "renamed"));
	await pull(b, a, workspace);
	expect(statSync(join(source, "renamed")).mode & 0o777).toBe(0o600);
});

test("work whose origin is gone goes into the renamed folder, a fresh clone or a new folder", async () => {
	const { home, a, b, c, source, root, workspace } = await startWork({ include: ["a.env"] });
	writeFiles(root, { file: lines("first", 7) });
	await pull(b, a, workspace);
	const [renamed, fresh, empty] = ["renamed", "fresh", "new/folder"].map((name) => join(home, name));
	renameSync(source, renamed);
	git(home, "clone", renamed, fresh);
	writeFiles(root, { file: lines("second", 7) });

	await expect(pull(b, a, workspace)).rejects.toMatchObject({ remedy: expect.stringContaining("--into") });
	expect((await pull(b, a, workspace, { into: renamed })).paths).toEqual(["file"]);
	expect((await pull(b, c, workspace, { into: fresh })).paths).toEqual(["file"]);
	await pull(b, c, workspace, { into: empty });

	for (const folder of [renamed, fresh]) expect(readTree(folder).file).toBe(lines("second", 7));
	expect(readTree(empty)).toEqual(readTree(root));

	// This machine sent nothing, so the sender's word that a.env travelled does not open it.
	writeFiles(fresh, { "a.env": "secret\n" });
	writeFiles(root, { "a.env": "changed\n" });
	await expect(pull(b, c, workspace, { into: fresh })).rejects.toMatchObject(failure("pull_conflict", "a.env"));
	expect((await undo(c, workspace, { into: fresh })).paths).toEqual(["file"]);
});

test.each([
	{ tidying: "stash --include-untracked" },
	{ tidying: "checkout . && clean -fdx" },
	{ tidying: "reset --hard && clean -fd" },
])("an instance's git $tidying takes nothing from the user", async ({ tidying }) => {
	const { a, b, repository } = startMachines();
	const source = repository({ file: lines(1, 7), second: "1\n", ".gitignore": "*.env\n" });
	writeFiles(source, { file: lines(1, "mine"), second: "mine\n", note: "mine\n", "a.env": "mine\n" });
	const before = readTree(source);
	const { root, workspace } = await send(a, b, source, { include: ["a.env"] });
	for (const command of tidying.split(" && ")) git(root, ...command.split(" "));
	writeFiles(root, { file: lines("theirs", 7) });

	const { paths, notes } = await pull(b, a, workspace);

	expect([paths, notes.tidied]).toEqual([["file"], expect.stringMatching(/: file, second, .*note\.$/)]);
	expect(readTree(source)).toEqual({ ...before, file: lines("theirs", "mine") });
	expect((await diff(b, workspace, { signal })).stat).toMatchObject({ fileCount: 1, insertions: 1, deletions: 1 });
});

test("a new file of the user's that the work deletes on purpose is named, and lines added after the work are not", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { dirty: null, other: null, added: "theirs\n" });
	expect((await pull(b, a, workspace)).notes).toEqual({ deleted: expect.stringMatching(/--undo.*: dirty\.$/) });
	writeFiles(source, { added: "theirs\nmine\n" });
	expect((await pull(b, a, workspace)).notes).toEqual({});
});

test("an empty folder inside the checkout gets all the files, and the checkout none", async () => {
	const { a, b, source, root, workspace } = await startWork();
	const into = join(source, "sub");
	for (const text of ["first\n", "second\n"]) {
		writeFiles(root, { other: text });
		await pull(b, a, workspace, { into });
		expect([readTree(into), readTree(source).other]).toEqual([readTree(root), "other\n"]);
	}
});

test("a changed file that the user deleted comes back when asked for, and one that they renamed is not doubled", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { dirty: "dirty\ntheirs\n", file: lines("theirs", 7) });
	await pull(b, a, workspace);
	writeFiles(source, { dirty: null });
	renameSync(join(source, "file"), join(source, "renamed"));
	expect((await pull(b, a, workspace, { again: true })).paths).toEqual(["dirty"]);
});
