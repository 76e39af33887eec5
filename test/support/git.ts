// Repository fixtures. bench/ imports this too, so it has types and does not use vitest.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
	existsSync,
	lstatSync,
	mkdirSync,
	readdirSync,
	readFileSync,
	readlinkSync,
	rmSync,
	writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";

/** A path that maps to null is deleted. */
export type Files = Record<string, string | Uint8Array | null>;

const SETTINGS = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always", "gc.auto=0"];

/** Runs git with none of the developer's settings, and returns its output without the last line feed. */
export function git(cwd: string, ...args: string[]): string {
	return gitWithInput(cwd, "", ...args);
}

export function gitWithInput(cwd: string, input: string | Uint8Array, ...args: string[]): string {
	const env = { PATH: process.env.PATH, LC_ALL: "C", GIT_CONFIG_NOSYSTEM: "1", GIT_OPTIONAL_LOCKS: "0" };
	const options = { cwd, env, input, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 28 } as const;
	return execFileSync("git", [...SETTINGS.flatMap((setting) => ["-c", setting]), ...args], options).replace(/\n$/, "");
}

export function writeFiles(root: string, files: Files): void {
	for (const [path, content] of Object.entries(files)) {
		const file = join(root, path);
		if (content === null) rmSync(file, { recursive: true });
		else {
			mkdirSync(dirname(file), { recursive: true });
			writeFileSync(file, content);
		}
	}
}

export function commitFiles(root: string, files: Files, message = "Change files"): string {
	writeFiles(root, files);
	git(root, "add", "--all");
	git(root, "commit", "--quiet", "--allow-empty", "-m", message);
	return git(root, "rev-parse", "HEAD");
}

/** A repository on `main`. It has no commit unless `files` is given. */
export function makeRepository(root: string, files?: Files, ...initArgs: string[]): string {
	mkdirSync(root, { recursive: true });
	git(root, "init", "--quiet", "--initial-branch=main", ...initArgs);
	if (files) commitFiles(root, files, "Begin");
	return root;
}

/** About 4 KB that compresses as source code does, and is the same for the same seed. */
export function sourceText(seed: string): string {
	const digits = createHash("shake256", { outputLength: 720 }).update(seed).digest("hex");
	return digits.replace(/(.{6})(.{6})(.{6})/g, 'export const name_$1 = compute("$2", 0x$3);\n');
}

/**
 * A packed repository of `fileCount` files. Of every hundred, one is staged, two are edited, one is deleted and one is
 * joined by an untracked file. `bytes` is what the files on disk weigh.
 */
export function makeDirtyRepository(root: string, fileCount: number): { root: string; bytes: number } {
	const paths = Array.from({ length: fileCount }, (_, at) => `src/part-${Math.floor(at / 50)}/file-${at}.ts`);
	makeRepository(root, Object.fromEntries(paths.map((path) => [path, sourceText(path)])));
	git(root, "repack", "-adq");
	const every = (offset: number) => paths.filter((_, at) => at % 100 === offset);
	const edit = (path: string) => writeFiles(root, { [path]: `${sourceText(path)}// edited\n` });
	every(0).forEach(edit);
	git(root, "add", "--update");
	[...every(1), ...every(2)].forEach(edit);
	for (const path of every(3)) writeFiles(root, { [path]: null });
	for (const path of every(4)) writeFiles(root, { [`${path}.new`]: sourceText(`${path}.new`) });
	const present = [...paths, ...every(4).map((path) => `${path}.new`)];
	const sizes = present.map((path) => lstatSync(join(root, path), { throwIfNoEntry: false })?.size ?? 0);
	return { root, bytes: sizes.reduce((sum, size) => sum + size, 0) };
}

/** Every file and symlink below `root`, but for those that are `skipped`, with one character for each byte of names and content. */
export function readTree(root: string, directory = "", skipped = [".git"]): Record<string, string> {
	const tree: Record<string, string> = {};
	const locate = (path: string) => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, "latin1")]);
	for (const name of readdirSync(locate(directory), "latin1")) {
		const path = directory + name;
		if (skipped.includes(path)) continue;
		const stats = lstatSync(locate(path));
		if (stats.isDirectory()) Object.assign(tree, readTree(root, `${path}/`, skipped));
		else if (stats.isSymbolicLink()) tree[path] = `link to ${readlinkSync(locate(path), "latin1")}`;
		else if (stats.isFile())
			tree[path] = (stats.mode & 0o100 ? "executable " : "") + readFileSync(locate(path), "latin1");
	}
	return tree;
}

/** All that must be the same in a checkout and in its copy. */
export function describeCheckout(root: string) {
	const files = readTree(root);
	if (!existsSync(join(root, ".git"))) return { files };
	const status = git(root, "status", "--porcelain=v2", "--branch", "--untracked-files=all");
	return { files, status, index: git(root, "ls-files", "--stage", "-v") };
}
