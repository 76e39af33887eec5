// Decides which commits a landing makes: the files and the message of each.

import { FleetError } from "../../protocol/errors.ts";
import type { LandChoices } from "../../protocol/land.ts";
import { firstLine } from "../../protocol/text.ts";
import { checkComplete, present } from "../git/pack.ts";
import { nameSome } from "../git/paths.ts";
import { treeOf } from "../git/scratch.ts";
import { editTree, emptyId, listEntries } from "../git/trees.ts";
import { mergeFollowingRenames } from "../merge/merge-trees.ts";
import { readCommit } from "../pull/commits.ts";
import { refuseUnfiltered } from "../pull/filtering.ts";
import { storeLfsObjects } from "../pull/lfs.ts";
import { findStart } from "../pull/origin.ts";
import { findOwnEdits } from "../pull/own-edits.ts";
import type { Landing, OriginRecord } from "../store/origins.ts";
import { partOf, pathsOfPart } from "../submodules/parts.ts";
import type { Arrival } from "./merge-onto-branch.ts";

export type Draft = { tree: string; message: string };
type OwnCommit = Arrival["changes"]["commits"][number];

/** One commit's message serves as it is. Of several, the first names the work and the rest are listed. */
export function messageFrom([first, ...rest]: OwnCommit[]): string | undefined {
	const list = rest.map(({ message }) => `- ${firstLine(message)}`).join("\n");
	return `${first?.message.trim() ?? ""}\n\n${list}`.trim() || undefined;
}

/**
 * Repeats the instance's commits on the branch, without the user's edits. A file that conflicts gets its final form.
 * `emptied` are the commits that hold nothing, as a sync leaves those that conflict. Their changes are uncommitted.
 */
async function replay(arrival: Arrival, record: OriginRecord, commits: OwnCommit[], finalTree: string) {
	const { scratch, changes } = arrival;
	const ids = changes.commits.map(({ id }) => id);
	const { head, base } = await findStart(arrival, record);
	await checkComplete(scratch.git, ids, await present(scratch.git, head ? [head] : []));
	const mine = await findOwnEdits(arrival, ids, head, await partOf(scratch, base, "", arrival.parts));
	if (mine.inseparable.length > 0)
		throw new FleetError(
			"uncommitted_edits",
			`Its commits build on your own edits, in ${nameSome(mine.inseparable)}.`,
			{
				remedy: "Nothing was changed. Land without --keep-commits.",
			},
		);
	const kept = commits.map(({ id }) => id);
	await refuseUnfiltered(arrival, kept, finalTree);
	await storeLfsObjects(arrival, kept);

	const final = await listEntries(scratch, finalTree);
	// The instance's commits in a submodule do not come here, so no commit but the last may move one.
	const inHead = await listEntries(scratch, arrival.headTree);
	const links = pathsOfPart("", arrival.parts, arrival.parts).map((path) => [path, inHead.get(path)] as const);
	const [drafts, emptied] = [[], []] as [Draft[], OwnCommit[]];
	for (const { id, message } of commits) {
		const ours = drafts.at(-1)?.tree ?? arrival.headTree;
		const [parent = emptyId(scratch.objectFormat, "tree")] = (await readCommit(scratch.git, id)).parents;
		const merged = await mergeFollowingRenames(scratch, { base: mine.without(parent), ours, theirs: mine.without(id) });
		const tree = await editTree(scratch, merged.tree, [
			...new Map([...merged.conflicts.map((path) => [path, final.get(path)] as const), ...links]),
		]);
		if (tree !== ours) drafts.push({ tree, message });
		else if ((await treeOf(scratch.git, id)) === (await treeOf(scratch.git, parent))) emptied.push({ id, message });
	}
	return { kept: drafts, emptied };
}

/** The last draft holds `tree`. There is none if the branch has that already. */
export async function draftCommits(
	arrival: Arrival,
	record: OriginRecord,
	{ tree, landings }: { tree: string; landings: Landing[] },
	{ keepCommits, message, task }: LandChoices & { task: string },
): Promise<Draft[]> {
	if (tree === arrival.headTree) return [];
	const landed = new Set(landings.flatMap(({ commits }) => commits));
	const commits = arrival.changes.commits.filter(({ id }) => !landed.has(id));
	const { kept = [], emptied = [] } =
		keepCommits && commits.length > 0 ? await replay(arrival, record, commits, tree) : {};
	if (kept.at(-1)?.tree === tree) return kept;
	return [...kept, { tree, message: message ?? messageFrom(kept.length > 0 ? emptied : commits) ?? task }];
}
