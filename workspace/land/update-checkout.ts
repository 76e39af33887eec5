// When the branch moves, the index and the working files move with it, and keep the user's edits on top.

import { checkedOutForms } from "../git/conversions.ts";
import { together } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { editTree, emptyId, isSameEntry, listChanges, listEntries, pathsOf, type TreeChange } from "../git/trees.ts";
import { matchLineEnds } from "../merge/line-ends.ts";
import { type Entries, mergeChanges } from "../merge/merge-changes.ts";
import { lastMerged, mergeWork, readWorkingFiles } from "../pull/working-files.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import type { OriginRecord } from "../store/origins.ts";
import { inPart } from "../submodules/parts.ts";
import { entriesByPath } from "../transaction/index-file.ts";
import { readFiles } from "../transaction/write-files.ts";
import { type Arrival, mixedWithUserEdits } from "./merge-onto-branch.ts";
import type { SubmoduleLanding } from "./submodules.ts";

async function asOnDisk(arrival: Arrival, tree: string, changes: TreeChange[]): Promise<TreeChange[]> {
	async function convert(source: string, side: "from" | "to") {
		const entries = changes.map((change) => [change.path, change[side]] as const);
		return new Map([...entries, ...(await checkedOutForms(arrival, source, entries))]);
	}
	const [before, after] = await together([convert(arrival.headTree, "from"), convert(tree, "to")]);
	return changes
		.map(({ path }) => ({ path, from: before.get(path), to: after.get(path) }))
		.filter(({ from, to }) => from || to);
}

function mergeOnDisk({ checkout, scratch, head }: Arrival, changes: TreeChange[], files: Entries, favourOurs = false) {
	const restyle = (tree: string, model: string) => matchLineEnds({ checkout, scratch, head }, tree, model);
	return mergeChanges(scratch, changes, files, { restyle, favourOurs });
}

async function updateFiles(arrival: Arrival, changes: TreeChange[], staged: Map<string, IndexEntry>) {
	const { checkout, scratch } = arrival;
	const files = await listEntries(scratch, (await readFiles(scratch, checkout.root, pathsOf(changes))).tree);
	const isLeftOffDisk = (path: string) => !files.has(path) && staged.get(path)?.tag.toUpperCase() === "S";
	const wanted = changes.filter(({ path }) => !isLeftOffDisk(path));
	return mergeOnDisk(arrival, wanted, files);
}

/**
 * For working files that hold an earlier pull. They first get what a pull would bring, and then whatever else of the
 * commits they lack. Where that pull went well, a difference from the commits is the user's edit to the pulled work.
 */
async function updatePulledFiles(arrival: Arrival, record: OriginRecord, changes: TreeChange[]) {
	const { scratch } = arrival;
	const { tree: onto } = await readWorkingFiles(arrival, record);
	const span = { from: lastMerged(arrival, record), to: arrival.changes.files, onto };
	const following = await mergeWork(arrival, record, span, { renames: true });
	const pulled = following.conflicts.length > 0 ? await mergeWork(arrival, record, span, {}) : following;
	const rest = await mergeOnDisk(arrival, changes, await listEntries(scratch, pulled.tree), true);
	const settled = new Set(pathsOf(changes)).difference(new Set(rest.conflicts));
	const tree = await editTree(
		scratch,
		pulled.tree,
		rest.changes.map(({ path, to }) => [path, to]),
	);
	const conflicts = pulled.conflicts.filter((path) => !settled.has(path));
	return { changes: await listChanges(scratch.git, onto, tree), conflicts };
}

type Part = { path: string; arrival: Arrival; tree: string };

async function readPart({ path: part, arrival, tree }: Part) {
	const { checkout, scratch, headTree } = arrival;
	const [committed, index] = await together([listChanges(scratch.git, headTree, tree), IndexEntry.list(checkout.git)]);
	refuseUnmerged(index);
	const onDisk = (await asOnDisk(arrival, tree, committed)).map((one) => ({ ...one, path: inPart(part, one.path) }));
	return { part, committed, index, onDisk };
}

/**
 * Plans the working files for a HEAD that holds `tree`, and each repository's index by its part.
 * Throws if the user's edits are in the way.
 */
export async function planCheckoutUpdate(
	arrival: Arrival,
	record: OriginRecord,
	{ tree, submodules }: { tree: string; submodules: SubmoduleLanding[] },
	needsPull: boolean,
) {
	const { scratch } = arrival;
	const parts = [];
	for (const part of [{ path: "", arrival, tree }, ...submodules]) parts.push(await readPart(part));
	const onDisk = parts.flatMap((one) => one.onDisk);
	const whole = parts.flatMap(({ part, index }) => (part ? index.map((entry) => entry.in(part)) : index));
	const files = await (needsPull
		? updatePulledFiles(arrival, record, onDisk)
		: updateFiles(arrival, onDisk, entriesByPath(whole)));

	const conflicts = new Set(files.conflicts);
	const written = new Map(files.changes.map((change) => [change.path, change]));
	const indexes = new Map<string, TreeChange[]>();
	for (const { part, committed, index } of parts) {
		const staged = entriesByPath(index);
		const inIndex = await mergeChanges(scratch, committed, staged);
		for (const { path, from, to } of committed.filter((change) => inIndex.conflicts.includes(change.path))) {
			const [entry, file] = [staged.get(path), written.get(inPart(part, path))];
			const before = entry && { mode: entry.mode, id: entry.id };
			// `git add -N` stages no content, and a file that was staged whole stays so.
			if (!from && entry?.id === emptyId(scratch.objectFormat, "blob"))
				inIndex.changes.push({ path, from: before, to });
			else if (file && isSameEntry(file.from, entry)) inIndex.changes.push({ ...file, path });
			else conflicts.add(inPart(part, path));
		}
		indexes.set(part, inIndex.changes);
	}
	if (conflicts.size > 0) throw mixedWithUserEdits([...conflicts]);
	const entered = pathsOf(arrival.entered);
	const closed = pathsOf(whole.filter(({ isSubmodule, path }) => isSubmodule && !entered.includes(path)));
	return { changes: files.changes, indexes, submodules: closed, entered };
}
