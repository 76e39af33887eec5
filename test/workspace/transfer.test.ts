import { chmodSync, existsSync, readFileSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { checkGit, snapshot } from "../../workspace/index.ts";
import {
	commitFiles,
	describeCheckout,
	git,
	makeDirtyRepository,
	makeRepository,
	readTree,
	sourceText,
	writeFiles,
} from "../support/git.ts";
import { copyHere, failure, pull, send, signal, startMachines } from "./machines.ts";

function cloneOf(home, ...args) {
	const upstream = makeRepository(join(home, "upstream"), { file: "1\n", "sub/file": "sub\n" });
	git(upstream, "config", "uploadpack.allowFilter", "true");
	commitFiles(upstream, { file: "2\n" });
	git(home, "clone", ...args, `file://${upstream}`, "project");
	return join(home, "project");
}

const SHAPES = {
	"unpushed commits": (home) => {
		const root = cloneOf(home);
		commitFiles(root, { file: "unpushed\n" });
		return root;
	},
	"a directory that is not a repository": (home) => {
		writeFiles(home, { "project/file": "plain\n" });
		return join(home, "project");
	},
	"a repository with no commit": (home) => {
		const root = makeRepository(join(home, "project"));
		writeFiles(root, { file: "staged\n" });
		git(root, "add", "file");
		return root;
	},
	"a shallow clone": (home) => cloneOf(home, "--depth=1"),
	"a partial clone": (home) => cloneOf(home, "--filter=blob:none", "--no-tags"),
	"a partial, sparse clone": (home) => cloneOf(home, "--filter=blob:none", "--sparse"),
	"a sparse checkout": (home) => cloneOf(home, "--sparse"),
	"a linked worktree": (home) => {
		git(cloneOf(home), "worktree", "add", "-b", "side", "../linked");
		return join(home, "linked");
	},
	"a detached HEAD": (home) => {
		const root = cloneOf(home);
		git(root, "checkout", "--detach", "HEAD~");
		return root;
	},
	"SHA-256 objects": (home) => makeRepository(join(home, "project"), { file: "1\n" }, "--object-format=sha256"),
	"a split index with flags and a deleted intent-to-add": (home) => {
		const root = cloneOf(home);
		writeFiles(root, { gone: "x", intended: "y", empty: "" });
		git(root, "add", "-N", "gone", "intended");
		git(root, "add", "empty");
		git(root, "update-index", "--split-index", "--assume-unchanged", "sub/file");
		writeFiles(root, { gone: null, "sub/file": "SUB\n" });
		return root;
	},
};

test.each(Object.keys(SHAPES))("%s travels, travels on, and its edits come home", async (shape) => {
	const { home, a, b, c } = startMachines();
	const source = SHAPES[shape](home);
	writeFiles(source, { file: "dirty\n", untracked: "new\n" });
	const expected = describeCheckout(source);
	// Without history there is nothing to compare with the upstream.
	if (shape.includes("partial")) expected.status = expected.status.replace(/# branch\.(upstream|ab).*\n/g, "");

	const first = await send(a, b, source);
	expect(describeCheckout(first.root)).toEqual(expected);
	const second = await send(b, c, first.root, { continues: first.workspace });
	expect(describeCheckout(second.root)).toEqual(expected);
	if (expected.status) git(second.root, "fsck", "--full");

	writeFiles(second.root, { file: "edited\n" });
	expect((await pull(c, a, second.workspace)).paths).toEqual(["file"]);
	expect(readTree(source)).toEqual(readTree(second.root));
});

test.each(Object.keys(SHAPES))(
	"%s is copied on its own machine, travels on, and its edits come home",
	async (shape) => {
		const { home, a, b } = startMachines();
		const source = SHAPES[shape](home);
		writeFiles(source, { file: "dirty\n", untracked: "new\n" });
		const expected = describeCheckout(source);

		const first = await copyHere(a, source);
		const second = await copyHere(a, first.root, { continues: first.workspace });
		expect([describeCheckout(first.root), describeCheckout(second.root)]).toEqual([expected, expected]);
		if (expected.status) git(second.root, "fsck", "--full");

		const third = await send(a, b, second.root, { continues: second.workspace });
		writeFiles(third.root, { file: "edited\n" });
		if (expected.status) expect((await pull(b, a, third.workspace, { branch: "work" })).paths).toContain("file");
		expect((await pull(b, a, third.workspace)).paths).toEqual(["file"]);
		expect(readTree(source)).toEqual(readTree(third.root));
	},
);

test("a snapshot changes nothing and runs nothing, despite hooks, signing and no user name", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ file: "1\n", ".gitattributes": "file filter=spy\n" });
	writeFiles(source, { file: "stashed\n" });
	git(source, "stash");
	writeFiles(source, { file: "2\n", untracked: "x" });
	const spy = join(source, ".git/spy");
	for (const name of ["spy", "hooks/post-index-change", "hooks/reference-transaction", "hooks/pre-commit"])
		writeFileSync(join(source, ".git", name), `#!/bin/sh\ntouch "${home}/ran"\nexit 1\n`, { mode: 0o755 });
	const settings = { "commit.gpgSign": "true", "user.useConfigOnly": "true", "gpg.program": spy };
	const programs = { "core.fsmonitor": `'${spy}'`, "filter.spy.clean": `'${spy}'` };
	for (const entry of Object.entries({ ...settings, ...programs })) git(source, "config", ...entry);
	writeFiles(home, { ".gitconfig": `[filter "spy"]\nsmudge = '${spy}'\n[core]\nhooksPath = ${source}/.git/hooks\n` });
	vi.stubEnv("GIT_DIR", join(home, "elsewhere"));
	const before = [readTree(source), readTree(join(source, ".git"))];

	const { root, workspace } = await send(a, b, source);
	expect([readTree(source), readTree(join(source, ".git"))]).toEqual(before);
	writeFiles(root, { file: "3\n" });
	await pull(b, a, workspace);

	expect(readTree(source).file).toBe("3\n");
	expect(readTree(join(source, ".git"))).toEqual(before[1]);
	expect(existsSync(join(home, "ran"))).toBe(false);
});

