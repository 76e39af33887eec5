import { FleetError } from "../../protocol/errors.ts";
import type { PullChoices } from "../../protocol/pull.ts";
import { refuseOperationInProgress } from "../git/checkout.ts";
import { inspector, nameSome } from "../git/paths.ts";
import { emptyId, listChanges, pathsOf, type TreeChange } from "../git/trees.ts";
import { baselineOf } from "../merge/baseline.ts";
import { diffStat } from "../merge/diff.ts";
import { note } from "../notes.ts";
import type { Listing } from "../snapshot/files.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import { type OriginRecord, withMerged } from "../store/origins.ts";
import { refuseOperationsIn } from "../submodules/find.ts";
import type { Modes } from "../transaction/record.ts";
import { MAX_NAMED_CONFLICTS, type Plan } from "../transaction/transaction.ts";
import type { Incoming } from "./origin.ts";
import { survivingShares } from "./surviving-lines.ts";
import { findLacking, lastMerged, mergeWork, readWorkingFiles } from "./working-files.ts";

/** Merges the work that is new since the last pull. With `restoring`, it first puts back what is missing of the rest. */
async function mergeNewWork(incoming: Incoming, record: OriginRecord, ours: string, restoring: boolean) {
	const from = lastMerged(incoming, record);
	const onto = restoring ? (await findLacking(incoming, record, from, ours)).restored : ours;
	return mergeWork(incoming, record, { from, to: incoming.changes.files, onto }, { renames: true });
}

async function conflictError(incoming: Incoming, record: OriginRecord, ours: string, conflicts: string[]) {
	const names = nameSome(conflicts, MAX_NAMED_CONFLICTS);
	const isRestorable = (await mergeNewWork(incoming, record, ours, true)).conflicts.length === 0;
	if (isRestorable)
		return new FleetError("pull_conflict", `The work builds on an earlier pull that is no longer here, in ${names}.`, {
			remedy: "Nothing was changed. Pull with --again to bring all of it.",
		});
	const hasFetched =
		!incoming.syncPoint &&
		(await baselineOf(incoming.scratch.git, incoming.changes.files, record.base)) !== record.base;
	const hint = hasFetched ? " The instance has pulled commits from a remote, which this checkout may need first." : "";
	return new FleetError("pull_conflict", `The work conflicts with edits made here, in ${names}.${hint}`);
}

/** The old path of each renamed file, by its new one. */
async function findRenames({ scratch }: Incoming, changes: TreeChange[], from: string, to: string) {
	const renames = new Map<string, string>();
	if (changes.every((change) => change.to) || changes.every((change) => change.from)) return renames;
	const records = await scratch.git.records([
		"diff-tree",
		"-r",
		"-z",
		"--name-status",
		"-M",
		"--diff-filter=R",
		from,
		to,
	]);
	for (let at = 0; at < records.length; at += 3) renames.set(records[at + 2] ?? "", records[at + 1] ?? "");
	return renames;
}

/** A private file stays private under its new name. */
function modesOfRenamed(root: string, renames: Map<string, string>): Modes {
	const inspect = inspector(root);
	const found = [...renames].map(([path, oldPath]) => [path, inspect(oldPath)] as const);
	return new Map(found.flatMap(([path, stats]) => (stats?.isFile() ? [[path, stats.mode]] : [])));
}

/** The user's files that the changes delete, and that are not staged as they stand. */
function findLostFiles(changes: TreeChange[], { index }: Listing, record: OriginRecord, renames: Map<string, string>) {
	const staged = new Map(index.map(({ path, id }) => [path, id]));
	const safe = new Set([...record.created, ...renames.values()]);
	return pathsOf(changes.filter(({ path, from, to }) => !to && !safe.has(path) && staged.get(path) !== from?.id));
}

/** Plans a pull into the working files. The index and HEAD are left alone. */
export async function planIntoFiles(incoming: Incoming, { again = false, into }: PullChoices): Promise<Plan> {
	const { checkout, scratch, ancestry, originId } = incoming;
	const { files, line } = incoming.changes;
	await refuseOperationInProgress(checkout);
	await refuseOperationsIn(incoming.entered);
	const record = await incoming.readRecord();
	const { tree: ours, listing } = await readWorkingFiles(incoming, record);
	refuseUnmerged(listing.index);

	// What a clone shares with others may have been pulled from one of them, and thrown away.
	const isFirstOfLine = line !== undefined && !record.lines.includes(line);
	const isEmptyFolder = into !== undefined && ours === emptyId(scratch.objectFormat, "tree");
	const { tree, conflicts } = isEmptyFolder
		? { tree: files, conflicts: [] }
		: await mergeNewWork(incoming, record, ours, again || isFirstOfLine);
	if (conflicts.length > 0) throw await conflictError(incoming, record, ours, conflicts);

	const changes = await listChanges(scratch.git, ours, tree);
	const wasPulledBefore = lastMerged(incoming, record) !== record.base;
	const { missing = [], edited = [] } = wasPulledBefore ? await findLacking(incoming, record, files, tree) : {};
	const shares = await survivingShares(incoming, tree, edited);
	const renames = await findRenames(incoming, changes, ours, tree);
	const notes = [
		...incoming.changes.notes,
		...note("missing", missing),
		...note(
			"edited",
			edited.filter((path) => shares.get(path) !== 1),
		),
		...note("deleted", checkout.repository ? findLostFiles(changes, listing, record, renames) : []),
	];
	const after = withMerged(record, ancestry, pathsOf(changes.filter(({ from }) => !from)), line);
	return {
		changes,
		submodules: listing.submodules,
		entered: pathsOf(incoming.entered),
		modes: modesOfRenamed(checkout.root, renames),
		origin: { id: originId, before: record, after },
		result: { root: checkout.root, pulled: files, stat: await diffStat(scratch.git, ours, tree), notes },
	};
}
