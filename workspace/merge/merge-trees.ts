import { hasCode } from "../../protocol/errors.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { type Scratch, withNewIndex } from "../git/scratch.ts";
import { editIndex, listEntries, makeScratchFolder } from "../git/trees.ts";

/** Trees, or commits that stand for their trees. */
export type Sides = { base: string; ours: string; theirs: string };

export type MergeOptions = {
	/** Whether an edit follows a file that the other side renamed. The tree is of no use if such a merge conflicts. */
	renames?: boolean;
	/** Settles conflicting lines our way, so that the rest of that file's changes still come. */
	favourOurs?: boolean;
};

/** In `tree`, each of the raw paths in `conflicts` is as ours had it. */
export type Merged = { tree: string; conflicts: string[] };

/**
 * A three-way merge that touches nothing outside the scratch repository.
 * `merge-tree` would need git 2.38. `merge-recursive` writes only the changed files, here into an empty folder.
 */
export async function mergeTrees(scratch: Scratch, sides: Sides, options: MergeOptions = {}): Promise<Merged> {
	const names = [sides.base, sides.ours, sides.theirs].map((name) => `${name}^{tree}`);
	const [base = "", ours = "", theirs = ""] = await scratch.git.lines(["rev-parse", ...names]);
	if (base === theirs || ours === theirs) return { tree: ours, conflicts: [] };
	if (base === ours) return { tree: theirs, conflicts: [] };

	const git = withNewIndex(scratch).inWorkTree(await makeScratchFolder(scratch));
	const flags = [...(options.renames ? [] : ["--no-renames"]), ...(options.favourOurs ? ["--ours"] : [])];
	let conflicts: string[] = [];
	await git.text(["read-tree", ours]);
	try {
		await git.text(["merge-recursive", ...flags, base, "--", ours, theirs]);
	} catch (error) {
		const unmerged = (await IndexEntry.list(git)).filter(({ isUnmerged }) => isUnmerged).map(({ path }) => path);
		if (unmerged.length === 0 || !hasCode(error, "git_failed")) throw error;
		// Where a file meets a directory, git names the file after its side.
		conflicts = [...new Set(unmerged.map((path) => path.replace(`~${ours}`, "").replace(`~${theirs}`, "")))];
		const entries = await listEntries(scratch, ours);
		const resets = [...new Set([...unmerged, ...conflicts])].map((path) => [path, entries.get(path)] as const);
		await editIndex(git, scratch.objectFormat, resets);
	}
	return { tree: await git.text(["write-tree", "--missing-ok"]), conflicts };
}
