import { copyFile, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../../protocol/errors.ts";
import { reach } from "../../system/sandbox/reach.ts";
import type { Checkout, Repository } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { unlessMissing } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { randomKey } from "../store/store.ts";
import type { Submodule } from "../submodules/find.ts";

/** Returns the path of a private copy of the user's index. */
export async function copyIndex({ gitDirectory }: Repository, { directory }: Scratch): Promise<string> {
	const copy = join(directory, `index-${randomKey()}`);
	const copying = reach(join(gitDirectory, "index"), async (index) => {
		const original = await stat(index);
		await copyFile(index, copy);
		// git rereads files that are as new as the index, and a fresh date would hide them.
		await utimes(copy, original.atime, Math.floor(original.mtimeMs / 1000));
	});
	await unlessMissing(copying);
	return copy;
}

/** The tracked files whose size and dates are as the index has them. Only their filter could tell more. */
export async function findUntouched({ root, git, repository }: Checkout, scratch: Scratch): Promise<Set<string>> {
	if (!repository) return new Set();
	const index = { GIT_INDEX_FILE: await copyIndex(repository, scratch) };
	// git would compare a file that is as new as the index by its content, which here is unfiltered.
	const later = new Date(Date.now() + 2000);
	await unlessMissing(utimes(index.GIT_INDEX_FILE, later, later));
	const [entries, changed] = await together([IndexEntry.list(git.with(index)), listChanged(root, scratch, index)]);
	const dirty = new Set(changed);
	return new Set(entries.flatMap(({ tag, path }) => (changed && tag === "H" && !dirty.has(path) ? path : [])));
}

/** In the user's repository, this comparison could run their filters. */
function listChanged(root: string, { git }: Scratch, index: NodeJS.ProcessEnv): Promise<string[] | undefined> {
	const listing = git.inWorkTree(root).with(index).records(["diff-files", "-z", "--name-only", "--ignore-submodules"]);
	return listing.catch((error: unknown) => {
		// A split index cannot be read from outside its repository.
		if (hasCode(error, "git_failed")) return undefined;
		throw error;
	});
}

/** Staged blobs, with their sizes. Each is the file on disk if the two are the same size. */
export type Unchanged = { entries: IndexEntry[]; sizes: number[] };

/**
 * Finds the files that need not be read. That git calls a file unchanged says only that it converts to what is staged,
 * so files with a converting attribute are left out. Converted line ends show in the size.
 */
export async function findUnchanged(checkout: Checkout, scratch: Scratch, submodules: Submodule[] = []) {
	let all = await findOwnUnchanged(checkout, scratch);
	for (const { path, checkout: inner } of submodules) {
		const { entries = [], sizes = [] } = (await findOwnUnchanged(inner, scratch)) ?? {};
		all = {
			entries: (all?.entries ?? []).concat(entries.map((entry) => entry.in(path))),
			sizes: (all?.sizes ?? []).concat(sizes),
		};
	}
	return all;
}

async function findOwnUnchanged({ root, git, repository }: Checkout, scratch: Scratch): Promise<Unchanged | undefined> {
	if (!repository) return undefined;
	const index = { GIT_INDEX_FILE: await copyIndex(repository, scratch) };
	const [unconverted, changed] = await together([
		IndexEntry.list(git.with(index), ":(attr:!filter !ident !working-tree-encoding)"),
		listChanged(root, scratch, index),
	]);
	if (!changed) return undefined;

	const dirty = new Set(changed);
	// Any other tag tells git not to look at the file.
	const entries = unconverted.filter(({ tag, path }) => tag === "H" && !dirty.has(path));
	const input = entries.map(({ id }) => id).join("\n");
	const sizes = await scratch.git.lines(["cat-file", "--buffer", "--batch-check=%(objectsize)"], { input });
	return { entries, sizes: sizes.map(Number) };
}
