import { execFileSync } from "node:child_process";
import { existsSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diff, removeWorkspace } from "../../workspace/index.ts";
import { commitFiles, git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import {
	copyHere,
	entriesOf,
	failure,
	lines,
	prepareCopy,
	pull,
	refusal,
	remove,
	send,
	signal,
	startMachines,
	startTeam,
	startWork,
} from "./machines.ts";

const onSideCommit = (name) => (root) => {
	git(root, "checkout", "--detach");
	commitFiles(root, { other: "tried\n" });
	git(root, ...name);
	git(root, "checkout", "main");
	writeFiles(root, { dirty: "dirty\n" });
};

test.each([
	{ named: "changes to other", work: (root) => commitFiles(root, { other: "committed\n" }) },
	{ named: "changes to other", work: (root) => writeFiles(root, { other: null }) },
	{ named: "commits on experiment", work: onSideCommit(["branch", "experiment"]) },
	{ named: "commits on v2", work: onSideCommit(["tag", "-am", "Two", "v2"]) },
	{ named: "commits on stash", work: (root) => [writeFiles(root, { other: "stashed\n" }), git(root, "stash")] },
	{ named: "work inside nested/", work: (root) => makeRepository(join(root, "nested"), {}) },
	{ named: "beside its folder, in ../fix", work: (root) => git(root, "worktree", "add", "../fix") },
	{ named: "the linked worktree", work: (root, home) => git(root, "worktree", "add", join(home, "far")) },
	{
		named: "not on disk, in other",
		work: (root) => [
			writeFiles(root, { other: "staged\n" }),
			git(root, "add", "other"),
			writeFiles(root, { other: "other\n" }),
		],
	},
	{
		named: "not on disk, in other",
		work: (root) => [commitFiles(root, { other: "x\n" }), git(root, "checkout", "HEAD~", "other")],
	},
	{
		named: "ignored files over the 100 MiB that can be kept, in big.env",
		work: (root) => [writeFiles(root, { "big.env": "" }), truncateSync(join(root, "big.env"), 101 * 2 ** 20)],
	},
])("removal refuses, naming $named, and changes nothing", async ({ named, work }) => {
	const { home, a, b, root, workspace } = await startWork();
	work(root, home);
	await expect(remove(b, a, workspace)).rejects.toMatchObject(failure("unpulled_work", named));
	expect([existsSync(root), entriesOf(b, "removed")]).toEqual([true, []]);
});

test("edits and unpushed commits in a submodule that only the copy has checked out are refused", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({});
	git(source, "submodule", "add", repository({ file: "" }, "library"), "library");
	git(source, "submodule", "deinit", "--force", "library");
	const { root, workspace } = await send(a, b, source);
	git(root, "submodule", "update", "--init");
	expect(await refusal(b, a, workspace)).toBeUndefined();
	writeFiles(root, { "library/new": "" });
	expect(await refusal(b, a, workspace)).toContain("work inside library");
	commitFiles(join(root, "library"), {});
	git(root, "add", "library");
	expect(await refusal(b, a, workspace)).toContain("work inside library");
});

test("the user's other branches and tags in a copy are nobody's unpulled work", async () => {
	const { a, repository } = startMachines();
	const source = repository({ other: "other\n", dirty: "dirty\n" });
	onSideCommit(["tag", "-am", "Two", "v2"])(source);
	git(source, "branch", "side", "v2");
	const { workspace } = await copyHere(a, source);
	expect(await remove(a, a, workspace)).toEqual({ notes: [] });
	expect([...entriesOf(a, "worktrees"), ...entriesOf(a, "caches")]).toEqual([]);
});

test("pulled work counts only while it is in the files, a commit or the stash", async () => {
	const { a, b, source, root, workspace } = await startWork();
	const verdict = () => refusal(b, a, workspace);
	writeFiles(root, { file: lines("theirs", 7), added: "new\nlines\n" });
	writeFiles(source, { file: lines(1, "mine") });
	await pull(b, a, workspace);
	expect(await verdict()).toBeUndefined();

	git(source, "add", "added");
	git(source, "stash");
	expect(await verdict()).toBeUndefined();
	git(source, "stash", "branch", "side");
	commitFiles(source, {});
	git(source, "checkout", "main");
	expect(await verdict()).toBeUndefined();
	git(source, "branch", "-D", "side");
	expect(await verdict()).toMatch(/changes to added, file\.$/);

	await pull(b, a, workspace, { again: true });
	writeFiles(source, { added: "written\nanew\n" });
	expect(await verdict()).toMatch(/changes to added\.$/);
	writeFiles(source, { added: "new\nreworded\n" });
	expect(await verdict()).toBeUndefined();
	writeFiles(root, { added: "new\nnewer\n" });
	expect(await verdict()).toMatch(/changes to added\.$/);
});

