import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { diff, pointIntoCopy } from "../../workspace/index.ts";
import { commitFiles, git, readTree, writeFiles } from "../support/git.ts";
import {
	copyHere,
	entriesOf,
	lines,
	prepareCopy,
	pull,
	refusal,
	send,
	signal,
	startMachines,
	startTeam,
} from "./machines.ts";

const instructionsOf = ({ root }) => readFileSync(join(root, "../AGENTS.md"), "utf8");
const changed = async (store, workspace) =>
	(await diff(store, workspace, { signal })).stat.files.map(
		({ path, insertions, deletions }) => `${path} +${insertions} -${deletions}`,
	);

function startFeature() {
	const team = startTeam({ file: "1\n" });
	const { source } = team;
	git(source, "tag", "-am", "One", "v1");
	git(source, "checkout", "-b", "other");
	commitFiles(source, { other: "x" });
	git(source, "tag", "elsewhere");
	git(source, "checkout", "-b", "feature", "main");
	commitFiles(source, { feature: "x" });
	writeFiles(source, { ".git/hooks/pre-commit": "#!/bin/sh\necho no thanks >&2\nexit 1\n" });
	chmodSync(join(source, ".git/hooks/pre-commit"), 0o755);
	git(source, "config", "pull.rebase", "true");
	git(source, "config", "alias.hello", '!echo "two\nlines"');
	git(source, "config", "url.https://token@example.com/.insteadOf", "ex:");
	return team;
}

test("on the same machine a copy has the refs, the settings and the hooks of its source, which does not change", async () => {
	const { home, a, source } = startFeature();
	writeFiles(home, {
		".gitconfig": `[includeIf "gitdir:${source}/"]\npath = work\n`,
		work: "[alias]\nwork = status\n",
	});
	const before = readTree(join(source, ".git"));

	const { root, notes } = await copyHere(a, source);

	for (const args of [
		["for-each-ref"],
		["describe"],
		["diff", "main...HEAD"],
		["hello"],
		["rev-parse", "origin", "main@{u}"],
	])
		expect(git(root, ...args)).toBe(git(source, ...args));
	expect(git(root, "config", "alias.work")).toBe("status");
	expect(() => commitFiles(root, { file: "2\n" })).toThrow("no thanks");
	expect([notes, readTree(join(source, ".git"))]).toEqual([{}, before]);
});

test("hooks in an ignored folder, as Husky keeps them, run in the copy", async () => {
	const { a, repository } = startMachines();
	const source = repository({ ".gitignore": "_\n" });
	writeFiles(source, { ".husky/_/pre-commit": "#!/bin/sh\npwd >&2\nexit 1\n" });
	chmodSync(join(source, ".husky/_/pre-commit"), 0o755);
	git(source, "config", "core.hooksPath", ".husky/_");
	const { root } = await copyHere(a, source);
	expect(() => commitFiles(root, {})).toThrow(root);
});

test.each(["one file system", "two file systems"])(
	"on %s a copy shares the history, and outlives its source",
	async (where) => {
		const { a, repository } = startMachines();
		const isApart = where === "two file systems" && existsSync("/dev/shm");
		const store = isApart ? mkdtempSync("/dev/shm/fleet-") : a;
		onTestFinished(() => rmSync(store, { recursive: true, force: true }));
		const source = repository({ old: crypto.getRandomValues(new Uint8Array(60_000)) });
		commitFiles(source, { old: null, file: "1\n" });
		git(source, "repack", "-adq");
		const [pack] = entriesOf(source, ".git/objects/pack").filter((name) => name.endsWith(".pack"));

		const copies = [await copyHere(store, source), await copyHere(store, source)];

		const inodes = copies.map(
			({ workspace }) => statSync(join(store, "caches", workspace.cache, "objects/pack", pack)).ino,
		);
		expect([inodes[0], copies[0].bytes.length < 1000]).toEqual([inodes[1], true]);
		rmSync(source, { recursive: true });
		git(copies[0].root, "fsck", "--full");
		expect(git(copies[0].root, "cat-file", "-s", "HEAD~:old")).toBe("60000");
	},
);

