// The uncommitted edits that the user had when the copy was made. An instance that tidies its copy, with `git stash`,
// `git checkout .` or `git clean`, takes them away there. A pull must not then take them away from the user.

import { readFilters } from "../git/attributes.ts";
import { present } from "../git/pack.ts";
import { pathsIn } from "../git/scratch.ts";
import { editTree, listChanges, pathsOf, SUBMODULE, sidesOf, type TreeChange } from "../git/trees.ts";
import { findIgnored } from "../snapshot/included.ts";
import { inPart, ownerOf } from "../submodules/parts.ts";
import { type Conversion, matchLineEnds } from "./line-ends.ts";
import { mergeTrees } from "./merge-trees.ts";

/** How the first snapshot differs from the commit that it was made at, as git stores it. */
async function listDifferences({ scratch, head }: Conversion, base: string): Promise<TreeChange[]> {
	const [commit] = await present(scratch.git, head ? [`${head}^{commit}`] : []);
	return commit ? (await listChanges(scratch.git, commit, base)).filter(({ from }) => from?.mode !== SUBMODULE) : [];
}

/** Drops the differences that a filter or a conversion of line ends explains. */
async function withoutConversions(conversion: Conversion, differences: TreeChange[]): Promise<TreeChange[]> {
	const { checkout, scratch } = conversion;
	const filters = await readFilters(checkout, pathsOf(differences));
	const comparable = differences.filter(({ path, from }) => !from || !filters.has(path));
	if (comparable.length === 0) return [];
	const { before, after } = await sidesOf(scratch, comparable);
	return listChanges(scratch.git, await matchLineEnds(conversion, before, after), after);
}

export const listStartingEdits = async (conversion: Conversion, base: string): Promise<TreeChange[]> =>
	withoutConversions(conversion, await listDifferences(conversion, base));

/** Those of the user's new files that the instance stashed, or that git ignores. */
async function findSetAside({ checkout, submodules = [] }: Conversion, paths: string[]): Promise<Set<string>> {
	if (paths.length === 0) return new Set();
	const found = new Set(await findIgnored(checkout.git, paths, "--no-index"));
	for (const {
		path: part,
		checkout: { git },
	} of [{ path: "", checkout }, ...submodules]) {
		const stashes = await git.lines(["rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--"]);
		for (const commit of await present(git, [...stashes, ...stashes.map((stash) => `${stash}^3`)]))
			for (const path of await pathsIn(git, commit)) found.add(inPart(part, path));
	}
	return found;
}

/**
 * Takes out of `baseline` the user's edits that are wholly gone from `tree`, so that their absence is nobody's work.
 * A new file of the user's that is deleted alone, with no sign of tidying, counts as deleted on purpose.
 */
export async function withoutTidiedEdits(
	conversion: Conversion,
	trees: { base: string; baseline: string; tree: string },
) {
	const { scratch } = conversion;
	const { base, baseline, tree } = trees;
	const now = new Map((await listChanges(scratch.git, baseline, tree)).map(({ path, to }) => [path, to]));
	const differences = now.size > 0 ? await listDifferences(conversion, base) : [];
	const touched = differences.filter(({ path }) => now.has(path));
	if (touched.length === 0) return { baseline, paths: [] };
	const edits = await withoutConversions(conversion, touched);

	// An edit is wholly gone if taking it back changes nothing.
	const modified = edits.filter(({ from, to }) => from && to);
	const { before, after } = await sidesOf(scratch, modified);
	const trial = await mergeTrees(scratch, { base: after, ours: tree, theirs: before });
	const remaining = new Set([...trial.conflicts, ...pathsOf(await listChanges(scratch.git, tree, trial.tree))]);
	const reverted = modified.filter(({ path }) => !remaining.has(path));
	const restored = edits.filter(({ path, from, to }) => !to && now.get(path)?.id === from?.id);

	const added = differences.filter(({ from }) => !from);
	const gone = added.filter(({ path }) => now.has(path) && !now.get(path));
	const renames = ["diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=R", baseline, tree];
	const renamed = new Set(gone.length > 0 ? await scratch.git.records(renames) : []);
	const deleted = gone.filter(({ path }) => !renamed.has(path));
	const setAside = await findSetAside(conversion, pathsOf(deleted));
	// git tidies one repository at a time.
	const parts = pathsOf(conversion.submodules ?? []);
	const [revertedIn, deletedIn, addedIn] = [reverted, deleted, added].map((changes) =>
		Map.groupBy(changes, ({ path }) => ownerOf(path, parts)),
	);
	function wasCleaned(part: string): boolean {
		const count = deletedIn?.get(part)?.length ?? 0;
		return revertedIn?.has(part) || (count > 1 && count === addedIn?.get(part)?.length);
	}
	const cleaned = deleted.filter(({ path }) => wasCleaned(ownerOf(path, parts)) || setAside.has(path));

	const sides = await sidesOf(scratch, reverted);
	const merged = await mergeTrees(scratch, { base: sides.after, ours: baseline, theirs: sides.before });
	const whole = [...restored, ...cleaned].map(({ path, from }) => [path, from] as const);
	return { baseline: await editTree(scratch, merged.tree, whole), paths: pathsOf([...reverted, ...cleaned]) };
}
