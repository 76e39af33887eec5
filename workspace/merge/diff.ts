import type { DiffStat } from "../../protocol/pull.ts";
import type { Note, Workspace } from "../../protocol/workspace.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES } from "../../protocol/workspace.ts";
import { readFilters } from "../git/attributes.ts";
import type { Chunks, Git } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import { streamFromScratch } from "../git/scratch.ts";
import { listChanges, pathsOf } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { type Work, withWork } from "../snapshot/work.ts";

const MAX_LISTED_FILES = 1000;

export type Diff = {
	stat: DiffStat;
	/** What the patch cannot hold, such as a nested repository. */
	notes: Note[];
	/** The filters of the changed files. The patch is of the bytes on disk, so `git apply` must bypass them. */
	filters: string[];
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

/** Replaces the line for each submodule's link with the lines for its files. `inner` lists raw paths. */
export function withSubmodules(outermost: DiffStat, inner: { path: string; stat: DiffStat }[]): DiffStat {
	const folders = inner.map(({ path }) => fromRaw(path));
	const all = [outermost, ...inner.map(({ stat }) => stat)];
	const listed = all.flatMap(({ files }, at) =>
		files.map((file) => (at > 0 ? { ...file, path: `${folders[at - 1]}/${file.path}` } : file)),
	);
	const { links = [], files = [] } = Object.groupBy(listed, ({ path }) => (folders.includes(path) ? "links" : "files"));
	const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
	const total = (kind: "insertions" | "deletions") =>
		sum(all.map((one) => one[kind])) - sum(links.map((one) => one[kind]));
	return {
		files: files.slice(0, MAX_LISTED_FILES),
		fileCount: sum(all.map(({ fileCount }) => fileCount)) - links.length,
		insertions: total("insertions"),
		deletions: total("deletions"),
	};
}

export const patchCommand = ({ baseline, tree }: Pick<Work, "baseline" | "tree">): string[] => [
	...["diff-tree", "-r", "--patch", "--binary", "--find-renames"],
	...[baseline, tree],
];

/** What the instance has changed in a workspace's files, whether or not it committed the changes. */
export function diff(store: string, workspace: Workspace, options: Limited): Promise<Diff> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	return withWork(store, workspace, { limitBytes, signal }, async (work) => {
		const { scratch, baseline, tree, notes } = work;
		const source = { objectFormat: scratch.objectFormat, borrow: [scratch.objects, ...scratch.borrowed] };
		const stat = await diffStat(scratch.git, baseline, tree);
		const filters = await readFilters(work.checkout, pathsOf(await listChanges(scratch.git, baseline, tree)));
		const patch = streamFromScratch(store, source, signal, { args: patchCommand(work) });
		return { stat, notes, filters: [...new Set(filters.values())], patch };
	});
}