test("another machine gets the default branch, tags and plain settings, and the model hears of the rest", async () => {
	const { a, b, source } = startFeature();
	const copy = await send(a, b, source);
	const { root, notes, manifest } = copy;
	await prepareCopy(b, copy);

	for (const args of [
		["describe"],
		["diff", "main...HEAD"],
		["rev-parse", "origin", "origin/main"],
		["config", "pull.rebase"],
	])
		expect(git(root, ...args)).toBe(git(source, ...args));
	git(root, "fsck", "--full");
	expect(notes).toEqual({
		hooks: expect.stringMatching(/: pre-commit\.$/),
		settings: expect.stringMatching(/: alias\.hello, url\.\*\.insteadof\.$/),
		tags: expect.stringMatching(/: elsewhere\.$/),
	});
	for (const message of Object.values(notes)) expect(instructionsOf(copy)).toContain(message);
	expect(JSON.stringify(manifest)).not.toContain("token");

	const back = await send(b, a, root, { continues: copy.workspace, moving: true, inherits: "origin" });
	expect(() => commitFiles(back.root, {})).toThrow("no thanks");
});

test.each([
	{ where: "here", pushDefault: false },
	{ where: "here", pushDefault: true },
	{ where: "elsewhere", pushDefault: true },
])(
	"a bare push from a copy $where goes to the usual remote as fleet/LABEL (pushDefault: $pushDefault)",
	async ({ where, pushDefault }) => {
		const { home, a, b, c, source, upstream } = startTeam({ file: "1\n" });
		git(home, "clone", "--bare", upstream, "fork.git");
		git(source, "remote", "add", "fork", "../fork.git");
		if (pushDefault) git(source, "config", "remote.pushDefault", "fork");
		commitFiles(source, { unpushed: "mine" });
		const store = where === "here" ? a : b;
		const copy = await (where === "here" ? copyHere(a, source) : send(a, b, source));
		await prepareCopy(store, copy, { pushLabel: "fix: it" });
		const moved = await send(store, c, copy.root, { continues: copy.workspace, moving: true });

		for (const { root } of [copy, moved]) git(root, "push");

		const branches = (remote) => git(remote, "for-each-ref", "--format=%(refname:short) %(subject)", "refs/heads");
		const pushed = "fleet/fix-it Change files\nmain Begin";
		expect([upstream, join(home, "fork.git")].map(branches)).toEqual(
			pushDefault ? ["main Begin", pushed] : [pushed, "main Begin"],
		);
	},
);

test("a session that moves out of the user's checkout pushes as it did there", async () => {
	const { a, b, source, upstream } = startTeam({ file: "1\n" });
	const { root } = await send(a, b, source);
	const tip = commitFiles(root, { file: "2\n" });
	git(root, "push");
	expect(git(upstream, "rev-parse", "main")).toBe(tip);
});

test("commits that an instance pulls from a remote are not its work, wherever it goes next", async () => {
	const { a, b, source, colleague } = startTeam({ file: lines(1, 7) });
	const { root, workspace } = await copyHere(a, source);
	commitFiles(root, { file: lines("theirs", 7) });
	await pull(a, a, workspace);
	commitFiles(colleague, { file: lines(1, "colleague"), theirs: "x\n" });
	git(colleague, "push", "origin", "main");
	git(root, "pull", "--rebase");
	writeFiles(root, { own: "own\n" });

	expect(await changed(a, workspace)).toEqual(["file +1 -1", "own +1 -0"]);
	const moved = await send(a, b, root, { continues: workspace, moving: true });
	expect(await changed(b, moved.workspace)).toEqual(["file +1 -1", "own +1 -0"]);
	expect((await pull(b, a, moved.workspace)).paths).toEqual(["own"]);
	expect(readTree(source)).toEqual({ file: lines("theirs", 7), own: "own\n" });
	expect(await refusal(b, a, moved.workspace)).toBeUndefined();
	expect((await pull(a, a, workspace, { branch: "work" })).paths).toEqual(["file", "own"]);
});

