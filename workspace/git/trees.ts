import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { ObjectFormat } from "../../protocol/workspace.ts";
import { randomKey } from "../store/store.ts";
import { type Git, together } from "./git.ts";
import { nulTerminated } from "./paths.ts";
import { type Scratch, withNewIndex } from "./scratch.ts";

export const SYMLINK = "120000";
export const SUBMODULE = "160000";

export type TreeEntry = { mode: string; id: string };
/** `from` is absent for a new path, and `to` for a deleted one. */
export type TreeChange = { path: string; from?: TreeEntry; to?: TreeEntry };
/** What to put at a raw path. Undefined deletes it. */
export type TreeEdit = readonly [path: string, entry: TreeEntry | undefined];

export const emptyId = (format: ObjectFormat, type: "blob" | "tree"): string =>
	createHash(format).update(`${type} 0\0`).digest("hex");

export const isFile = (entry: TreeEntry | undefined): entry is TreeEntry => entry?.mode.startsWith("100") ?? false;

export const isSameEntry = (one: TreeEntry | undefined, other: TreeEntry | undefined): boolean =>
	one?.id === other?.id && one?.mode === other?.mode;

/** Runs a command that prints changes with `--raw -z`, and no renames. */
export async function readChanges(git: Git, args: string[], input?: string): Promise<TreeChange[]> {
	const changes: TreeChange[] = [];
	const entry = (mode = "", id = "") => (Number(mode) === 0 ? undefined : { mode, id });
	let fields: string[] | undefined;
	await git.eachRecord(args, { input }, (record) => {
		if (fields) changes.push({ path: record, from: entry(fields[0], fields[2]), to: entry(fields[1], fields[3]) });
		fields = !fields && record.includes(":") ? record.slice(record.indexOf(":") + 1).split(" ") : undefined;
	});
	return changes;
}

export const listChanges = async (git: Git, from: string, to: string): Promise<TreeChange[]> =>
	from === to ? [] : readChanges(git, ["diff-tree", "-r", "-z", "--raw", from, to]);

export const pathsOf = (changes: { path: string }[]): string[] => changes.map(({ path }) => path);

export async function listEntries({ git, objectFormat }: Scratch, tree: string): Promise<Map<string, TreeEntry>> {
	const changes = await listChanges(git, emptyId(objectFormat, "tree"), tree);
	return new Map(changes.flatMap(({ path, to }) => (to ? [[path, to]] : [])));
}

/** Changes the index that `git` uses. An entry replaces whatever is in its way, conflicts included. */
export async function editIndex(git: Git, format: ObjectFormat, edits: readonly TreeEdit[]): Promise<void> {
	if (edits.length === 0) return;
	// An index is a sorted array, so any other order would make adding to it quadratic.
	const sorted = edits.toSorted(([a], [b]) => (a < b ? -1 : 1));
	const records = [
		...sorted.map(([path]) => `0 ${emptyId(format, "blob")}\t${path}`).reverse(),
		...sorted.flatMap(([path, entry]) => (entry ? `${entry.mode} ${entry.id}\t${path}` : [])),
	];
	await git.text(["update-index", "-z", "--index-info"], { input: nulTerminated(records) });
}

/** Returns `tree` with the edits made. With no tree, it returns a tree of the edits alone. */
export async function editTree(
	scratch: Scratch,
	tree: string | undefined,
	edits: readonly TreeEdit[],
): Promise<string> {
	if (tree && edits.length === 0) return tree;
	const git = withNewIndex(scratch);
	if (tree) await git.text(["read-tree", tree]);
	await editIndex(git, scratch.objectFormat, edits);
	return git.text(["write-tree", "--missing-ok"]);
}

/** Two trees that hold only the changed paths, as they were and as they become. */
export async function sidesOf(scratch: Scratch, changes: TreeChange[]): Promise<{ before: string; after: string }> {
	const side = (name: "from" | "to") =>
		editTree(
			scratch,
			undefined,
			changes.map((change) => [change.path, change[name]]),
		);
	const [before, after] = await together([side("from"), side("to")]);
	return { before, after };
}

export async function makeScratchFolder({ directory }: Scratch): Promise<string> {
	const folder = join(directory, `folder-${randomKey()}`);
	await mkdir(folder);
	return folder;
}

/** Writes the entries into `folder` as the files 0, 1, 2 and so on, since their own names could collide there. */
export async function checkOutNumbered(scratch: Scratch, entries: TreeEntry[], folder: string): Promise<void> {
	const git = withNewIndex(scratch).inWorkTree(folder);
	await editIndex(
		git,
		scratch.objectFormat,
		entries.map((entry, at) => [`${at}`, entry]),
	);
	await git.text(["checkout-index", "--all"]);
}
