import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitFiles, describeCheckout, git, readTree, writeFiles } from "../support/git.ts";
import { copyHere, failure, land, lines, pull, refusal, send, startMachines, startWork, undo } from "./machines.ts";

const subjects = (root) => git(root, "log", "--format=%s").split("\n");
const status = (root) => git(root, "status", "--porcelain");
const committed = (root, path, commit = "HEAD") => `${git(root, "show", `${commit}:${path}`)}\n`;

function addHook(root, name, script) {
	writeFiles(root, { [`.git/hooks/${name}`]: `#!/bin/sh\n${script}\n` });
	chmodSync(join(root, ".git/hooks", name), 0o755);
}

test("work lands as one commit, once, and the user's staged and unstaged edits stay so", async () => {
	const { a, b, repository } = startMachines();
	const text = (top, middle, bottom) => `${lines(top, middle)}${lines("8", bottom)}`;
	const source = repository({ file: text(1, 7, 9), gone: "gone\n", ".gitignore": "*.env\n" });
	writeFiles(source, { file: text("staged", 7, 9) });
	git(source, "add", "file");
	writeFiles(source, { file: text("staged", 7, "unstaged"), mine: "mine\n", "a.env": "secret\n" });
	const { root, workspace } = await send(a, b, source, { include: ["a.env"] });
	commitFiles(root, { file: text("staged", "agent", "unstaged"), gone: null }, "Change the middle\n\nWith reasons.");
	writeFiles(root, { "new/file": "new\n", "a.env": "changed\n" });

	const { commits, paths, notes } = await land(b, a, workspace);

	expect([commits.length, paths]).toEqual([1, ["file", "gone", "new/file"]]);
	expect(notes["not-committed"]).toContain("a.env");
	expect(git(source, "log", "-1", "--format=%an %B")).toBe("Me Change the middle\n\nWith reasons.\n");
	expect(committed(source, "file")).toBe(text(1, "agent", 9));
	expect(committed(source, "file", "")).toBe(text("staged", "agent", 9));
	expect(readTree(source)).toEqual(readTree(root));
	expect(status(source)).toBe("MM file\n?? mine");
	expect(git(source, "diff-files", "--name-only")).toBe("file");
	expect(await refusal(b, a, workspace)).toBeUndefined();
	await expect(undo(a, workspace)).rejects.toMatchObject(failure("nothing_to_undo"));

	git(source, "stash");
	commitFiles(source, { "new/file": "reworded\n" });
	expect((await land(b, a, workspace)).commits).toEqual([]);
	expect((await pull(b, a, workspace)).paths).toEqual([]);
	writeFiles(root, { file: text("staged", "agent again", "unstaged") });
	expect((await land(b, a, workspace)).paths).toEqual(["file"]);
	expect([subjects(source)[0], committed(source, "file")]).toEqual(["The task", text(1, "agent again", 9)]);
	git(source, "fsck", "--strict");
});

test("a landing that the user has dropped from the branch lands again", async () => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("agent", 7) });
	await land(b, a, workspace);
	git(source, "reset", "--hard", "HEAD~");
	expect(await refusal(b, a, workspace)).toContain("file");
	await land(b, a, workspace, { message: "Again" });
	expect([subjects(source), status(source)]).toEqual([["Again", "Begin"], "?? dirty"]);
});

test.each([
	{ story: "left as it was", after: () => {} },
	{ story: "staged", after: (source) => git(source, "add", "file", "new") },
	{ story: "committed", after: (source) => git(source, "add", "file", "new") + git(source, "commit", "-m", "Pulled") },
	{ story: "thrown away", after: (source) => writeFiles(source, { file: lines(1, 7), new: null }) },
])("work that was pulled, $story and then continued lands whole", async ({ after }) => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { file: lines("first", 7), new: "new\n" });
	await pull(b, a, workspace);
	after(source);
	writeFiles(root, { file: lines("second", 7) });
	await land(b, a, workspace);
	expect([committed(source, "file"), committed(source, "new")]).toEqual([lines("second", 7), "new\n"]);
	expect(status(source)).toBe("?? dirty");
});

test.each([
	{ story: "a commit", code: "land_conflict", path: "file", user: (at) => commitFiles(at, { file: lines("user", 7) }) },
	{
		story: "an edit",
		code: "uncommitted_edits",
		path: "file",
		user: (at) => writeFiles(at, { file: lines("user", 7) }),
	},
	{ story: "an edit that travelled", code: "uncommitted_edits", path: "dirty", user: () => {} },
])("work that collides with $story changes nothing, and the file is named", async ({ code, path, user }) => {
	const { a, b, source, root, workspace } = await startWork();
	writeFiles(root, { [path]: lines("agent", 7), other: "changed\n" });
	user(source);
	const before = describeCheckout(source);
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure(code, `in ${path}.`));
	expect(describeCheckout(source)).toEqual(before);
});