test("the bytes on disk travel, whatever git would convert", async () => {
	const { a, b, repository } = startMachines();
	const source = repository();
	git(source, "config", "core.autocrlf", "true");
	git(source, "config", "filter.lfs.clean", "tr a-z A-Z");
	commitFiles(source, {
		".gitattributes": "id ident\nwide text working-tree-encoding=UTF-16LE\nbig filter=lfs\nlf filter=other\n",
		crlf: "a\r\nb\r\n",
		lf: "a\nb\n",
		id: "$Id: by hand $\n",
		wide: Buffer.from("wide\n", "utf16le"),
		"sub/big": "content\n",
	});
	// git trusts what the index says of a file only if the file is the older of the two.
	for (const path of Object.keys(readTree(source))) utimesSync(join(source, path), 1, 1);
	git(source, "update-index", "--refresh");
	writeFiles(source, { mixed: "a\r\nb\n" });

	const { root, notes } = await send(a, b, source);

	expect(readTree(root)).toEqual(readTree(source));
	expect(notes.lfs).toMatch(/: sub\/big\.$/);
	expect(notes.filter).toMatch(/: lf\.$/);
	git(root, "config", "filter.lfs.clean", "tr a-z A-Z");
	expect(describeCheckout(root)).toEqual(describeCheckout(source));
});

test("an edit that keeps a file's size travels, however soon it follows, and even if git is told to overlook it", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({ hidden: "1", quick: "1" });
	git(source, "update-index", "--assume-unchanged", "hidden");
	writeFiles(source, { hidden: "2", quick: "2" });
	expect(readTree((await send(a, b, source)).root)).toEqual({ hidden: "2", quick: "2" });
});

test("what stays behind is named, and only what is asked for travels with it", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ ".gitignore": ".env*\nnode_modules\n", "app/main.ts": "" });
	git(source, "add", makeRepository(join(source, "library"), { file: "" }));
	makeRepository(join(source, "nested"), { file: "" });
	writeFiles(home, { ".config/git/ignore": "*.swp\n" });
	writeFiles(source, { ".env": "secret", ".env.test": "1", "app/.env": "2", "node_modules/x/y": "", "x.swp": "" });
	git(source, "config", "pi-fleet.include", ".env.test");

	const { root, workspace, notes } = await send(a, b, join(source, "app"), { include: [".env", "typo"] });

	expect(workspace.cwd).toBe(join(root, "app"));
	expect(Object.keys(readTree(root)).sort()).toEqual([".env.test", ".gitignore", "app/.env", "app/main.ts"]);
	expect(notes).toEqual({
		ignored: expect.stringMatching(/: \.env, node_modules\/, x\.swp\.$/),
		setup: expect.stringContaining("pi-fleet.setup"),
		unmatched: expect.stringMatching(/: app\/typo\.$/),
		submodule: expect.stringMatching(/: library\.$/),
		nested: expect.stringMatching(/: nested\/\.$/),
	});
	writeFiles(root, { "y.swp": "" });
	expect(git(root, "status", "--short")).toBe("A  library");
	await expect(snapshot(a, source, { include: ["../x"], signal })).rejects.toMatchObject(failure("bad_request"));
});

