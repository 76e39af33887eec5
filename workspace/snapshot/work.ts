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
import { objectsOfAll, openSubmodules } from "../submodules/find.ts";
import { joinHeads, ownerOf, partOf } from "../submodules/parts.ts";
import { hashFiles, type Listing, type ListOptions, listFiles, type OwnListing } from "./files.ts";
import { findUnchanged } from "./unchanged.ts";

/** A workspace's files as they are now. The instance's work is the difference from `baseline` to `tree`. */
export type Work = {
	/** After a sync, its `head`, its `originHead` and those of its submodules are the commits that it was synced to. */
	workspace: Workspace;
	checkout: Checkout;
	scratch: Scratch;
	progress: WorkProgress;
	listing: Listing;
	/** The snapshot of the files that the work started from: the first, or that of the latest sync. */
	start: string;
	/** A commit of what the origin had committed at that time, its submodules included. */
	committed: string | undefined;
	/** The bytes on disk. `tree` differs in line ends that git converted, and in the files of a sparse checkout. */
	onDisk: string;
	tree: string;
	baseline: string;
	/** The newest of other people's commits that the baseline has gained. */
	fetched?: string;
	notes: Note[];
};

export const cacheObjects = (store: string, key: string): string => inStore(store, "caches", key, "objects");

/** The submodules of the work that are no longer checked out. */
export const goneSubmodules = ({ submodules = [] }: Workspace, { parts }: Listing): string[] =>
	submodules.flatMap(({ path }) => (parts.some((part) => part.path === path) ? [] : path));

/** Narrowing a sparse checkout takes files off the disk, and so does `git submodule deinit`. Neither is a deletion. */
async function withSparseFiles(
	scratch: Scratch,
	tree: string,
	previous: string,
	{ index }: Listing,
	folders: string[],
): Promise<string> {
	const skipped = new Set(index.filter(({ tag }) => tag.toUpperCase() === "S").map(({ path }) => path));
	const changes = skipped.size + folders.length > 0 ? await listChanges(scratch.git, previous, tree) : [];
	const gone = changes.filter(({ path, to }) => !to && (skipped.has(path) || ownerOf(path, folders)));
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
	const changes = await listChanges(scratch.git, trees.baseline, trees.tree);
	const stored = await findStoredForms(checkout.repository, changes);
	for (const inner of conversion.submodules ?? [])
		stored.push(...(await findStoredForms(inner.checkout.repository, changes)));
	const edits = stored.map(({ path, to }) => [path, to] as const);
	const baseline = await editTree(scratch, trees.baseline, edits);
	const tidied = await withoutTidiedEdits(conversion, { ...trees, baseline });
	return {
		baseline: tidied.baseline,
		notes: [...note("stored-form", [...new Set(pathsOf(stored))]), ...note("tidied", tidied.paths)],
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
		const synced = { head: syncedHead, originHead: syncedHead, submodules: progress.submodules ?? given.submodules };
		const workspace = syncedHead ? { ...given, ...synced } : given;
		const checkout = await checkoutAt(store, workspace.root, signal);
		const cache = cacheObjects(store, workspace.cache);
		const submodules = await openSubmodules(store, checkout, workspace.submodules);
		const objects = await openOutbox(store, workspace.id, [
			cache,
			checkout.repository?.objects,
			...objectsOfAll(submodules),
		]);
		const { objectFormat, base, head, originHead = head } = workspace;
		return withScratch(store, { objectFormat, objects, borrow: [cache] }, signal, async (scratch) => {
			const earlier = [...new Set([base, progress.latest])];
			const known = (await together(earlier.map((commit) => pathsIn(scratch.git, commit)))).flat();
			const [listing, unchanged] = await together([
				listFiles(checkout, scratch, { ...options, submodules, known: [...known, ...(options.known ?? [])] }),
				findUnchanged(checkout, scratch, submodules),
			]);
			const [hashed, { baseline: withFetched, fetched }, committed] = await together([
				hashFiles(scratch, checkout.root, listing, unchanged),
				currentBaseline({ checkout, scratch, head }, progress.baseline ?? base, listing.sizes),
				joinHeads(scratch, originHead, workspace.submodules),
			]);
			const gone = goneSubmodules(workspace, listing);
			const whole = await withSparseFiles(scratch, hashed.tree, progress.latest, listing, gone);
			const conversion = { checkout, scratch, head: committed, submodules };
			const tree = await matchLineEnds(conversion, whole, withFetched);
			const { baseline, ...excluded } = await excludeSideEffects(conversion, {
				base: start,
				baseline: withFetched,
				tree,
			});
			const notes = [...listing.notes, ...hashed.notes, ...excluded.notes, ...note("submodule-gone", gone)];
			return use({
				workspace,
				checkout,
				scratch,
				progress,
				listing,
				start,
				committed,
				onDisk: hashed.tree,
				tree,
				baseline,
				fetched,
				notes,
			});
		});
	});
}

/** One repository of a workspace, as if it were a workspace with no submodule. */
export type PartRepository = Pick<Work, "workspace" | "checkout" | "scratch" | "fetched"> & { listing: OwnListing };
export type PartWork = PartRepository & Pick<Work, "baseline" | "tree">;

export function repositoryOf(work: Work, path: string): PartRepository {
	const { scratch, listing, workspace } = work;
	const part = listing.parts.find((one) => one.path === path);
	if (!part) return { ...work, listing: listing.own };
	const { checkout, head, own } = part;
	return { workspace: { ...workspace, head, originHead: head }, checkout, scratch, listing: own };
}

export async function partOfWork(work: Work, path: string): Promise<PartWork> {
	const cut = (tree: string) => partOf(work.scratch, tree, path, pathsOf(work.workspace.submodules ?? []));
	const [baseline, tree] = await together([cut(work.baseline), cut(work.tree)]);
	return { ...repositoryOf(work, path), baseline, tree };
}

/** Joins what `visit` finds in the outermost repository, and in each submodule that is checked out. */
export async function eachPart<T>(
	work: Work,
	visit: (part: PartRepository, path: string) => Promise<T[]>,
): Promise<T[]> {
	const found: T[][] = [];
	for (const path of ["", ...pathsOf(work.listing.parts)]) found.push(await visit(repositoryOf(work, path), path));
	return found.flat();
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
