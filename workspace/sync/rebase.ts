// Puts a workspace's commits and its index on top of the origin's new commit. The working files have the last word on
// the work, so whatever conflicts here is left out of the commits, and shows as an uncommitted change.
import { join } from "node:path";
import type { SyncPlan } from "../../protocol/land.ts";
import type { Note } from "../../protocol/workspace.ts";
import { writeAnew } from "../../system/sandbox/files.ts";
import { resolveCommit } from "../git/checkout.ts";
import { copyObjects, present, revisions } from "../git/pack.ts";
import { alsoReading, type Scratch, treeOf } from "../git/scratch.ts";
import { readSettings } from "../git/settings.ts";
import { emptyId, isFile, listChanges } from "../git/trees.ts";
import { mergeChanges } from "../merge/merge-changes.ts";
import { mergeFollowingRenames } from "../merge/merge-trees.ts";
import { note } from "../notes.ts";
import { readCommit } from "../pull/commits.ts";
import { installStandIn, missingFilters } from "../receive/missing-filter.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import type { PartRepository, Work } from "../snapshot/work.ts";
import { notesOfPart } from "../submodules/describe.ts";
import { entriesByPath } from "../transaction/index-file.ts";
import type { SubmoduleMove } from "../transaction/record.ts";

async function replayCommits(scratch: Scratch, tip: string, { head, previousHead, landedCommits }: SyncPlan) {
	const { git } = scratch;
	const input = revisions([tip], await present(git, [head, ...(previousHead ? [previousHead] : [])]));
	const own = await git.lines(["rev-list", "--topo-order", "--reverse", "--no-merges", "--stdin"], { input });
	let newTip = head;
	for (const id of own.filter((commit) => !landedCommits.includes(commit))) {
		const commit = await readCommit(git, id);
		const [base = emptyId(scratch.objectFormat, "tree")] = commit.parents;
		const ours = await treeOf(git, newTip);
		const { tree, conflicts } = await mergeFollowingRenames(scratch, { base, ours, theirs: id });
		// A commit that conflicts stays even if it is empty, also in later syncs, because a landing takes its message.
		const stays = tree !== ours || conflicts.length > 0 || (await treeOf(git, id)) === (await treeOf(git, base));
		if (stays) newTip = await commit.rewrite(tree, [newTip]);
	}
	return newTip;
}

/** `scratch` must be able to read the workspace's repository, which gains the new objects and is not changed otherwise. */
export async function planRebase(
	{ checkout, listing }: Pick<PartRepository, "checkout" | "listing">,
	scratch: Scratch,
	plan: SyncPlan,
) {
	const before = await resolveCommit(checkout.git, "HEAD");
	const after = before ? await replayCommits(scratch, before, plan) : plan.head;
	if (after === before) return { notes: [] };
	const committed = await listChanges(scratch.git, before ?? emptyId(scratch.objectFormat, "tree"), after);
	const staged = entriesByPath(listing.index);
	const { changes, conflicts } = await mergeChanges(scratch, committed, staged);
	const unstaged = committed
		.filter(({ path }) => conflicts.includes(path))
		.map(({ path, to }) => {
			const entry = staged.get(path);
			return { path, from: entry && { mode: entry.mode, id: entry.id }, to };
		});
	const blobs = changes.flatMap(({ to }) => (isFile(to) ? to.id : []));
	await copyObjects(scratch.git, checkout.git, [after, ...blobs], [plan.head]);
	return { head: { before, after, index: [...changes, ...unstaged] }, notes: note("unstaged", conflicts) };
}

/** Does the same in each submodule that the new commits move. */
export async function planSubmoduleRebases({ listing, scratch }: Work, plan: SyncPlan) {
	const [moves, notes] = [[], []] as [SubmoduleMove[], Note[]];
	for (const { path, checkout, own } of listing.parts) {
		const move = plan.submodules?.find((one) => one.path === path);
		if (!move) continue;
		const { repository } = checkout;
		const known = await shallowCommits(repository);
		const cuts = await present(
			scratch.git,
			move.shallow.filter((id) => !known.includes(id)),
		);
		if (cuts.length > 0)
			await writeAnew(join(repository.commonDirectory, "shallow"), `${[...known, ...cuts].join("\n")}\n`);
		if (missingFilters(await readSettings(checkout)).length > 0)
			await installStandIn(repository.commonDirectory, plan.converted);
		const reader = alsoReading(scratch, repository.objects);
		const history = {
			...reader,
			git: reader.git.with({ GIT_SHALLOW_FILE: join(repository.commonDirectory, "shallow") }),
		};
		const { head, ...rebase } = await planRebase({ checkout, listing: own }, history, {
			...plan,
			previousHead: move.previousHead,
			head: move.head,
		});
		if (head?.before) moves.push({ path, head: { ...head, before: head.before } });
		notes.push(...notesOfPart(path, rebase.notes));
	}
	return { moves, notes };
}
