import { expect, test } from "vitest";
import { commitFiles, git, readTree, writeFiles } from "../support/git.ts";
import { copyHere, failure, lines, pull, refusal, send, startMachines, startWork, undo } from "./machines.ts";

test("a branch's report counts what was committed, and names the user's own files and what git ignores", async () => {
	const { a, b, source, root, workspace } = await startWork({ include: ["a.env"] });
	writeFiles(root, { file: lines("theirs", 7), "a.env": "changed\n" });

	const { paths, notes } = await pull(b, a, workspace, { branch: "work" });

	expect(paths.join("\n")).toBe(git(source, "diff", "--name-only", "main", "work"));
	expect(notes).toEqual({
		mine: expect.stringMatching(/: dirty\.$/),
		"left-out": expect.stringMatching(/: a\.env\.$/),
	});
	expect(await refusal(b, a, workspace)).toMatch(/changes to a\.env\.$/);
});

test("the user's own edits can be left out of every commit, unless the work builds on them", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({ file: lines(1, 7), doomed: "x\n" });
	writeFiles(source, { file: lines("mine", 7), note: "private\n", doomed: null });
	const { root, workspace } = await send(a, b, source);
	commitFiles(root, { file: lines("mine", "theirs") }, "Their change");

	const { paths, notes } = await pull(b, a, workspace, { branch: "work", withoutMine: true });

	expect([paths, notes["mine-left-out"]]).toEqual([["file"], expect.stringMatching(/: doomed, file, note\.$/)]);
	expect(git(source, "log", "--format=%s by %an", "--name-only", "main..work")).toBe("Their change by Test\n\nfile");
	expect(`${git(source, "show", "work:file")}\n`).toBe(lines(1, "theirs"));
	expect(git(source, "cat-file", "--batch-all-objects", "--batch")).not.toContain("private");

	writeFiles(root, { note: "private\nand theirs\n" });
	await expect(pull(b, a, workspace, { branch: "work", withoutMine: true })).rejects.toMatchObject(
		failure("pull_conflict", "note"),
	);
});

test("a pull updates its own branch, and no branch that anyone else has made, changed or checked out", async () => {
	const { a, b, source, root, workspace } = await startWork();
	const attempt = (which = workspace) => pull(b, a, which, { branch: "work" });
	writeFiles(root, { other: "first\n" });
	await attempt();
	writeFiles(root, { other: "second\n" });
	await attempt();
	expect(git(source, "show", "work:other")).toBe("second");

	const clone = await copyHere(b, root, { continues: workspace });
	writeFiles(clone.root, { other: "a clone's\n" });
	await expect(attempt(clone.workspace)).rejects.toMatchObject(failure("bad_branch", "already exists"));

	expect((await undo(a, workspace)).branch).toBe("work");
	expect(git(source, "show", "work:other")).toBe("first");

	git(source, "worktree", "add", "../review", "work");
	await expect(attempt()).rejects.toMatchObject(failure("bad_branch", "checked out"));
	commitFiles(`${source}/../review`, { other: "reviewed\n" });
	git(source, "worktree", "remove", "../review");
	await expect(attempt()).rejects.toMatchObject(failure("bad_branch", "has changed"));
	await expect(undo(a, workspace)).rejects.toMatchObject(failure("bad_branch", "has changed"));
	expect([git(source, "show", "work:other"), readTree(source).other]).toEqual(["reviewed", "other\n"]);
});

test("undoing the pull that made a branch deletes it, and the work counts as unpulled again", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { other: "theirs\n" });
	await pull(b, a, workspace, { branch: "work" });
	await undo(a, workspace);
	expect(git(source, "branch", "--list", "work")).toBe("");
	expect(await refusal(b, a, workspace)).toContain("changes to other");
});

test("a branch that is being rebased is not moved", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { other: "first\n", dirty: null });
	await pull(b, a, workspace, { branch: "work" });
	expect(() => git(source, "rebase", "--exec", "false", "main", "work")).toThrow();
	writeFiles(root, { other: "second\n" });
	await expect(pull(b, a, workspace, { branch: "work" })).rejects.toMatchObject(
		failure("operation_in_progress", "work"),
	);
});