test("remotes are kept, without credentials or helper programs", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ file: "" });
	const remotes = {
		password: ["https://me:secret@example.com/x.git", "https://example.com/x.git"],
		query: ["https://secret@example.com/x.git?token=secret", "https://example.com/x.git"],
		ssh: ["ssh://git:secret@example.com/x.git", "ssh://git@example.com/x.git"],
		scp: ["git@example.com:x.git", "git@example.com:x.git"],
		relative: ['../"x"', join(home, '"x"')],
	};
	for (const [name, [url]] of Object.entries(remotes)) git(source, "remote", "add", name, url);
	git(source, "remote", "add", "helper", "ext::secret");
	git(source, "remote", "add", "slash", "https://me:secret/x@example.com/x.git");
	git(source, "config", "http.extraHeader", "Authorization: secret");

	const { root, manifest, notes } = await send(a, b, source);

	for (const [name, [, url]] of Object.entries(remotes)) expect(git(root, "remote", "get-url", name)).toBe(url);
	expect(JSON.stringify(manifest) + readFileSync(join(root, ".git/config"))).not.toContain("secret");
	expect(notes.remote).toContain("helper, slash");
});

test.each([
	{ args: ["merge", "side"], named: "A merge" },
	{ args: ["rebase", "side"], named: "A rebase" },
	{ args: ["cherry-pick", "side"], named: "A cherry-pick" },
	{ args: ["merge", "--squash", "side"], named: "Conflicts are unresolved in file" },
])("an unfinished git $args is refused", async ({ args, named }) => {
	const { a, repository } = startMachines();
	const source = repository({ file: "0\n" });
	git(source, "checkout", "-b", "side");
	commitFiles(source, { file: "1\n" });
	git(source, "checkout", "main");
	commitFiles(source, { file: "2\n" });
	expect(() => git(source, ...args)).toThrow();
	await expect(snapshot(a, source, { signal })).rejects.toMatchObject(failure("operation_in_progress", named));
});

test("what cannot travel is refused with its cause", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ old: sourceText("old") });
	commitFiles(source, { old: null });
	await expect(send(a, b, source, { limitBytes: 1024 })).rejects.toMatchObject(
		failure("workspace_too_large", "history"),
	);

	writeFiles(source, { huge: "" });
	truncateSync(join(source, "huge"), 3 * 2 ** 30);
	await expect(send(a, b, source)).rejects.toMatchObject(
		failure("workspace_too_large", "At huge, the files went past the transfer limit of 2 GiB"),
	);
	await expect(send(a, b, home)).rejects.toMatchObject(failure("workspace_holds_state"));
	await expect(send(a, b, join(home, "absent"))).rejects.toMatchObject(failure("cwd_missing"));
	await expect(send(a, b, join(source, ".git"))).rejects.toMatchObject(failure("git_failed", "no working tree"));
	await expect(checkGit(signal, "10.0")).rejects.toMatchObject(failure("git_too_old"));
	vi.stubEnv("PATH", home);
	await expect(checkGit(signal)).rejects.toMatchObject(failure("git_missing"));
});

test("a second transfer sends only what changed, even of untracked files", async () => {
	const { home, a, b } = startMachines();
	const source = makeDirtyRepository(join(home, "project"), 200).root;
	const big = Array.from({ length: 100 }, (_, at) => sourceText(`big ${at}`)).join("");
	writeFiles(source, { big });
	const first = await send(a, b, source);
	expect(first.bytes.length / first.estimatedBytes).toBeCloseTo(1, 0);

	writeFiles(source, { big: `${big}one more line\n` });
	const second = await send(a, b, source);

	expect(second.bytes.length).toBeLessThan(2000);
	expect(describeCheckout(second.root)).toEqual(describeCheckout(source));
});

test("a full clone gets its history from a target that has had only a shallow one", async () => {
	const { home, a, b } = startMachines();
	await send(a, b, cloneOf(home, "--depth=1"));
	const { root } = await send(a, b, join(home, "upstream"));
	expect(git(root, "rev-list", "--count", "HEAD")).toBe("2");
});

test("copies made at once, on one branch, are independent of each other and of the source", async () => {
	const { a, repository } = startMachines();
	const source = repository({ file: "1\n" });
	writeFiles(source, { file: "2\n" });
	chmodSync(join(source, "file"), 0o755);
	const before = describeCheckout(source);

	const copies = await Promise.all([1, 2, 3, 4].map(() => copyHere(a, source)));
	const [first, ...others] = copies.map(({ workspace }) => workspace.root);
	commitFiles(first, { file: "3\n" });

	for (const root of [source, ...others]) expect(describeCheckout(root)).toEqual(before);
});
