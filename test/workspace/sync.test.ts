import { join } from "node:path";
import { expect, test } from "vitest";
import { commitFiles, describeCheckout, git, readTree, writeFiles } from "../support/git.ts";
import {
	copyHere,
	failure,
	land,
	lines,
	pull,
	refusal,
	send,
	startMachines,
	startWork,
	sync,
	workIn,
} from "./machines.ts";

const subjects = (root) => git(root, "log", "--format=%s").split("\n");
const status = (root) => git(root, "status", "--porcelain");

function commitOnly(root, files, message = "User") {
	writeFiles(root, files);
	git(root, "add", ...Object.keys(files));
	git(root, "commit", "-m", message);
}

test.each(["this machine", "another"])(
	"on %s, new commits go under the instance's commits and edits",
	async (place) => {
		const { a, b, c, source, ...remote } = await startWork();
		const [store, { root, workspace }] = place === "another" ? [b, remote] : [a, await copyHere(a, source)];
		commitOnly(root, { file: lines("agent", 7) }, "Agent");
		writeFiles(root, { staged: "staged\n", loose: "loose\n" });
		git(root, "add", "staged");
		commitOnly(source, { file: lines(1, "user"), other: null, "new/file": "new\n" });
		writeFiles(source, { later: "uncommitted\n" });
		const home = describeCheckout(source);

		const { commits, paths } = await sync(store, a, workspace);

		expect([commits.map(({ subject }) => subject), paths]).toEqual([["User"], ["file", "new/file", "other"]]);
		expect([subjects(root), status(root)]).toEqual([["Agent", "User", "Begin"], "A  staged\n?? dirty\n?? loose"]);
		expect(readTree(root).file).toBe(lines("agent", "user"));
		expect(describeCheckout(source)).toEqual(home);
		expect(await workIn(store, workspace)).toEqual(["file", "loose", "staged"]);
		expect((await sync(store, a, workspace)).commits).toEqual([]);
		git(root, "fsck");

		await pull(store, a, workspace, { branch: "work", withoutMine: true });
		expect(git(source, "diff", "--name-only", "main", "work")).toBe("file\nloose\nstaged");
		const moved = await send(store, c, root, { continues: workspace, moving: true });
		commitOnly(source, { file: lines(1, "user again") });
		await sync(c, a, moved.workspace);
		expect((await land(c, a, moved.workspace)).paths).toEqual(["file", "loose", "staged"]);
		expect([subjects(source)[0], readTree(source).file]).toEqual(["Agent", lines("agent", "user again")]);
		await sync(c, a, moved.workspace);
		expect([subjects(moved.root), status(moved.root)]).toEqual([subjects(source), "?? dirty"]);
		expect([await workIn(c, moved.workspace), await refusal(c, a, moved.workspace)]).toEqual([[], undefined]);
	},
);

test("work that was pulled is kept unless the new commits have it", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("first", 7), other: "agent\n" });
	await pull(b, a, workspace);
	git(source, "commit", "-m", "Half of it", "file");
	git(source, "checkout", "other");
	writeFiles(root, { file: lines("second", 7) });
	await sync(b, a, workspace);
	expect(readTree(root)).toMatchObject({ file: lines("second", 7), other: "agent\n" });
	expect(await workIn(b, workspace)).toEqual(["file", "other"]);
});

test("an edit that travelled and was then committed is the instance's to take back", async () => {
	const { a, b, source, root, workspace } = await startWork();
	commitFiles(source, { dirty: "finished\n" });
	await sync(b, a, workspace);
	expect([readTree(root).dirty, status(root)]).toEqual(["finished\n", ""]);
	writeFiles(root, { dirty: null });
	expect((await land(b, a, workspace)).paths).toEqual(["dirty"]);
});

test("a conflict changes nothing, or is marked, and does not land until it is resolved", async () => {
	const { a, b, source, root, workspace } = await startWork();
	commitOnly(root, { file: lines("agent", 7) }, "Agent");
	commitOnly(source, { file: lines("user", 7), other: "user\n" });
	const before = describeCheckout(root);
	await expect(sync(b, a, workspace)).rejects.toMatchObject(failure("sync_conflict", "in file."));
	expect(describeCheckout(root)).toEqual(before);

	expect((await sync(b, a, workspace, { markConflicts: true })).conflicts).toEqual(["file"]);
	const marked = "<<<<<<< this-workspace\nagent\n=======\nuser\n>>>>>>> original-checkout";
	expect(readTree(root)).toMatchObject({ file: lines(marked, 7), other: "user\n" });
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure("land_conflict", "not resolved"));
	writeFiles(root, { file: lines("both", 7) });
	await land(b, a, workspace);
	expect([subjects(source)[0], readTree(source).file]).toEqual(["Agent", lines("both", 7)]);
});