test("the check sees the merged result, set up, with included files and no edits of the user's", async () => {
	const { a, b, source, root, workspace } = await startWork({ include: ["a.env"] });
	const second = await copyHere(a, source, { include: ["a.env"] });
	writeFiles(source, { "deps/one.env": "included\n" });
	git(source, "config", "pi-fleet.include", "deps");
	git(source, "config", "pi-fleet.setup", "touch ready.env");
	const sound = "test -f ready.env && test -f a.env && test -f deps/one.env && test ! -f dirty";
	git(source, "config", "pi-fleet.check", `${sound} && test -z "$(git status -s)" && echo both && ! ls left right`);
	writeFiles(root, { left: "left\n" });
	writeFiles(second.root, { right: "right\n" });

	await expect(land(b, a, workspace, { trust: false })).rejects.toMatchObject(failure("untrusted_work"));
	const results = await Promise.allSettled([land(b, a, workspace), land(a, a, second.workspace)]);

	expect(results.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
	expect(results.find(({ reason }) => reason).reason).toMatchObject(failure("check_failed", "both\nleft\nright"));
	expect([subjects(source).length, status(source)]).toEqual([2, "?? dirty"]);
	expect(existsSync(join(source, "ready.env"))).toBe(false);
});

test("if the branch moves during the check, the work is merged and checked again", async () => {
	const { a, b, home, source, root, workspace } = await startWork();
	writeFiles(root, { new: "new\n" });
	const commit = `git -C '${source}' commit --allow-empty -m Meanwhile`;
	await land(b, a, workspace, { check: `echo >>'${home}/runs'; git log | grep Meanwhile || ${commit}` });
	expect([subjects(source), readFileSync(join(home, "runs"), "utf8")]).toEqual([
		["The task", "Meanwhile", "Begin"],
		"\n\n",
	]);

	writeFiles(root, { new: "newer\n" });
	await expect(land(b, a, workspace, { check: commit })).rejects.toMatchObject(failure("branch_moved"));
	expect(readTree(source).new).toBe("new\n");
});

test("the user's hooks and signing apply, and the check sees what the hooks made", async () => {
	const { a, b, home, source, root, workspace } = await startWork();
	execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(home, "key")]);
	const signing = { "gpg.format": "ssh", "user.signingkey": join(home, "key"), "commit.gpgsign": "true" };
	for (const setting of Object.entries(signing)) git(source, "config", ...setting);
	addHook(source, "pre-commit", "! grep bad new || exit 1; echo formatted >new; git add new");
	addHook(source, "commit-msg", 'printf "\\nTicket: 7\\n" >>"$1"');
	addHook(source, "post-commit", `git rev-parse HEAD >>'${home}/seen'`);
	writeFiles(root, { new: "bad\n" });
	await expect(land(b, a, workspace, { trust: false })).rejects.toMatchObject(failure("untrusted_work", "hooks"));
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure("hook_failed", "pre-commit"));

	writeFiles(root, { new: "good\n" });
	const { commits } = await land(b, a, workspace, { check: "grep formatted new" });

	expect(git(source, "cat-file", "commit", "HEAD")).toMatch(/gpgsig.*The task\n\nTicket: 7$/s);
	expect([readTree(source).new, status(source)]).toEqual(["formatted\n", "?? dirty"]);
	expect(readFileSync(join(home, "seen"), "utf8")).toBe(`${commits[0].id}\n`);
	expect(await refusal(b, a, workspace)).toBeUndefined();
});

test("kept commits hold none of the user's edits, and what was not committed comes last", async () => {
	const { a, b, source, root, workspace } = await startWork();
	commitFiles(root, { file: lines("one", 7) }, "One");
	commitFiles(root, { file: lines("two", 7) }, "Two");
	writeFiles(root, { new: "new\n" });
	writeFiles(source, { file: lines(1, "user") });
	git(source, "commit", "-m", "User", "file");
	await land(b, a, workspace, { keepCommits: true });
	expect(subjects(source)).toEqual(["The task", "Two", "One", "User", "Begin"]);
	expect([committed(source, "file", "HEAD~2"), git(source, "log", "--", "dirty")]).toEqual([lines("one", "user"), ""]);

	commitFiles(root, { file: lines("three", 7) }, "Three");
	await land(b, a, workspace, { keepCommits: true });
	expect([subjects(source).slice(0, 2), status(source)]).toEqual([["Three", "The task"], "?? dirty"]);
});

test("filters and line ends apply as they do to a commit of the user's", async () => {
	const { a, b, repository } = startMachines();
	const source = repository();
	for (const step of ["clean", "smudge"]) git(source, "config", `filter.rot.${step}`, "tr a-z n-za-m");
	git(source, "config", "filter.rot.required", "true");
	const crlf = (text) => text.replaceAll("\n", "\r\n");
	const attributes = "*.secret filter=rot\n*.bat eol=crlf\n";
	commitFiles(source, { ".gitattributes": attributes, "a.secret": lines("a", "b"), "a.bat": crlf(lines(1, 7)) });
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { "a.secret": lines("agent", "b"), "b.secret": "new\n", "a.bat": crlf(lines("agent", 7)) });
	commitFiles(source, { "a.secret": lines("a", "user"), "a.bat": crlf(lines(1, "user")) });

	await land(b, a, workspace);

	const paths = ["a.secret", "b.secret", "a.bat"];
	expect(paths.map((path) => committed(source, path))).toEqual([
		lines("ntrag", "hfre"),
		"arj\n",
		lines("agent", "user"),
	]);
	expect(paths.map((path) => readTree(source)[path])).toEqual([
		lines("agent", "user"),
		"new\n",
		crlf(lines("agent", "user")),
	]);
	expect(status(source)).toBe("");
});

test("work lands in a repository that has no commit, and not on a detached HEAD", async () => {
	const { a, b, repository } = startMachines();
	const source = repository();
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { file: "new\n" });
	await land(b, a, workspace, { check: "test -f file" });
	expect([subjects(source), status(source)]).toEqual([["The task"], ""]);
	git(source, "checkout", "--detach");
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure("bad_branch", "no branch"));
});
