import type { Note, Workspace } from "../../protocol/workspace.ts";
import { type Checkout, checkoutAt } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { commitTree, pathsIn, type Scratch, withScratch } from "../git/scratch.ts";
import { editTree, listChanges, pathsOf } from "../git/trees.ts";
import { baselineOf, currentBaseline } from "../merge/baseline.ts";
import { type Conversion, matchLineEnds } from "../merge/line-ends.ts";
import { withoutTidiedEdits } from "../merge/starting-edits.ts";
import { note } from "../notes.ts";
import { findStoredForms } from "../receive/missing-filter.ts";
import { openOutbox } from "../store/outbox.ts";
import { readProgress, type WorkProgress, writeProgress } from "../store/progress.ts";
import { inStore, withLock } from "../store/store.ts";
import { hashFiles, type Listing, type ListOptions, listFiles } from "./files.ts";
import { findUnchanged } from "./unchanged.ts";

/** A workspace's files as they are now. The instance's work is the difference from `baseline` to `tree`. */
export type Work = {
	/** After a sync, its `head` and `originHead` are the commit that it was synced to. */
	workspace: Workspace;
	checkout: Checkout;
	scratch: Scratch;
	progress: WorkProgress;
	listing: Listing;
	/** The snapshot of the files that the work started from: the first, or that of the latest sync. */
	start: string;
	/** The bytes on disk. `tree` differs in line ends that git converted, and in the files of a sparse checkout. */
	onDisk: string;
	tree: string;
	baseline: string;
	/** The newest of other people's commits that the baseline has gained. */
	fetched?: string;
	notes: Note[];
};

export const cacheObjects = (store: string, key: string): string => inStore(store, "caches", key, "objects");

/** Narrowing a sparse checkout takes files off the disk, and is no deletion. */
async function withSparseFiles(scratch: Scratch, tree: string, previous: string, { index }: Listing): Promise<string> {
	const skipped = new Set(index.filter(({ tag }) => tag.toUpperCase() === "S").map(({ path }) => path));
	const changes = skipped.size > 0 ? await listChanges(scratch.git, previous, tree) : [];
	const gone = changes.filter(({ path, to }) => !to && skipped.has(path));
	return editTree(
		scratch,
		tree,
		gone.map(({ path, from }) => [path, from]),
	);
}

/** Moves into the baseline the changes that git commands made in passing, which a pull must not repeat at the origin. */
async function excludeSideEffects(conversion: Conversion, trees: { base: string; baseline: string; tree: string }) {
	const { checkout, scratch } = conversion;
	if (!checkout.repository) return { baseline: trees.baseline, notes: [] };
	const stored = await findStoredForms(checkout.repository, await listChanges(scratch.git, trees.baseline, trees.tree));
	const edits = stored.map(({ path, to }) => [path, to] as const);
	const baseline = await editTree(scratch, trees.baseline, edits);
	const tidied = await withoutTidiedEdits(conversion, { ...trees, baseline });
	return {
		baseline: tidied.baseline,
		notes: [...note("stored-form", pathsOf(stored)), ...note("tidied", tidied.paths)],
	};
}

/**
 * Reads a workspace's files into its outbox, and runs `use` with no other reader at work.
 * The scratch repository does not borrow from the workspace's own, which the instance is free to prune or delete.
 */
export function withWork<T>(
	store: string,
	given: Workspace,
	options: ListOptions & { signal: AbortSignal },
	use: (work: Work) => Promise<T>,
): Promise<T> {
	const { signal } = options;
	return withLock(store, given.id, signal, async () => {
		const progress = await readProgress(store, given);
		const { syncedHead, syncPoint: start = given.base } = progress;
		const workspace = syncedHead ? { ...given, head: syncedHead, originHead: syncedHead } : given;
		const checkout = await checkoutAt(store, workspace.root, signal);
		const cache = cacheObjects(store, workspace.cache);
		const objects = await openOutbox(store, workspace.id, [cache, checkout.repository?.objects]);
		const { objectFormat, base, head, originHead = head } = workspace;
		return withScratch(store, { objectFormat, objects, borrow: [cache] }, signal, async (scratch) => {
			const earlier = [...new Set([base, progress.latest])];
			const known = (await together(earlier.map((commit) => pathsIn(scratch.git, commit)))).flat();
			const [listing, unchanged] = await together([
				listFiles(checkout, scratch, { ...options, known: [...known, ...(options.known ?? [])] }),
				findUnchanged(checkout, scratch),
			]);
			const [hashed, { baseline: withFetched, fetched }] = await together([
				hashFiles(scratch, checkout.root, listing, unchanged),
				currentBaseline({ checkout, scratch, head }, progress.baseline ?? base, listing.sizes),
			]);
			const whole = await withSparseFiles(scratch, hashed.tree, progress.latest, listing);
			const conversion = { checkout, scratch, head: originHead };
			const tree = await matchLineEnds(conversion, whole, withFetched);
			const { baseline, ...excluded } = await excludeSideEffects(conversion, {
				base: start,
				baseline: withFetched,
				tree,
			});
			const notes = [...listing.notes, ...hashed.notes, ...excluded.notes];
			return use({
				workspace,
				checkout,
				scratch,
				progress,
				listing,
				start,
				onDisk: hashed.tree,
				tree,
				baseline,
				fetched,
				notes,
			});
		});
	});
}

/**
 * Returns a commit of the work, on top of the workspace's previous snapshot. This ancestry is how the origin finds
 * what it has merged already, however the work has been moved and cloned.
 */
export async function recordWork(store: string, work: Work): Promise<string> {
	const { workspace, scratch, progress, tree, baseline } = work;
	const previous = await baselineOf(scratch.git, progress.latest, workspace.base);
	const trees = [progress.latest, previous, baseline].map((commit) => `${commit}^{tree}`);
	const [latestTree, previousTree, baselineTree = ""] = await scratch.git.lines(["rev-parse", ...trees]);
	if (tree === latestTree && baselineTree === previousTree) return progress.latest;
	const newBaseline =
		baselineTree === previousTree ? [] : [await commitTree(scratch.git, baselineTree, [], "Baseline")];
	const latest = await commitTree(scratch.git, tree, [progress.latest, ...newBaseline]);
	await writeProgress(inStore(store, "worktrees", workspace.id), { ...progress, latest });
	return latest;
}
