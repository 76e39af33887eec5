// Where the workspace is: takes in the origin's new commits, and keeps the instance's work on top.

import { FleetError } from "../../protocol/errors.ts";
import type { ChangeResult, CommitSummary, SyncPlan } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import {
	DEFAULT_TRANSFER_LIMIT_BYTES,
	type Holdings,
	MAX_HELD_COMMITS,
	type Workspace,
} from "../../protocol/workspace.ts";
import { refuseOperationInProgress, requireRepository } from "../git/checkout.ts";
import { type Chunks, together } from "../git/git.ts";
import { checkComplete, checkFiles, present, unpack } from "../git/pack.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import { alsoReading, commitTree, treeOf, withScratch } from "../git/scratch.ts";
import { readSettings } from "../git/settings.ts";
import { isSameEntry, listChanges, listEntries, pathsOf, type TreeChange } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { diffStat } from "../merge/diff.ts";
import { mergeFollowingRenames } from "../merge/merge-trees.ts";
import { SYNC_POINT_MESSAGE } from "../merge/sync-points.ts";
import { lineOf } from "../pull/origin.ts";
import { installStandIn, missingFilters } from "../receive/missing-filter.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import { cacheObjects, goneSubmodules, recordWork, type Work, withWork } from "../snapshot/work.ts";
import { admit } from "../store/cache.ts";
import { readProgress } from "../store/progress.ts";
import { inStore } from "../store/store.ts";
import { refuseOperationsIn } from "../submodules/find.ts";
import { ownerOf } from "../submodules/parts.ts";
import { entriesByPath } from "../transaction/index-file.ts";
import { MAX_NAMED_CONFLICTS, type Plan, transact } from "../transaction/transaction.ts";
import { isEmpty, noteOnSavedWork, saveBeforeRepair } from "./before-repair.ts";
import { describeUnresolved, listUnmarkedConflicts } from "./conflicts.ts";
import { planRebase, planSubmoduleRebases } from "./rebase.ts";

const MAX_LISTED_COMMITS = 100;

export type SyncOptions = Limited & {
	/** Writes conflicts into the files with markers, instead of refusing. A repair may follow, so it saves the work first. */
	markConflicts?: boolean;
	/** For the name of what is saved. */
	label?: string;
	commandId?: string;
};

/** What the workspace's cache has of the origin's commits, and of the files that the work began from. */
export async function syncHoldings(store: string, workspace: Workspace, signal: AbortSignal): Promise<Holdings> {
	const { base, cache, objectFormat, originHead } = workspace;
	const {
		syncedHead = originHead,
		baseline,
		submodules = workspace.submodules ?? [],
	} = await readProgress(store, workspace);
	const names = [...new Set([syncedHead, base, baseline, ...submodules.map(({ head }) => head)])]
		.filter((id) => id !== undefined)
		.slice(0, MAX_HELD_COMMITS);
	return withScratch(store, { objectFormat, borrow: [cacheObjects(store, cache)] }, signal, ({ git }) =>
		present(git, names),
	);
}

/** Checks the pack, and adds it to the cache that the workspace's repository borrows from. */
async function receiveCommits(store: string, workspace: Workspace, plan: SyncPlan, chunks: Chunks, options: Limited) {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { shallow, partial = false } = plan.parcel;
	const { cache, objectFormat } = workspace;
	const held = await syncHoldings(store, workspace, signal);
	await withScratch(store, { objectFormat, shallow, borrow: [cacheObjects(store, cache)] }, signal, async (scratch) => {
		const { git } = scratch;
		await unpack(git, chunks, limitBytes);
		await together([
			checkComplete(
				git,
				[plan, ...(plan.submodules ?? [])].map(({ head }) => head),
				held,
				partial,
			),
			checkComplete(git, [plan.baseline, plan.shared], []),
			checkFiles(git, plan.baseline, limitBytes),
		]);
		await admit(inStore(store, "caches", cache), scratch.objects, [plan.baseline], partial);
	});
}

async function listNewCommits({ checkout }: Work, { head, previousHead }: SyncPlan): Promise<CommitSummary[]> {
	const log = ["log", "--no-show-signature", "--format=%H %s", "--reverse", `--max-count=${MAX_LISTED_COMMITS}`];
	const range = ["--ignore-missing", head, ...(previousHead ? [`^${previousHead}`] : []), "--"];
	return (await checkout.git.lines([...log, ...range])).map((line) => {
		const space = line.indexOf(" ");
		return { id: line.slice(0, space), subject: line.slice(space + 1, space + 200) };
	});
}

