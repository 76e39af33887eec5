// Reads what is really on disk, with git and the file system alone.
import { hash } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { git, gitWithInput, makeRepository } from "../support/git.ts";
import { changedPaths, type Files, linesIn, linesInText, readFiles } from "./files.ts";
import type { Ledger } from "./ledger.ts";

type History = {
	/** Branches and tags, by their full names. */
	refs: Map<string, string>;
	/** Each HEAD, the index and the stash, as text to compare. */
	state: string;
	lines: Set<string>;
};

/** `trees` are the working files of the root, then those of each linked worktree. */
type Repository = History & { trees: Files[] };

export type Survey = { home: Files; repositories: Map<string, Repository>; recoverable: Set<string> };

function linesReachable(root: string, ...starts: string[]): string[] {
	const blobs = git(root, "rev-list", "--objects", "--no-object-names", "--filter=object:type=blob", ...starts);
	return linesInText(gitWithInput(root, `${blobs}\n`, "cat-file", "--batch"));
}

function readGit(root: string): History {
	const listed = git(root, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags");
	const refs = new Map(listed.split("\n").map((row) => row.split(" ")));
	const stashes = git(root, "stash", "list", "--format=%H").split("\n").filter(Boolean);
	const state = [git(root, "worktree", "list", "--porcelain"), git(root, "ls-files", "--stage"), stashes].join();
	return { refs, state, lines: new Set(linesReachable(root, "--all", "--indexed-objects", ...stashes)) };
}

/** Changes when anything but an object changes below `path`. */
function stampOf(path: string): string {
	const stats = statSync(path, { throwIfNoEntry: false });
	if (!stats?.isDirectory()) return `${path} ${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
	const names = readdirSync(path).filter((name) => name !== "objects");
	return names.map((name) => stampOf(join(path, name))).join();
}

const histories = new Map<string, { stamp: string; history: History }>();

/** Has the next survey read every repository again. One may have been borrowing the objects that another deleted. */
export const objectsMayHaveGone = () => histories.clear();

/** Running git for each repository at each step would take longer than the commands under test. */
function readHistory(root: string): History {
	if (!existsSync(join(root, ".git"))) return { refs: new Map(), state: "gone", lines: new Set() };
	// Where `.git` is a file, it does not show when the repository changes.
	if (statSync(join(root, ".git")).isFile()) return readGit(root);
	const stamp = stampOf(join(root, ".git"));
	if (histories.get(root)?.stamp !== stamp) histories.set(root, { stamp, history: readGit(root) });
	return histories.get(root).history;
}

const bundles = new Map<string, string[]>();

/** A bundle counts only if its commits can be read with nothing more than the user's checkout. */
function linesInBundle(bundle: Buffer, checkout: string): string[] {
	const key = hash("sha256", bundle);
	if (bundles.has(key)) return bundles.get(key);
	const scratch = makeRepository(mkdtempSync(join(tmpdir(), "pi-fleet-")));
	try {
		writeFileSync(join(scratch, ".git/objects/info/alternates"), join(checkout, ".git/objects"));
		// `git bundle unbundle` would want refs that reach the bundle's prerequisites.
		const packAt = bundle.indexOf("\n\n") + 2;
		gitWithInput(scratch, bundle.subarray(packAt), "index-pack", "--stdin", "--fix-thin");
		const heads = bundle.toString("utf8", 0, packAt).match(/^[0-9a-f]{40}/gm);
		bundles.set(key, linesReachable(scratch, ...heads));
		return bundles.get(key);
	} finally {
		rmSync(scratch, { recursive: true });
	}
}

function linesSaved(path: string, checkout: string): string[] {
	if (!existsSync(path)) return [];
	if (statSync(path).isDirectory())
		return [...readFiles(path).keys()].flatMap((file) => linesSaved(join(path, file), checkout));
	return path.endsWith(".bundle")
		? linesInBundle(readFileSync(path), checkout)
		: linesInText(readFileSync(path, "utf8"));
}

export function survey({ repositories: known, saved, checkout }: Ledger): Survey {
	const read = (roots: string[]) => ({ ...readHistory(roots[0]), trees: roots.map((root) => readFiles(root)) });
	const repositories = new Map(known.map((roots) => [roots[0], read(roots)]));
	const recoverable = new Set([...saved].flatMap((path) => linesSaved(path, checkout)));
	for (const { lines, trees } of repositories.values())
		for (const some of [lines, ...trees.map(linesIn)]) for (const line of some) recoverable.add(line);
	return { home: repositories.get(checkout).trees[0], repositories, recoverable };
}

/** What differs in the repository at `root`: paths, names of refs, and "HEAD, index or stash". */
export function changesIn(root: string, before: Survey, after: Survey): string[] {
	const [from, to] = [before.repositories.get(root), after.repositories.get(root)];
	const refs = new Set([...from.refs.keys(), ...to.refs.keys()]);
	return [
		...(from.state === to.state ? [] : ["HEAD, index or stash"]),
		...[...refs].filter((ref) => from.refs.get(ref) !== to.refs.get(ref)),
		...from.trees.flatMap((files, at) => changedPaths(files, to.trees[at])),
	];
}
