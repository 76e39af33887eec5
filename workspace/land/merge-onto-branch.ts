// Merges the work that has not landed into the files of the branch's last commit. The user's uncommitted edits are in
// both the work and what it is merged from, so they cancel out.

import { FleetError } from "../../protocol/errors.ts";
import type { WorkToLand } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Converter, checkedOutForms } from "../git/conversions.ts";
import { present } from "../git/pack.ts";
import { nameSome } from "../git/paths.ts";
import { editTree, emptyId, listChanges, listEntries, pathsOf, type TreeEdit } from "../git/trees.ts";
import { matchLineEnds } from "../merge/line-ends.ts";
import { mergeFollowingRenames } from "../merge/merge-trees.ts";
import type { Incoming } from "../pull/origin.ts";
import { findIgnored } from "../snapshot/included.ts";
import { inPart } from "../submodules/parts.ts";
import { MAX_NAMED_CONFLICTS } from "../transaction/transaction.ts";
import { type CommittedWork, findSharedFiles, touchedPaths } from "./committed-work.ts";
import { storedForms } from "./stored-forms.ts";

/** Work on its way to `branch`. Before the first commit `head` is absent, and `headTree` is empty. */
export type Arrival = Omit<Incoming, "changes"> &
	Converter & { changes: WorkToLand; branch: string; head: string | undefined; headTree: string };

export const mixedWithUserEdits = (paths: string[]): FleetError =>
	new FleetError(
		"uncommitted_edits",
		`The work cannot be told apart from your uncommitted edits, in ${nameSome(paths, MAX_NAMED_CONFLICTS)}.`,
	);

/** In a file that the branch has not changed, only an edit that travelled with the copy can be in the way. */
async function conflictError({ scratch, changes, branch, headTree }: Arrival, conflicts: string[], part: string) {
	const began = changes.originHead ? `${changes.originHead}^{tree}` : emptyId(scratch.objectFormat, "tree");
	const [earlier] = await present(scratch.git, [began]);
	const committed = earlier && new Set(pathsOf(await listChanges(scratch.git, earlier, headTree)));
	const paths = conflicts.map((path) => inPart(part, path));
	if (committed && !conflicts.some((path) => committed.has(path))) return mixedWithUserEdits(paths);
	const names = nameSome(paths, MAX_NAMED_CONFLICTS);
	return new FleetError(
		"land_conflict",
		`The work conflicts with ${part ? "the submodule's new commits" : oneLine(branch)}, in ${names}.`,
	);
}

/** Returns the tree to commit, and the ignored files that the work changes, which stay out of it. */
export async function mergeOntoBranch(arrival: Arrival, committed: CommittedWork, part: string) {
	const { checkout, scratch, changes, headTree } = arrival;
	const touched = touchedPaths(committed);
	if (touched.length === 0) return { tree: headTree, leftOut: [] };

	const inHead = await listEntries(scratch, headTree);
	const checkedOut = await checkedOutForms(
		arrival,
		headTree,
		touched.map((path) => [path, inHead.get(path)]),
	);
	const ours = await editTree(scratch, headTree, checkedOut);
	const untracked = committed.unlanded.filter(({ path, from }) => from && !inHead.has(path));
	const leftOut = await findIgnored(checkout.git, pathsOf(untracked));
	async function comparable(tree: string): Promise<string> {
		const removals = leftOut.map((path): TreeEdit => [path, undefined]);
		const tracked = await editTree(scratch, tree, removals);
		if (touched.every((path) => arrival.verbatim?.has(path))) return tracked;
		return matchLineEnds({ checkout, scratch, head: arrival.head }, tracked, ours);
	}
	const base = await comparable(await findSharedFiles(arrival, committed, ours));
	const merged = await mergeFollowingRenames(scratch, { base, ours, theirs: await comparable(changes.files) });
	if (merged.conflicts.length > 0) throw await conflictError(arrival, merged.conflicts, part);

	const edits = (await listChanges(scratch.git, ours, merged.tree)).map(({ path, to }): TreeEdit => [path, to]);
	const stored = await storedForms(arrival, { head: headTree, tree: merged.tree }, edits);
	const isVerbatim = checkedOut.length === 0 && stored.length === 0;
	const tree = isVerbatim ? merged.tree : await editTree(scratch, headTree, [...new Map([...edits, ...stored])]);
	return { tree, leftOut };
}
