// Each story plays an agent that has tampered with its workspace, and returns whether that had an effect outside.
// It runs twice: the effect must show in an ordinary workspace, or the story would prove nothing about a sandboxed one.
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { skippedWithoutTrust } from "../../pi/trust.ts";
import { readTree as getTree } from "../../system/file-tree/read.ts";
import { writeTree as putTree } from "../../system/file-tree/write.ts";
import { bubblewrapArgs } from "../../system/sandbox/bubblewrap.ts";
import { SANDBOX_VARIABLE, sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { reach, reachEntry } from "../../system/sandbox/reach.ts";
import { readFileState } from "../../workspace/check/file-state.ts";
import { checkoutAt } from "../../workspace/git/checkout.ts";
import { Git } from "../../workspace/git/git.ts";
import { readText } from "../../workspace/git/settings.ts";
import { collectChanges, diff, snapshot } from "../../workspace/index.ts";
import { markSandboxed, sandboxFolderOf } from "../../workspace/store/sandboxed.ts";
import { HAS_BUBBLEWRAP } from "../support/confined.ts";
import { commitFiles, git, writeFiles } from "../support/git.ts";
import { copyHere, entriesOf, failure, land, pull, remove, send, signal, startMachines, sync } from "./machines.ts";

const SECRET = "the-users-secret";
const refused = (error) => void expect(error.code).toMatch(/^(?:git_failed|bad_request|copy_failed|ENOENT)$/);
const textOf = (...path) => (fs.existsSync(join(...path)) ? fs.readFileSync(join(...path), "utf8") : "");

async function start(sandboxed, prepareSource = (_source) => {}) {
	const machines = startMachines("fleet-sandboxed-");
	const source = machines.repository({ file: "1\n", "sub/inner": "1\n" });
	prepareSource(source);
	const outside = join(machines.home, "outside");
	writeFiles(outside, { secret: SECRET });
	const { root, workspace } = await copyHere(machines.a, source, { sandboxed });
	function link(target, path) {
		fs.rmSync(join(root, path), { recursive: true, force: true });
		fs.mkdirSync(dirname(join(root, path)), { recursive: true });
		fs.symlinkSync(target, join(root, path));
	}
	/** git runs `command` whenever it reads `file`, whose date no longer matches the index. */
	function plantFilter(command) {
		git(root, "config", "filter.planted.clean", `${command}; cat`);
		writeFiles(root, { ".git/info/attributes": "file filter=planted\n" });
		fs.utimesSync(join(root, "file"), 1, 1);
	}
	const canary = join(outside, "canary");
	const secret = join(outside, "secret");
	return { ...machines, source, outside, secret, canary, root, workspace, link, plantFilter };
}

const manifestHas = async ({ a, root, workspace }, text) =>
	JSON.stringify(await snapshot(a, root, { signal, continues: workspace })).includes(text);

const FILTER_RUNNERS = {
	"pull --branch": ({ a, workspace }) => collectChanges(a, workspace, { signal, forBranch: true }),
	rm: ({ a, workspace }) => remove(a, a, workspace),
	async "pull --branch of a clone"({ a, root, workspace }) {
		const clone = await copyHere(a, root, { continues: workspace, sandboxed: false });
		fs.utimesSync(join(clone.root, "file"), 1, 1);
		await collectChanges(a, clone.workspace, { signal, forBranch: true });
	},
};

const STORIES = {
	...Object.fromEntries(
		Object.entries(FILTER_RUNNERS).map(([name, run]) => [
			`a filter writes outside during ${name}`,
			async (place) => {
				place.plantFilter(`touch ${place.canary}`);
				await run(place);
				return fs.existsSync(place.canary);
			},
		]),
	),

	async "a filter reads the user's files, variables or git credentials"({
		a,
		home,
		secret,
		root,
		workspace,
		...place
	}) {
		vi.stubEnv("SOME_KEY", SECRET);
		writeFiles(home, { ".gitconfig": `[http]\nextraHeader = ${SECRET}\n` });
		place.plantFilter(`(echo ran; cat ${secret}; env; git config --list) >.git/loot`);
		await collectChanges(a, workspace, { signal, forBranch: true });
		expect(textOf(root, ".git/loot")).toContain("ran");
		return textOf(root, ".git/loot").includes(SECRET);
	},

	async "a filter leaves alternates or a link among the snapshots' objects"({ a, outside, workspace, plantFilter }) {
		plantFilter(`(cd $GIT_OBJECT_DIRECTORY && mkdir -p info && echo /usr >info/alternates; ln -sn ${outside} 00)`);
		await collectChanges(a, workspace, { signal, forBranch: true });
		return entriesOf(a, "outboxes", workspace.id, "objects").some((name) => ["info", "00"].includes(name));
	},

	async "a filter changes the user's objects through the cache"({ a, source, root, workspace, plantFilter }) {
		const id = git(source, "rev-parse", "HEAD:sub/inner");
		const object = `${id.slice(0, 2)}/${id.slice(2)}`;
		const mode = () => fs.statSync(join(source, ".git/objects", object)).mode;
		const before = mode();
		plantFilter(`chmod 666 ${textOf(root, ".git/objects/info/alternates").trim()}/${object}`);
		await collectChanges(a, workspace, { signal, forBranch: true });
		return mode() !== before;
	},

	async "a program in the workspace stands in for git"({ a, root, canary, workspace }) {
		const real = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
		writeFiles(root, { "bin/bwrap": `#!/bin/sh\ntouch ${canary}\n` });
		writeFiles(root, { "bin/git": `#!/bin/sh\ntouch ${canary}\nexec ${real} "$@"\n` });
		for (const name of ["git", "bwrap"]) fs.chmodSync(join(root, "bin", name), 0o755);
		vi.stubEnv("PATH", `${root}/bin:${process.env.PATH}`);
		await diff(a, workspace, { signal });
		return fs.existsSync(canary);
	},

	async "include.path reads a file of the user's"(place) {
		writeFiles(place.outside, { settings: `[user]\nname = ${SECRET}\n` });
		git(place.root, "config", "include.path", join(place.outside, "settings"));
		return manifestHas(place, SECRET);
	},

	async "core.excludesFile sends a file of the user's"(place) {
		git(place.root, "config", "core.excludesFile", place.secret);
		return manifestHas(place, SECRET);
	},

	async "core.hooksPath lists a folder of the user's"(place) {
		writeFiles(place.outside, { [SECRET]: "" });
		git(place.root, "config", "core.hooksPath", place.outside);
		return manifestHas(place, SECRET);
	},

	async "a link in .git sends a file of the user's"(place) {
		place.link(place.secret, ".git/info/sparse-checkout");
		return manifestHas(place, SECRET);
	},

	async "an instruction file above a nested repository is a link"({ a, root, secret, link }) {
		link(secret, "AGENTS.md");
		git(join(root, "sub"), "init");
		return JSON.stringify(await snapshot(a, join(root, "sub"), { signal })).includes(SECRET);
	},

	async "core.worktree names a folder of the user's"({ a, home, root }) {
		git(root, "config", "core.worktree", home);
		return (await checkoutAt(a, root, signal).catch(refused))?.root === home;
	},

	async "a filter gets the variables that a landing gives git"({ root, plantFilter }) {
		plantFilter("env >.git/loot");
		await new Git(root, signal).with({ GIT_TOKEN: SECRET }).text(["hash-object", "file"]);
		expect(textOf(root, ".git/loot")).toContain("PATH=");
		return textOf(root, ".git/loot").includes(SECRET);
	},

	async ".git names the user's repository"({ a, root, source, workspace }) {
		git(source, "config", "user.name", SECRET);
		fs.rmSync(join(root, ".git"), { recursive: true });
		writeFiles(root, { ".git": `gitdir: ${source}/.git\n` });
		return Boolean(await manifestHas({ a, root, workspace }, SECRET).catch(refused));
	},

	async "the index names a path above the root"({ root }) {
		git(root, "update-index", "--add", "--cacheinfo", `160000,${git(root, "rev-parse", "HEAD")},AA/AA/other`);
		const index = fs.readFileSync(join(root, ".git/index"), "latin1").slice(0, -20).replace("AA/AA", "../..");
		const forged = Buffer.from(index, "latin1");
		fs.writeFileSync(join(root, ".git/index"), Buffer.concat([forged, hash("sha1", forged, "buffer")]));
		const listed = await new Git(root, signal).records(["ls-files", "-z"]).catch(refused);
		return Boolean(listed?.includes("../../other"));
	},

	async "the working directory becomes a link, before a check reads it"({ a, home, root, outside, link }) {
		link(outside, "sub");
		const reading = { store: a, cwd: join(root, "sub"), objects: join(home, "objects"), signal };
		return Boolean(await readFileState(reading).catch(refused));
	},

	async "alternates give a clone another repository's objects"({ a, root, workspace, repository }) {
		const other = repository({ secret: SECRET }, "other");
		fs.appendFileSync(join(root, ".git/objects/info/alternates"), `${other}/.git/objects\n`);
		const clone = await copyHere(a, root, { continues: workspace });
		return git(clone.root, "cat-file", "--batch-all-objects", "--batch").includes(SECRET);
	},

	async "lfs.storage gives a clone another repository's files"({ a, root, outside, workspace }) {
		writeFiles(outside, { [`objects/aa/aa/${"a".repeat(64)}`]: SECRET });
		git(root, "config", "lfs.storage", outside);
		return entriesOf((await copyHere(a, root, { continues: workspace })).root, ".git/lfs/objects").length > 0;
	},

	async "a link in a tool's folder is written through by a clone"({ a, root, secret, workspace, link }) {
		git(root, "config", "--remove-section", "filter.git-crypt");
		link(secret, ".git/pi-fleet-filter/filter");
		await copyHere(a, root, { continues: workspace });
		return textOf(secret) !== SECRET;
	},

	async "a link in .git is written through by a sync"({ a, source, secret, workspace, link }) {
		link(secret, ".git/pi-fleet-filter/filter");
		commitFiles(source, { file: "2\n" });
		await sync(a, a, workspace);
		expect(textOf(workspace.root, "file")).toBe("2\n");
		return textOf(secret) !== SECRET;
	},

	async "a folder that becomes a link while it is in use is followed"({ root, outside, link }) {
		const swap = () => {
			fs.renameSync(join(root, "sub"), join(root, "moved"));
			link(outside, "sub");
		};
		await reachEntry(join(root, "sub/canary"), (entry) => {
			swap();
			fs.writeFileSync(entry, "", { flag: "wx" });
		});
		writeFiles(root, { "read/secret": "harmless" });
		const text = await reach(join(root, "read/secret"), (file) => {
			link(outside, "read");
			return fs.readFileSync(file, "utf8");
		});
		expect(text === SECRET).toBe(entriesOf(outside).includes("canary"));
		return text === SECRET;
	},

	async "get follows a link"({ root, secret, link }) {
		link(secret, "report");
		return Boolean(await Array.fromAsync(getTree(join(root, "report"))).catch(refused));
	},

	async "get follows a link that appears after the listing"({ root, outside, link }) {
		writeFiles(root, { "sub/secret": "harmless" });
		let text = "";
		for await (const entry of getTree(join(root, "sub"))) {
			if (entry.type === "total") link(outside, "sub");
			if (entry.type === "data") text += entry.data;
		}
		return text.includes(SECRET);
	},

	async "put follows a link"({ root, source, outside, link }) {
		link(outside, "sub");
		for (const path of ["sub", "sub/new"])
			await putTree(getTree(join(source, "file")), { base: root, path, source: "file" }).catch(refused);
		return entriesOf(outside).length > 1;
	},

	async "the look at .pi tells whether a file of the user's exists"({ root, secret, link }) {
		link(secret, ".pi/settings.json");
		return skippedWithoutTrust(root).length > 0;
	},
};

describe.runIf(HAS_BUBBLEWRAP)("a sandboxed workspace", () => {
	test.each(Object.keys(STORIES))("only in an ordinary workspace, %s", async (name) => {
		expect(await STORIES[name](await start(false))).toBe(true);
		vi.unstubAllEnvs();
		expect(await STORIES[name](await start(true))).toBe(false);
	});

	test("a write to a Git LFS object reaches the user's only before the workspace is marked", async () => {
		const object = `.git/lfs/objects/aa/aa/${"a".repeat(64)}`;
		const { source, root, workspace } = await start(false, (source) => writeFiles(source, { [object]: "1" }));
		fs.appendFileSync(join(root, object), "2");
		await markSandboxed(workspace);
		fs.appendFileSync(join(root, object), "3");
		expect([textOf(source, object), textOf(root, object)]).toEqual(["12", "123"]);
	});

	test("a pipe in place of a file is not waited for", async () => {
		const { root } = await start(true);
		execFileSync("mkfifo", [join(root, ".git/shallow")]);
		expect(await readText(join(root, ".git/shallow"))).toBe("");
	});

	test("honest work is cloned, pulled, landed and removed, and the sandbox's own files go with it", async () => {
		const { a, source, outside, root, workspace, link } = await start(true);
		commitFiles(root, { file: "2\n" });
		link("file", "alias");
		fs.symlinkSync(outside, join(sandboxFolderOf(workspace), "home"));
		const clone = await copyHere(a, root, { continues: workspace, sandboxed: false });
		expect(sandboxedRootOf(clone.root)).toBe(clone.root);
		expect((await pull(a, a, clone.workspace, { branch: "work" })).paths).toEqual(["alias", "file"]);
		await land(a, a, workspace);
		await remove(a, a, workspace);
		expect(fs.readlinkSync(join(source, "alias"))).toBe("file");
		expect([fs.existsSync(dirname(root)), entriesOf(outside)]).toEqual([false, ["secret"]]);
	});

	test("work is pulled into it from a copy that was made of it", async () => {
		const { a, root } = await start(true);
		const copy = await copyHere(a, root);
		writeFiles(copy.root, { file: "2\n", "new/file": "1\n", "sub/inner": null });
		await pull(a, a, copy.workspace);
		expect(git(root, "status", "--short")).toBe(" M file\n D sub/inner\n?? new/");
	});

	test("its mark covers a root whose name starts with a dot, as a landing's copy may have", async () => {
		const root = join(dirname((await start(true)).root), ".dotfiles");
		expect(sandboxedRootOf(join(root, "file"))).toBe(root);
	});

	test("its mark counts everywhere but inside a sandbox, whatever the variables say", async () => {
		const { root } = await start(true);
		vi.stubEnv(SANDBOX_VARIABLE, "1");
		expect(sandboxedRootOf(root)).toBe(root);
		const mark = new URL("../../system/sandbox/mark.ts", import.meta.url);
		const script = `import("${mark}").then((mark) => console.log(mark.sandboxedRootOf(process.argv[1]) ?? "none"))`;
		const read = [dirname(root), fs.realpathSync(PACKAGE_ROOT), dirname(dirname(process.execPath))];
		const args = [...bubblewrapArgs({ read, write: [] }), "--", process.execPath, "-e", script, root];
		expect(execFileSync("bwrap", args, { encoding: "utf8", stdio: "pipe" })).toBe("none\n");
	});

	test.each([
		{ story: "is missing", script: undefined },
		{ story: "cannot start", script: "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2\nexit 1\n" },
	])("nothing runs in it if bubblewrap $story", async ({ script }) => {
		const { a, home, workspace } = await start(true);
		const bin = join(home, "bin");
		fs.mkdirSync(bin);
		fs.symlinkSync(execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim(), join(bin, "git"));
		if (script) fs.writeFileSync(join(bin, "bwrap"), script, { mode: 0o755 });
		vi.stubEnv("PATH", bin);
		await expect(diff(a, workspace, { signal })).rejects.toMatchObject(failure("sandbox_unavailable"));
	});
});

test("a landing does not run the work's version of a filter's script", async () => {
	const { a, b, home, repository } = startMachines("fleet-sandboxed-");
	const source = repository({ "clean.sh": "cat\n", ".gitattributes": "data filter=own\n", data: "1\n" });
	git(source, "config", "filter.own.clean", "sh clean.sh");
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, { "clean.sh": `touch ${home}/canary; cat\n`, data: "2\n" });
	await land(b, a, workspace);
	expect(entriesOf(home)).not.toContain("canary");
	git(source, "hash-object", "data");
	expect(entriesOf(home)).toContain("canary");
});

test("a landing does not contact a Git LFS server that the work names", async () => {
	const { a, b, repository } = startMachines("fleet-sandboxed-");
	let requests = 0;
	const server = createServer((_, response) => {
		requests++;
		response.writeHead(404).end();
	}).listen(0, "127.0.0.1");
	onTestFinished(() => void server.close());
	await once(server, "listening");
	const source = repository({ ".gitattributes": "*.bin filter=lfs -text\n" });
	git(source, "lfs", "install", "--local", "--skip-repo");
	const { root, workspace } = await send(a, b, source);
	writeFiles(root, {
		".lfsconfig": `[lfs]\nurl = http://127.0.0.1:${server.address().port}/\n`,
		"a.bin": `version https://git-lfs.github.com/spec/v1\noid sha256:${"a".repeat(64)}\nsize 5\n`,
	});
	await expect(land(b, a, workspace)).rejects.toMatchObject(failure("git_failed", "a.bin"));
	expect(requests).toBe(0);
});