test("conflicts that cannot hold markers are listed, and do not land until the list is gone", async () => {
	const { a, b, repository } = startMachines();
	const source = repository();
	commitFiles(source, { ".gitignore": "*.txt\n", image: "\0old", gone: "1\n", text: "1\n" });
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { image: "\0agent", gone: "2\n" });
	commitFiles(source, { image: "\0user" });
	await sync(b, a, workspace, { markConflicts: true });
	commitFiles(source, { gone: null });
	await sync(b, a, workspace, { markConflicts: true });

	const list = "PI-FLEET-CONFLICTS.txt";
	expect(readTree(root)[list]).toMatch(/\n- image\n- gone\n$/);
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure("land_conflict", list));
	expect(readTree(source).image).toBe("\0user");
	writeFiles(root, { [list]: null, gone: null, image: "\0both" });
	expect((await land(b, a, workspace)).paths).toEqual(["image"]);
});

test("a copy from a commit has none of the user's edits, and filtered files reach it as they are on disk", async () => {
	const { a, b, repository } = startMachines();
	const source = repository();
	for (const step of ["clean", "smudge"]) git(source, "config", `filter.rot.${step}`, "tr a-z n-za-m");
	git(source, "config", "filter.rot.required", "true");
	commitFiles(
		source,
		{ ".gitattributes": "*.secret filter=rot\n", ".gitignore": "*.env\n", "a.secret": "one\n" },
		"One",
	);
	const first = readTree(source);
	commitFiles(source, { "a.secret": "two\n" }, "Two");
	writeFiles(source, { "a.secret": "edited\n", dirty: "dirty\n", "a.env": "included\n" });
	git(source, "add", "dirty");

	const options = { from: "HEAD~", include: ["a.env"] };
	for (const [store, { root, workspace }] of [
		[b, await send(a, b, source, options)],
		[a, await copyHere(a, source, options)],
	]) {
		expect([readTree(root), status(root), subjects(root)]).toEqual([{ ...first, "a.env": "included\n" }, "", ["One"]]);
		await sync(store, a, workspace);
		expect([readTree(root)["a.secret"], status(root), await workIn(store, workspace)]).toEqual(["two\n", "", []]);
	}
	expect(git((await send(a, b, source, { from: "HEAD" })).root, "branch", "--show-current")).toBe("main");
	await expect(send(a, b, source, { from: "none" })).rejects.toMatchObject(failure("bad_request", 'no commit "none"'));
});

test("a sparse linked worktree with a submodule and Git LFS syncs across a rename, and lands after a check", async () => {
	const { a, b, home, repository } = startMachines();
	const library = repository({ code: "1\n" }, "library");
	const main = repository({ "in/old": lines(1, 7), "out/file": "1\n" });
	git(main, "lfs", "install", "--local", "--skip-repo");
	git(main, "submodule", "add", library, "in/library");
	commitFiles(main, { ".gitattributes": "*.bin filter=lfs -text\n", "in/a.bin": "one\n" });
	const source = join(home, "linked");
	git(main, "worktree", "add", "-b", "feature", source);
	git(source, "sparse-checkout", "set", "in");
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { "in/old": lines("agent", 7), "in/b.bin": "agent\n" });
	git(main, "mv", "in/old", "in/new");
	commitFiles(join(main, "in/library"), { code: "2\n" });
	commitFiles(main, { "out/file": "2\n", "in/a.bin": "two\n" });
	git(source, "merge", "main");

	await sync(b, a, workspace);
	expect([status(root), await workIn(b, workspace)]).toEqual([" M in/new\n?? in/b.bin", ["in/b.bin", "in/new"]]);
	expect([readTree(root)["in/a.bin"], readTree(root)["out/file"]]).toEqual(["two\n", undefined]);

	await land(b, a, workspace, { check: "grep agent in/b.bin && grep two in/a.bin && grep 2 out/file" });
	expect([status(source), git(source, "diff", "--name-only", "main")]).toEqual(["", "in/b.bin\nin/new"]);
	expect([git(source, "show", "HEAD:in/b.bin"), readTree(source)["in/b.bin"]]).toEqual([
		expect.stringContaining("oid sha256"),
		"agent\n",
	]);
});

test("a commit that a conflict emptied gives its message to the resolution, and a second conflict names the first", async () => {
	const { a, b, source, root, workspace } = await startWork();
	commitOnly(root, { file: lines("agent", 7) }, "Fix the parser");
	commitOnly(root, { docs: "docs\n" }, "Docs");
	commitOnly(source, { file: lines("user", 7) });
	await sync(b, a, workspace, { markConflicts: true });
	commitOnly(source, { file: lines("again", 7) });

	await expect(sync(b, a, workspace)).rejects.toThrow("not resolved yet, in file");

	writeFiles(root, { file: lines("user", "both") });
	await sync(b, a, workspace);
	await land(b, a, workspace, { keepCommits: true });
	expect(subjects(source).slice(0, 2)).toEqual(["Fix the parser", "Docs"]);
});
