import { chmodSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { copyWorkspace, diff, pullLocally, removeWorkspace, unpulledWork } from "../../workspace/index.ts";
import {
	commitFiles,
	describeCheckout,
	git,
	gitWithInput,
	makeRepository,
	readTree,
	writeFiles,
} from "../support/git.ts";
import { bytesOf, entriesOf, failure, pull, send, signal, startMachines } from "./machines.ts";

const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;

async function startWork(options = {}) {
	const machines = startMachines();
	const source = machines.repository({ file: lines(1, 7), other: "other\n", ".gitignore": "*.env\n" });
	writeFiles(source, { dirty: "dirty\n", "a.env": "secret\n" });
	return { ...machines, source, ...(await send(machines.a, machines.b, source, options)) };
}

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
	await removeWorkspace(b, workspace, { signal });

	writeFiles(clone.root, { other: "from c\n" });
	const back = await send(c, a, clone.root, { continues: clone.workspace });

	expect((await diff(a, back.workspace, { signal })).stat.fileCount).toBe(2);
	expect((await pullLocally(a, back.workspace, { signal })).stat.fileCount).toBe(1);
	expect(readTree(source)).toMatchObject({ file: lines("only b", 7), other: "from c\n" });
});

test("a copy of a workspace that does not continue it pulls into that workspace", async () => {
	const { b, source, root } = await startWork();
	const { workspace } = await copyWorkspace(b, root, { signal });
	writeFiles(workspace.root, { other: "child\n" });
	await pullLocally(b, workspace, { signal });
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
	expect(await unpulledWork(b, workspace, signal)).toBeUndefined();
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

test("removal refuses to drop any kind of unpulled work", async () => {
	const { a, b, root, workspace } = await startWork();
	const refusal = (text) =>
		expect(removeWorkspace(b, workspace, { signal })).rejects.toMatchObject(failure("unpulled_work", text));
	writeFiles(root, { "build.env": "ignored" });
	expect(await unpulledWork(b, workspace, signal)).toBeUndefined();

	commitFiles(root, { other: "committed\n" });
	await refusal("changes to other");
	await pull(b, a, workspace);
	expect(await unpulledWork(b, workspace, signal)).toBeUndefined();

	git(root, "checkout", "-b", "experiment");
	commitFiles(root, { other: "tried\n" });
	git(root, "checkout", "main");
	await refusal("commits on experiment");
	writeFiles(root, { other: "stashed\n" });
	git(root, "stash");
	await refusal("stash");
	makeRepository(join(root, "nested"), {});
	await refusal("work inside nested/");

	await removeWorkspace(b, workspace, { force: true, signal });
	await removeWorkspace(b, workspace, { signal });
	expect([...entriesOf(b, "worktrees"), ...entriesOf(b, "outboxes")]).toEqual([]);
	await expect(diff(b, workspace, { signal })).rejects.toMatchObject(failure("workspace_missing"));
});

test("edits in a submodule count as unpulled work", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({});
	git(source, "submodule", "add", repository({ file: "" }, "library"), "library");
	const { root, workspace } = await send(a, b, source);
	git(root, "submodule", "update", "--init");
	expect(await unpulledWork(b, workspace, signal)).toBeUndefined();
	writeFiles(root, { "library/new": "" });
	expect(await unpulledWork(b, workspace, signal)).toBe("work inside library");
});
