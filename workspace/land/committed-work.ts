// At the origin: which of the work the current branch has already. A landing and a sync both merge from there.
// Only the origin's own records and commits count. Work that is wrongly taken as committed would be lost silently.
import { editTree, listChanges, listEntries, pathsOf, type TreeChange } from "../git/trees.ts";
import { baselineOf, mergeBaseFor } from "../merge/baseline.ts";
import { mergeTrees } from "../merge/merge-trees.ts";
import type { Incoming } from "../pull/origin.ts";
import type { Landing, OriginRecord } from "../store/origins.ts";

/** How many earlier pulls are compared with the branch. */
const MAX_PULLS_COMPARED = 10;

export type CommittedWork = {
	/** The landings of this work that the branch still has. */
	landings: Landing[];
	/** The snapshot from which the work has not landed. */
	since: string;
	/** Its files, on today's baseline. */
	start: string;
	/** How the work differs from `start`. */
	unlanded: TreeChange[];
	/** For each snapshot that was pulled since, newest first, how it differs from `start`. */
	pulls: { tree: string; changes: TreeChange[] }[];
};

export async function findCommittedWork(
	{ checkout, scratch, changes: { files }, ancestry, syncPoint }: Incoming,
	record: OriginRecord,
	head: string | undefined,
): Promise<CommittedWork> {
	const landings: Landing[] = [];
	for (const landing of record.landings.filter((one) => head && ancestry.includes(one.files))) {
		const common = await checkout.git.text(["merge-base", landing.tip, `${head}`], { allow: [1, 128] });
		if (common === landing.tip) landings.push(landing);
	}
	const landingOf = (snapshot: string) => landings.findLast((landing) => landing.files === snapshot);
	const since = ancestry.find((id) => id === syncPoint || landingOf(id)) ?? record.base;
	let start = await mergeBaseFor(scratch, since, files, record.base);
	const leftOut = landingOf(since)?.leftOut ?? [];
	if (leftOut.length > 0) {
		const baseline = await listEntries(scratch, await baselineOf(scratch.git, files, record.base));
		start = await editTree(
			scratch,
			start,
			leftOut.map((path) => [path, baseline.get(path)]),
		);
	}

	const lastLanded = ancestry.findIndex((id) => id === record.base || landingOf(id));
	const pulled = ancestry.slice(0, lastLanded).filter((id) => record.merged.includes(id));
	const pulls: CommittedWork["pulls"] = [];
	for (const snapshot of pulled.slice(0, MAX_PULLS_COMPARED)) {
		const tree = await mergeBaseFor(scratch, snapshot, files, record.base);
		pulls.push({ tree, changes: await listChanges(scratch.git, start, tree) });
	}
	return { landings, since, start, unlanded: await listChanges(scratch.git, start, files), pulls };
}

/** The raw paths that a merge of the work can change. */
export const touchedPaths = ({ unlanded, pulls }: CommittedWork): string[] => [
	...new Set(pathsOf([...unlanded, ...pulls.flatMap(({ changes }) => changes)])),
];

/**
 * The files that the work and `branchFiles` have in common: `start`, and each pulled file that the user has committed.
 * A pulled file counts as committed if merging it into `branchFiles` changes nothing.
 */
export async function findSharedFiles({ scratch }: Incoming, { start, pulls }: CommittedWork, branchFiles: string) {
	const committed = new Map<string, TreeChange["to"]>();
	for (const pull of pulls) {
		const { tree, conflicts } = await mergeTrees(scratch, { base: start, ours: branchFiles, theirs: pull.tree });
		const lacking = new Set([...conflicts, ...pathsOf(await listChanges(scratch.git, branchFiles, tree))]);
		for (const { path, to } of pull.changes) if (!lacking.has(path) && !committed.has(path)) committed.set(path, to);
	}
	return editTree(scratch, start, [...committed]);
}
