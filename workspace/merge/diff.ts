import type { DiffStat, Note, Workspace } from "../../protocol/workspace.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES } from "../../protocol/workspace.ts";
import type { Chunks, Git } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import { streamFromScratch } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { cacheObjects, withWork } from "../snapshot/work.ts";

const MAX_LISTED_FILES = 1000;

export type Diff = {
	stat: DiffStat;
	/** What the patch cannot hold, such as a nested repository. */
	notes: Note[];
	/** For `git apply`, at the root. Nothing runs until this is read. */
	patch: Chunks;
};

export async function diffStat(git: Git, from: string, to: string): Promise<DiffStat> {
	const stat: DiffStat = { files: [], fileCount: 0, insertions: 0, deletions: 0 };
	await git.eachRecord(["diff-tree", "-r", "-z", "--numstat", from, to], {}, (record) => {
		const [added, removed, ...path] = record.split("\t");
		const counts = { insertions: Number(added) || 0, deletions: Number(removed) || 0 };
		if (stat.fileCount++ < MAX_LISTED_FILES)
			stat.files.push({ path: fromRaw(path.join("\t")), ...counts, binary: added === "-" });
		stat.insertions += counts.insertions;
		stat.deletions += counts.deletions;
	});
	return stat;
}

/** How a workspace's files differ from those that left the origin, whether or not the changes were committed. */
export function diff(store: string, workspace: Workspace, options: Limited): Promise<Diff> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { base, objectFormat } = workspace;
	return withWork(store, workspace, { limitBytes, signal }, async ({ scratch, tree, notes }) => {
		const source = { objectFormat, borrow: [scratch.objects, cacheObjects(store, workspace.cache)] };
		const args = ["diff-tree", "-r", "--patch", "--binary", "--find-renames", base, tree];
		const stat = await diffStat(scratch.git, base, tree);
		return { stat, notes, patch: streamFromScratch(store, source, signal, { args }) };
	});
}