/** What has to be written for the files to become `tree`. A sparse checkout keeps its files off the disk. */
async function changesOnDisk(work: Work, tree: string): Promise<TreeChange[]> {
	const { scratch, listing } = work;
	const [files, staged] = [await listEntries(scratch, work.onDisk), entriesByPath(listing.index)];
	const gone = goneSubmodules(work.workspace, listing);
	return (await listChanges(scratch.git, work.tree, tree))
		.filter(({ path }) => files.has(path) || !ownerOf(path, gone))
		.map(({ path, to }) => ({ path, from: files.get(path), to }))
		.filter(({ path, from, to }) => !isSameEntry(from, to) && (from || staged.get(path)?.tag.toUpperCase() !== "S"));
}

async function planWorkspaceUpdate(store: string, work: Work, plan: SyncPlan, options: SyncOptions): Promise<Plan> {
	const { workspace, checkout, scratch, listing, progress } = work;
	const { git } = scratch;
	const { head, branch, baseline } = plan;
	const repository = requireRepository(checkout);
	const unresolved = !options.markConflicts && (await describeUnresolved(work));
	const notes = unresolved
		? [{ kind: "unresolved", message: `${unresolved} Sync with --fix to have the instance resolve them.` }]
		: [];
	if (options.markConflicts) notes.push(...noteOnSavedWork(work));
	const result = { root: checkout.root, pulled: progress.pulled, branch, notes, commits: [], conflicts: [] };
	const currentHead = workspace.originHead ?? plan.previousHead;
	if (currentHead === head) return { result: { ...result, stat: await diffStat(git, baseline, baseline) } };
	if (currentHead !== plan.previousHead)
		throw new FleetError("branch_moved", "Another sync changed the workspace meanwhile.");
	await refuseOperationInProgress(checkout);
	await refuseOperationsIn(listing.parts);
	refuseUnmerged(listing.index);

	const sides = { base: plan.shared, ours: work.tree, theirs: baseline };
	const merged = await mergeFollowingRenames(scratch, sides, { markers: options.markConflicts });
	const { conflicts } = merged;
	if (conflicts.length > 0 && !options.markConflicts) {
		const names = nameSome(conflicts, MAX_NAMED_CONFLICTS);
		const message = `The work conflicts with ${oneLine(branch ?? "the new commits")}, in ${names}.`;
		throw new FleetError("sync_conflict", unresolved ? `${message} ${unresolved}` : message);
	}
	const tree = await listUnmarkedConflicts(scratch, baseline, merged);
	const rebase = await planRebase({ checkout, listing: listing.own }, alsoReading(scratch, repository.objects), plan);
	const inner = await planSubmoduleRebases(work, plan);
	if (missingFilters(await readSettings(checkout)).length > 0)
		await installStandIn(repository.commonDirectory, plan.converted);

	const previous = await recordWork(store, work);
	const syncPoint = await commitTree(git, await treeOf(git, baseline), [previous, baseline], SYNC_POINT_MESSAGE);
	const latest = tree === (await treeOf(git, baseline)) ? syncPoint : await commitTree(git, tree, [syncPoint]);
	const wasPulled = conflicts.length === 0 && work.tree === (await treeOf(git, progress.pulled));
	const isAllOnBranch = latest === syncPoint && !(await isEmpty(work));
	const before = { ...progress, latest: previous };
	const after = {
		...progress,
		latest,
		baseline,
		syncPoint,
		syncedHead: head,
		submodules: workspace.submodules?.map((one) => ({
			...one,
			head: plan.submodules?.find(({ path }) => path === one.path)?.head ?? one.head,
		})),
		pulled: wasPulled ? latest : progress.pulled,
		beforeRepair: isAllOnBranch ? undefined : progress.beforeRepair,
	};
	// Markers would count as lines that the branch added.
	const [from, to] = conflicts.length > 0 ? [plan.shared, baseline] : [work.tree, tree];
	const [commits, stat] = await together([listNewCommits(work, plan), diffStat(git, from, to)]);
	return {
		changes: await changesOnDisk(work, tree),
		submodules: listing.submodules,
		entered: pathsOf(listing.parts),
		submoduleMoves: inner.moves,
		head: rebase.head,
		progress: { id: workspace.id, before, after },
		result: {
			...result,
			stat,
			commits,
			conflicts: conflicts.map(fromRaw),
			notes: [...notes, ...rebase.notes, ...inner.notes],
		},
	};
}

/** The workspace's files, index, HEAD and baseline change together or not at all. */
export async function applySync(
	store: string,
	workspace: Workspace,
	plan: SyncPlan,
	chunks: Chunks,
	options: SyncOptions,
): Promise<ChangeResult> {
	const { signal, commandId, markConflicts, label = "work", limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	await receiveCommits(store, workspace, plan, chunks, options);
	return withWork(store, workspace, { limitBytes, signal }, async (found) => {
		// A repeated request skips the plan, and its repair may still be to come.
		const work = markConflicts ? await saveBeforeRepair(store, found, label) : found;
		return transact(store, work, { kind: "sync", line: lineOf(workspace), commandId }, () =>
			planWorkspaceUpdate(store, work, plan, options),
		);
	});
}