test("commits that an instance pushed and fetched again stay its work", async () => {
	const { a, source } = startTeam({ file: "1\n" });
	const { root, workspace } = await copyHere(a, source);
	commitFiles(root, { file: "2\n" });
	git(root, "push", "origin", "main");
	git(root, "pull");
	expect(await changed(a, workspace)).toEqual(["file +1 -1"]);
});

test("line ends that git converts are nobody's edit, on either side", async () => {
	const { a, repository } = startMachines();
	const source = repository({ file: lines(1, 7), second: lines(1, 7), windows: "a\r\nb\r\n" });
	git(source, "config", "core.autocrlf", "true");
	const { root, workspace } = await copyHere(a, source);
	const stashAndPop = (folder) => ["push", "pop"].map((step) => git(folder, "stash", step));
	writeFiles(root, { file: lines("theirs", 7) });
	stashAndPop(root);
	writeFiles(root, { second: lines("theirs", 7), windows: "a\nb\n" });
	writeFiles(source, { second: lines(1, "mine") });
	stashAndPop(source);
	writeFiles(source, { file: lines(1, "mine") });
	expect(readTree(root).file).toContain("\r\n");

	expect(await changed(a, workspace)).toEqual(["file +1 -1", "second +1 -1", "windows +2 -2"]);
	await pull(a, a, workspace);

	const both = lines("theirs", "mine");
	expect(readTree(source)).toEqual({ file: both, second: both.replaceAll("\n", "\r\n"), windows: "a\nb\n" });
});

test("a sparse copy keeps its patterns, and narrowing it deletes nothing at home", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({ "in/file": "1", "out/file": "2", "also/file": "3" });
	git(source, "sparse-checkout", "init", "--cone");
	git(source, "sparse-checkout", "set", "in", "also");
	const { root, workspace } = await send(a, b, source);
	expect(git(root, "sparse-checkout", "list")).toBe("also\nin");
	git(root, "sparse-checkout", "set", "in");
	expect([Object.keys(readTree(root)), await changed(b, workspace)]).toEqual([["in/file"], []]);
});

test("instructions from above the root and from ignored files follow a copy, and its copies", async () => {
	const { home, a, b, c, repository } = startMachines();
	const source = repository({ ".gitignore": "CLAUDE.md\n", "app/file": "" }, "work/project");
	writeFiles(home, { "AGENTS.md": "Read anyway.", "work/AGENTS.md": "\ufeffUse tabs.", "work/CLAUDE.md": "Shadowed." });
	writeFiles(source, { "app/CLAUDE.md": "Private.\n" });
	const first = await send(a, b, join(source, "app"));
	await prepareCopy(b, first);
	const second = await send(b, c, first.workspace.cwd, { continues: first.workspace });
	await prepareCopy(c, second);

	expect(instructionsOf(second)).toBe(`# From ${home}/work/AGENTS.md, above the original checkout\n\nUse tabs.\n`);
	expect(readTree(second.root)["app/CLAUDE.md"]).toBe("Private.\n");
	expect(await refusal(c, a, second.workspace)).toBeUndefined();
});

test("variables point into the copy where it has the same path, and are named where it has not", async () => {
	const { a, repository } = startMachines("fleet-");
	const source = repository({ ".gitignore": ".venv\nseen\n", "bin/check": "" });
	mkdirSync(join(source, ".venv/bin"), { recursive: true });
	git(source, "config", "pi-fleet.setup", 'echo "$VIRTUAL_ENV" > seen');
	const env = { PATH: `${source}/bin:/bin:${source}-other`, VIRTUAL_ENV: `${source}/.venv`, HOME: source };
	const copy = await copyHere(a, source);
	const { root, workspace } = copy;

	const [told] = await prepareCopy(a, copy, { env });

	expect(pointIntoCopy(env, workspace).env).toEqual({ ...env, PATH: `${root}/bin:/bin:${source}-other` });
	expect(told.message).toMatch(/: VIRTUAL_ENV\.$/);
	expect(instructionsOf(copy)).toContain(told.message);
	expect(readTree(root).seen).toBe(`${root}/.venv\n`);
	mkdirSync(join(root, ".venv"));
	expect(pointIntoCopy(env, workspace)).toMatchObject({ env: { VIRTUAL_ENV: `${root}/.venv` }, stale: [] });
});
