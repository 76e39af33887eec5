// Real git-crypt and git-lfs. A machine lacks a filter when no settings of its own name it.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { diff } from "../../workspace/index.ts";
import { bypassFlags } from "../../workspace/receive/missing-filter.ts";
import { commitFiles, git, gitWithInput, readTree, writeFiles } from "../support/git.ts";
import {
	bytesOf,
	copyHere,
	failure,
	prepareCopy,
	pull,
	refusal,
	remove,
	send,
	signal,
	startMachines,
} from "./machines.ts";

const everyObject = (root) => git(root, "cat-file", "--batch-all-objects", "--batch");
const history = (root, ref) => git(root, "log", "--patch", "--text", "--no-textconv", ref);

function startCrypt() {
	const machines = startMachines();
	const source = machines.repository();
	git(source, "crypt", "init");
	commitFiles(source, {
		".gitattributes": "*.key filter=git-crypt diff=git-crypt\n",
		"api.key": "hunter2\n",
		code: "1\n",
	});
	return { ...machines, source };
}

function startLfs() {
	const machines = startMachines();
	const source = machines.repository();
	git(source, "lfs", "install", "--local");
	commitFiles(source, { ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old content\n" });
	return { ...machines, source };
}

test("on the same machine git-crypt works in the copy, so its commits stay encrypted", async () => {
	const { a, source } = startCrypt();
	const { root, workspace } = await copyHere(a, source);
	expect(git(root, "status", "--short")).toBe("");
	commitFiles(root, { code: "2\n", "api.key": "hunter3\n" });
	writeFiles(root, { "new.key": "hunter4\n" });

	await pull(a, a, workspace, { branch: "work" });

	expect(history(root, "HEAD") + everyObject(source)).not.toContain("hunter");
	git(source, "checkout", "work");
	expect(readTree(source)).toMatchObject({ "api.key": "hunter3\n", "new.key": "hunter4\n" });
});

test("without git-crypt, other files can be committed, and a changed secret cannot", async () => {
	const { a, b, c, source } = startCrypt();
	const first = await send(a, b, source);
	const copy = await send(b, c, first.root, { continues: first.workspace, moving: true });
	const { root, workspace } = copy;
	const [told] = await prepareCopy(c, copy);
	expect(told.message).toMatch(/cannot be committed here.*: git-crypt\.$/);
	expect(readTree(join(root, ".."))["AGENTS.md"]).toContain(told.message);

	expect(git(root, "status", "--short")).toBe("");
	commitFiles(root, { code: "2\n" });
	writeFiles(root, { "api.key": null });
	git(root, "checkout", "api.key");
	expect(readTree(root)["api.key"]).toBe("hunter2\n");
	expect((await pull(c, a, workspace, { branch: "work" })).paths).toEqual(["code"]);

	writeFiles(root, { "api.key": "hunter22\n", "new.key": "hunter4\n" });
	expect(git(root, "status", "--short")).toBe(" M api.key\n?? new.key");
	expect(() => git(root, "commit", "-am", "Leak")).toThrow("filter is missing on this machine");
	expect(() => git(root, "add", "new.key")).toThrow("filter is missing on this machine");

	expect((await pull(c, a, workspace, { branch: "work" })).paths).toEqual(["api.key", "code", "new.key"]);
	expect(history(root, "HEAD") + everyObject(source)).not.toContain("hunter");
	git(source, "checkout", "work");
	expect(readTree(source)).toMatchObject({ "api.key": "hunter22\n", "new.key": "hunter4\n" });
});

test("a secret that the user had edited shows as modified where git-crypt is missing", async () => {
	const { a, b, source } = startCrypt();
	writeFiles(source, { "api.key": "a longer secret\n" });
	expect(git((await send(a, b, source)).root, "status", "--short")).toBe(" M api.key");
});

test("a secret that an instance committed in clear never becomes a branch", async () => {
	const { a, b, source } = startCrypt();
	const { root, workspace } = await send(a, b, source);
	git(root, "config", "--remove-section", "filter.git-crypt");
	git(root, "add", "--renormalize", ".");
	writeFiles(root, { code: "2\n" });
	expect((await pull(b, a, workspace, { branch: "ours" })).paths).toEqual(["code"]);

	git(root, "commit", "-am", "Leak");
	await expect(pull(b, a, workspace, { branch: "theirs" })).rejects.toMatchObject(failure("bad_branch", "api.key"));
	expect(everyObject(source)).not.toContain("hunter");
});

test.each(["this machine", "a machine with git-lfs"])(
	"Git LFS files committed on %s check out at home",
	async (where) => {
		const { home, a, b, source } = startLfs();
		const isHere = where === "this machine";
		if (!isHere) git(home, "config", "--file", ".gitconfig", "include.path", join(source, ".git/config"));
		const store = isHere ? a : b;
		const { root, workspace } = await (isHere ? copyHere(a, source) : send(a, b, source));
		if (!isHere) git(root, "lfs", "install", "--local");
		writeFiles(root, { "old.bin": null });
		git(root, "checkout", "old.bin");
		commitFiles(root, { "new.bin": "first version\n" });
		commitFiles(root, { "new.bin": "second version\n" });
		writeFiles(root, { "loose.bin": "uncommitted\n" });

		const { notes } = await pull(store, a, workspace, { branch: "work" });
		await remove(store, a, workspace);

		expect([notes, existsSync(root)]).toEqual([{}, false]);
		git(source, "checkout", "work");
		expect(readTree(source)).toMatchObject({
			"new.bin": "second version\n",
			"loose.bin": "uncommitted\n",
			"old.bin": "old content\n",
		});
		git(source, "checkout", "work~2");
		expect(readTree(source)["new.bin"]).toBe("first version\n");
	},
);

test("Git LFS files changed on a machine without git-lfs become pointers at home", async () => {
	const { a, b, source } = startLfs();
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { "old.bin": "changed content\n" });
	await pull(b, a, workspace, { branch: "work" });
	expect(git(source, "show", "work:old.bin")).toContain("oid sha256:");
	git(source, "checkout", "work");
	expect(readTree(source)["old.bin"]).toBe("changed content\n");
});

test("a patch of a Git LFS file applies, and once committed elsewhere counts as home", async () => {
	const { a, source } = startLfs();
	const { root, workspace } = await copyHere(a, source);
	writeFiles(root, { "old.bin": "old content\nand more\n" });
	const { patch, filters } = await diff(a, workspace, { signal });

	gitWithInput(source, await bytesOf(patch), ...bypassFlags(filters).trim().split(" "), "apply");

	expect(readTree(source)).toEqual(readTree(root));
	git(source, "checkout", "-b", "side");
	commitFiles(source, {});
	git(source, "checkout", "main");
	expect(await refusal(a, a, workspace)).toBeUndefined();
});

test.each([
	{ story: "the instance added its pattern", inCopy: { "sub/.gitattributes": "* filter=git-crypt\n.git* !filter\n" } },
	{ story: "the origin has lost its patterns", atHome: (source) => git(source, "rm", ".gitattributes") },
])("a new secret is encrypted on its branch although $story", async ({ inCopy, atHome }) => {
	const { a, b, source } = startCrypt();
	const { root, workspace } = await send(a, b, source);
	const path = inCopy ? "sub/token" : "new.key";
	writeFiles(root, { ...inCopy, [path]: "hunter5\n" });
	atHome?.(source);
	await pull(b, a, workspace, { branch: "work" });
	expect(everyObject(source)).not.toContain("hunter");
	git(source, "checkout", "--force", "work");
	expect(readTree(source)[path]).toBe("hunter5\n");
});

test("a locked checkout takes secrets that a copy encrypted, and refuses those that it would have to", async () => {
	const { a, b, source } = startCrypt();
	const [near, far] = [await copyHere(a, source), await send(a, b, source)];
	for (const { root } of [near, far]) writeFiles(root, { "new.key": "hunter5\n" });
	git(source, "crypt", "lock");
	expect((await pull(a, a, near.workspace, { branch: "near" })).paths).toEqual(["new.key"]);
	await expect(pull(b, a, far.workspace, { branch: "far" })).rejects.toMatchObject(failure("bad_branch", "not set up"));
	expect(everyObject(source)).not.toContain("hunter");
});

test("a secret that git checked out without its filter is never pulled over the readable one", async () => {
	const { a, b, source } = startCrypt();
	commitFiles(source, { "api.key": "hunter3\n" });
	const { root, workspace } = await send(a, b, source);
	git(root, "checkout", "HEAD~", "api.key");
	writeFiles(root, { code: "2\n" });
	const { paths, notes } = await pull(b, a, workspace);
	expect([paths, notes["stored-form"]]).toEqual([["code"], expect.stringMatching(/: api\.key\.$/)]);
	expect([readTree(source)["api.key"], await refusal(b, a, workspace)]).toEqual(["hunter3\n", undefined]);
});

test("a copy cannot commit a secret in clear when git-crypt comes to the repository after it was made", async () => {
	const { a, repository } = startMachines();
	const source = repository({ code: "1\n" });
	const copy = await copyHere(a, source);
	expect(await prepareCopy(a, copy)).toEqual([]);
	git(source, "crypt", "init");
	commitFiles(source, { ".gitattributes": "*.key filter=git-crypt\n", "api.key": "hunter2\n" });
	git(copy.root, "pull", source, "main");
	commitFiles(copy.root, { code: "2\n" });
	expect(() => commitFiles(copy.root, { "new.key": "hunter3\n" })).toThrow("filter is missing");
});
