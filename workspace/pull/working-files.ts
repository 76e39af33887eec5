// Compares incoming work with the working files that it is for. Nothing here writes to them.
import { together } from "../git/git.ts";
import { parentsOf } from "../git/paths.ts";
import { pathsIn } from "../git/scratch.ts";
import { editTree, listChanges, listEntries, pathsOf, type TreeEdit } from "../git/trees.ts";
import { mergeBaseFor } from "../merge/baseline.ts";
import { matchLineEnds } from "../merge/line-ends.ts";
import { type Merged, type MergeOptions, mergeTrees } from "../merge/merge-trees.ts";
import { hashFiles, type Listing, listFiles } from "../snapshot/files.ts";
import { findUnchanged } from "../snapshot/unchanged.ts";
import type { OriginRecord } from "../store/origins.ts";
import type { Incoming } from "./origin.ts";

/** Of the ignored files, only those that travelled or that a pull created are read, so no other can be changed. */
export async function readWorkingFiles(
	{ checkout, scratch, entered }: Incoming,
	record: OriginRecord,
): Promise<{ tree: string; listing: Listing }> {
	const known = (record.isForeign ? [] : await pathsIn(scratch.git, record.base)).concat(record.created);
	const [listing, unchanged] = await together([
		listFiles(checkout, scratch, { known, submodules: entered }),
		findUnchanged(checkout, scratch, entered),
	]);
	return { tree: (await hashFiles(scratch, checkout.root, listing, unchanged)).tree, listing };
}

/** The latest snapshot of this work that a pull has merged. It is the first snapshot if there has been none. */
export function lastMerged({ ancestry, syncPoint }: Incoming, record: OriginRecord): string {
	const merged = new Set(record.merged);
	const last = ancestry.find((id) => merged.has(id)) ?? record.base;
	// A sync moves the work that has landed into the baseline, with whatever the user has committed over it.
	const hasLanded = record.landings.some(({ files }) => files === last);
	return (hasLanded && ancestry.find((id) => id === syncPoint || id === last)) || last;
}

type Span = { from: string; to: string; onto: string };

/** Merges what the instance changed between two snapshots into the tree `onto`. */
export async function mergeWork(
	{ checkout, scratch }: Incoming,
	{ base, head }: OriginRecord,
	{ from, to, onto }: Span,
	options: MergeOptions,
): Promise<Merged> {
	if (from === to) return { tree: onto, conflicts: [] };
	const restyled = (tree: string) => matchLineEnds({ checkout, scratch, head }, tree, onto);
	const start = await mergeBaseFor(scratch, from, to, base);
	return mergeTrees(scratch, { base: await restyled(start), ours: onto, theirs: await restyled(to) }, options);
}

/** The files that the work changed and `onto` has lost, other than by a rename. One whose place is taken stays lost. */
async function findDeleted(
	incoming: Incoming,
	record: OriginRecord,
	span: Span,
	conflicts: string[],
): Promise<TreeEdit[]> {
	const [ours, theirs] = [await listEntries(incoming.scratch, span.onto), await listEntries(incoming.scratch, span.to)];
	const folders = new Set(ours.keys().flatMap(parentsOf));
	const isFree = (path: string) => !folders.has(path) && ![...parentsOf(path), path].some((taken) => ours.has(taken));
	const absent = conflicts.filter((path) => theirs.has(path) && isFree(path));
	if (absent.length === 0) return [];
	const notRenamed = new Set((await mergeWork(incoming, record, span, { renames: true })).conflicts);
	return absent.filter((path) => notRenamed.has(path)).map((path) => [path, theirs.get(path)]);
}

/**
 * Finds what the tree `onto` lacks of all the work up to `snapshot`, by merging that work once more.
 * `missing` are the paths that `restored` changes. In those of `edited`, other text stands where the work's would.
 */
export async function findLacking(incoming: Incoming, record: OriginRecord, snapshot: string, onto: string) {
	const { scratch } = incoming;
	const span = { from: record.base, to: snapshot, onto };
	const { tree, conflicts } = await mergeWork(incoming, record, span, {});
	const deleted = conflicts.length > 0 ? await findDeleted(incoming, record, span, conflicts) : [];
	const merged = conflicts.length > 0 ? (await mergeWork(incoming, record, span, { favourOurs: true })).tree : tree;
	const restored = await editTree(scratch, merged, deleted);
	const edited = [...new Set(conflicts).difference(new Map(deleted))];
	return { restored, missing: pathsOf(await listChanges(scratch.git, onto, restored)), edited };
}
