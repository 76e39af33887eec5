import type { Note, Workspace } from "../../protocol/workspace.ts";
import { type Checkout, checkoutAt } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { commitTree, pathsIn, type Scratch, treeOf, withScratch } from "../git/scratch.ts";
import { openOutbox, type Progress, readProgress, writeProgress } from "../store/outbox.ts";
import { inStore, withLock } from "../store/store.ts";
import { hashFiles, type Listing, type ListOptions, listFiles } from "./files.ts";
import { findUnchanged } from "./unchanged.ts";

/** A workspace's files as they are now. */
export type Work = {
	checkout: Checkout;
	scratch: Scratch;
	progress: Progress;
	listing: Listing;
	tree: string;
	notes: Note[];
};

export const cacheObjects = (store: string, key: string): string => inStore(store, "caches", key, "objects");

/**
 * Reads a workspace's files into its outbox, and runs `use` with no other reader at work.
 * The scratch repository does not borrow from the workspace's own, which the instance is free to prune or delete.
 */
export function withWork<T>(
	store: string,
	workspace: Workspace,
	options: Omit<ListOptions, "known"> & { signal: AbortSignal },
	use: (work: Work) => Promise<T>,
): Promise<T> {
	const { signal } = options;
	return withLock(store, workspace.id, signal, async () => {
		const progress = await readProgress(store, workspace);
		const checkout = await checkoutAt(store, workspace.root, signal);
		const cache = cacheObjects(store, workspace.cache);
		const objects = await openOutbox(store, workspace.id, [cache, checkout.repository?.objects]);
		const { objectFormat } = workspace;
		return withScratch(store, { objectFormat, objects, borrow: [cache] }, signal, async (scratch) => {
			const earlier = [...new Set([workspace.base, progress.latest])];
			const known = (await together(earlier.map((commit) => pathsIn(scratch.git, commit)))).flat();
			const [listing, unchanged] = await together([
				listFiles(checkout, scratch, { ...options, known }),
				findUnchanged(checkout, scratch),
			]);
			const { tree, notes } = await hashFiles(scratch, checkout.root, listing, unchanged);
			return use({ checkout, scratch, progress, listing, tree, notes: [...listing.notes, ...notes] });
		});
	});
}

/**
 * Returns a commit of the work, on top of the workspace's previous snapshot. This ancestry is how the origin finds
 * what it has merged already, however the work has been moved and cloned.
 */
export async function recordWork(store: string, { id }: Workspace, { scratch, progress, tree }: Work): Promise<string> {
	if (tree === (await treeOf(scratch.git, progress.latest))) return progress.latest;
	const latest = await commitTree(scratch.git, tree, progress.latest);
	await writeProgress(inStore(store, "worktrees", id), { ...progress, latest });
	return latest;
}

/** The branches, and the stash, that hold commits found neither in HEAD nor on a remote. Names are raw. */
export async function sideRefs({ git, repository }: Checkout, arrivalHead: string | undefined): Promise<string[]> {
	if (!repository) return [];
	const elsewhere = ["--not", "--remotes", "HEAD", ...(arrivalHead ? [arrivalHead] : [])];
	const args = ["log", "-z", "--no-show-signature", "--format=%S", "--ignore-missing", "--branches", "refs/stash"];
	return [...new Set(await git.records([...args, ...elsewhere, "--"]))];
}
