import type { Scratch } from "../git/scratch.ts";
import { editTree, isSameEntry, listChanges, sidesOf, type TreeChange, type TreeEntry } from "../git/trees.ts";
import { mergeTrees } from "./merge-trees.ts";

export type Entries = ReadonlyMap<string, TreeEntry>;

type Options = {
	/** In a file that conflicts, still makes the changes that do not. */
	favourOurs?: boolean;
	/** Puts a tree's line ends in the style of another's. */
	restyle?(tree: string, model: string): Promise<string>;
};

/**
 * Merges `changes` into some files that have edits of their own, such as an index. It reads only the changed paths,
 * and follows no rename. Returns what has to change in `current`.
 */
export async function mergeChanges(
	scratch: Scratch,
	changes: TreeChange[],
	current: Entries,
	{ favourOurs, restyle = async (tree) => tree }: Options = {},
): Promise<{ changes: TreeChange[]; conflicts: string[] }> {
	const unedited = changes.filter(({ path, from }) => isSameEntry(current.get(path), from));
	const edited = changes.filter(({ path, from, to }) => ![from, to].some((one) => isSameEntry(current.get(path), one)));
	if (edited.length === 0) return { changes: unedited, conflicts: [] };
	const { before, after } = await sidesOf(scratch, edited);
	const ours = await editTree(
		scratch,
		undefined,
		edited.map(({ path }) => [path, current.get(path)]),
	);
	const sides = { base: await restyle(before, ours), ours, theirs: await restyle(after, ours) };
	const { conflicts, ...strict } = await mergeTrees(scratch, sides);
	const { tree } = favourOurs && conflicts.length > 0 ? await mergeTrees(scratch, sides, { favourOurs }) : strict;
	return { changes: [...unedited, ...(await listChanges(scratch.git, ours, tree))], conflicts };
}