test("work that changes after the search for it is refused", async () => {
	const { a, b, root, workspace } = await startWork();
	writeFiles(root, { other: "first\n" });
	const { pulled } = await pull(b, a, workspace);
	writeFiles(root, { late: "x" });
	await expect(removeWorkspace(b, workspace, { signal, label: "w", proof: { files: pulled } })).rejects.toMatchObject(
		failure("unpulled_work", "changes to late"),
	);
});

test("even a forced removal saves the patch, the commits, the stash and the files that no patch holds", async () => {
	const { a, b, source, root, workspace } = await startWork();
	commitFiles(root, { other: "committed\n" }, "Their commit");
	writeFiles(root, { file: "stashed\n" });
	git(root, "stash");
	writeFiles(root, { "plan.env": "plan\n", "node_modules/x.env": "", "../beside": "beside\n" });

	const { patch, kept, notes } = await remove(b, a, workspace, { force: true });

	expect([...entriesOf(b, "worktrees"), ...entriesOf(b, "outboxes")]).toEqual([]);
	await expect(diff(b, workspace, { signal })).rejects.toMatchObject(failure("workspace_missing"));
	expect(readTree(join(kept, "files"))).toEqual({ "plan.env": "plan\n", "beside-the-root/beside": "beside\n" });
	expect(notes.join("\n")).toMatch(/kept for 30 days.*plan\.env.*\nDeleted.*node_modules.*\n.*commits\.bundle/);
	git(source, "apply", patch);
	git(source, "fetch", join(kept, "commits.bundle"), "refs/heads/*:refs/saved/*");
	expect(readTree(source).other).toBe("committed\n");
	expect(git(source, "show", "refs/saved/pi-fleet/stash-0:file")).toBe("stashed");
	expect(git(source, "log", "-1", "--format=%s", "refs/saved/main")).toBe("Their commit");
	expect(await remove(b, a, workspace, { force: true })).toEqual({ notes: [] });
});

test("what the set-up command made is saved only if it was changed afterwards", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({ ".gitignore": "*.env\n" });
	git(source, "config", "pi-fleet.setup", "echo 1 > same.env; echo 1 > edited.env");
	const copy = await send(a, b, source);
	await prepareCopy(b, copy, { env: { PATH: process.env.PATH } });
	await diff(b, copy.workspace, { signal });
	writeFiles(copy.root, { "edited.env": "2\n" });
	const { kept } = await remove(b, a, copy.workspace);
	expect(readTree(join(kept, "files"))).toEqual({ "edited.env": "2\n" });
});

test("a read-only folder is removed by a user who is not root", () => {
	const { home } = startMachines();
	writeFiles(home, { "store/cache/module/file": "" });
	const script = `
		import { chmodSync, chownSync, readdirSync } from "node:fs";
		import { removeTree } from "${new URL("../../workspace/store/store.ts", import.meta.url)}";
		if (process.getuid() === 0) {
			for (const path of [".", ...readdirSync(".", { recursive: true })]) chownSync(path, 65534, 65534);
			process.setuid(65534);
		}
		for (const path of ["cache/module", "cache"]) chmodSync(path, 0o555);
		await removeTree("cache");`;
	execFileSync(process.execPath, ["--input-type=module", "--eval", script], { cwd: join(home, "store") });
	expect(entriesOf(home, "store")).toEqual([]);
});

test("the edits that a copy began with are saved, and with its commits are enough for a fresh clone", async () => {
	const { home, a, source, upstream } = startTeam({ file: "1\n" });
	commitFiles(source, { unpushed: "mine\n" });
	writeFiles(source, { file: "uncommitted\n", note: "mine\n" });
	const { root, workspace } = await copyHere(a, source);
	git(root, "commit", "--allow-empty", "-m", "Theirs");
	const expected = readTree(source);
	git(source, "reset", "--hard", "origin/main");

	const { kept } = await remove(a, a, workspace);

	git(home, "clone", upstream, "fresh");
	git(join(home, "fresh"), "pull", join(kept, "commits.bundle"), "HEAD");
	git(join(home, "fresh"), "apply", join(kept, "starting-edits.patch"));
	expect(readTree(join(home, "fresh"))).toEqual(expected);
});
