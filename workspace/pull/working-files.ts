// Compares incoming work with the working files that it is for. Nothing here writes to them.
import { together } from "../git/git.ts";
import { pathsIn } from "../git/scratch.ts";
import { listChanges, pathsOf } from "../git/trees.ts";
import { mergeBaseFor } from "../merge/baseline.ts";
import { matchLineEnds } from "../merge/line-ends.ts";
import { type Merged, type MergeOptions, mergeTrees } from "../merge/merge-trees.ts";
import { hashFiles, type Listing, listFiles } from "../snapshot/files.ts";
import { findUnchanged } from "../snapshot/unchanged.ts";
import type { OriginRecord } from "../store/origins.ts";
import type { Incoming } from "./origin.ts";

/** Of the ignored files, only those that travelled or that a pull created are read, so no other can be changed. */
export async function readWorkingFiles(
	{ checkout, scratch }: Incoming,
	record: OriginRecord,
): Promise<{ tree: string; listing: Listing }> {
	const known = (record.isForeign ? [] : await pathsIn(scratch.git, record.base)).concat(record.created);
	const [listing, unchanged] = await together([
		listFiles(checkout, scratch, { known }),
		findUnchanged(checkout, scratch),
	]);
	return { tree: (await hashFiles(scratch, checkout.root, listing, unchanged)).tree, listing };
}

/** The latest snapshot of this work that a pull has merged. It is the first snapshot if there has been none. */
export function lastMerged({ ancestry }: Incoming, record: OriginRecord): string {
	const merged = new Set(record.merged);
	return ancestry.find((id) => merged.has(id)) ?? record.base;
}

/** Merges what the instance changed between two snapshots into the tree `onto`. */
export async function mergeWork(
	{ checkout, scratch }: Incoming,
	{ base, head }: OriginRecord,
	{ from, to, onto }: { from: string; to: string; onto: string },
	options: MergeOptions,
): Promise<Merged> {
	if (from === to) return { tree: onto, conflicts: [] };
	const restyled = (tree: string) => matchLineEnds({ checkout, scratch, head }, tree, onto);
	const start = await mergeBaseFor(scratch, from, to, base);
	return mergeTrees(scratch, { base: await restyled(start), ours: onto, theirs: await restyled(to) }, options);
}

/**
 * Finds what the tree `onto` lacks of all the work up to `snapshot`, by merging that work once more.
 * `missing` are the paths that `restored` changes. In those of `edited`, other text stands where the work's would.
 */
export async function findLacking(incoming: Incoming, record: OriginRecord, snapshot: string, onto: string) {
	const span = { from: record.base, to: snapshot, onto };
	const { tree, conflicts } = await mergeWork(incoming, record, span, {});
	const restored = conflicts.length > 0 ? (await mergeWork(incoming, record, span, { favourOurs: true })).tree : tree;
	return { restored, missing: pathsOf(await listChanges(incoming.scratch.git, onto, restored)), edited: conflicts };
}
