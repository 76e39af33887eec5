import { existsSync } from "node:fs";
import { hasCode } from "../../protocol/errors.ts";
import type { Git } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { nulTerminated, onDisk } from "../git/paths.ts";
import { type Scratch, withNewIndex } from "../git/scratch.ts";
import { editIndex, isFile, listEntries, makeScratchFolder, type TreeEntry } from "../git/trees.ts";

/** Trees, or commits that stand for their trees. */
export type Sides = { base: string; ours: string; theirs: string };

export type MergeOptions = {
	/** Whether an edit follows a file that the other side renamed. The tree is of no use if such a merge conflicts. */
	renames?: boolean;
	/** Settles conflicting lines our way, so that the rest of that file's changes still come. */
	favourOurs?: boolean;
	/** Puts both sides of conflicting lines in the tree, between markers. Ours must be the workspace. */
	markers?: boolean;
};

const LABELS = { ours: "this-workspace", theirs: "original-checkout" };
/** Starts the first line of each conflict that `markers` leaves. */
export const CONFLICT_MARKER = `<<<<<<< ${LABELS.ours}`;

/** In `tree`, each of the raw paths in `conflicts` is as ours had it, unless it has markers. */
export type Merged = { tree: string; conflicts: string[] };

/** git has written its markers into the files that both sides have. */
async function addMarkedFiles(git: Git, conflicts: string[], ...sides: Map<string, TreeEntry>[]): Promise<void> {
	const marked = conflicts.filter((path) => sides.every((side) => isFile(side.get(path))));
	const written = marked.filter((path) => existsSync(onDisk(git.cwd, path)));
	await git.text(["update-index", "-z", "--stdin"], { input: nulTerminated(written) });
}

/**
 * A three-way merge that touches nothing outside the scratch repository.
 * `merge-tree` would need git 2.38. `merge-recursive` writes only the changed files, here into an empty folder.
 */
export async function mergeTrees(scratch: Scratch, sides: Sides, options: MergeOptions = {}): Promise<Merged> {
	const names = [sides.base, sides.ours, sides.theirs].map((name) => `${name}^{tree}`);
	const [base = "", ours = "", theirs = ""] = await scratch.git.lines(["rev-parse", ...names]);
	if (base === theirs || ours === theirs) return { tree: ours, conflicts: [] };
	if (base === ours) return { tree: theirs, conflicts: [] };

	const labels = options.markers ? LABELS : { ours, theirs };
	const git = withNewIndex(scratch)
		.inWorkTree(await makeScratchFolder(scratch))
		.with({ [`GITHEAD_${ours}`]: labels.ours, [`GITHEAD_${theirs}`]: labels.theirs });
	const flags = [...(options.renames ? [] : ["--no-renames"]), ...(options.favourOurs ? ["--ours"] : [])];
	let conflicts: string[] = [];
	await git.text(["read-tree", ours]);
	try {
		await git.text(["merge-recursive", ...flags, base, "--", ours, theirs]);
	} catch (error) {
		const unmerged = (await IndexEntry.list(git)).filter(({ isUnmerged }) => isUnmerged).map(({ path }) => path);
		if (unmerged.length === 0 || !hasCode(error, "git_failed")) throw error;
		// Where a file meets a directory, git names the file after its side.
		conflicts = [
			...new Set(unmerged.map((path) => path.replace(`~${labels.ours}`, "").replace(`~${labels.theirs}`, ""))),
		];
		const entries = await listEntries(scratch, ours);
		const resets = [...new Set([...unmerged, ...conflicts])].map((path) => [path, entries.get(path)] as const);
		await editIndex(git, scratch.objectFormat, resets);
		if (options.markers) await addMarkedFiles(git, conflicts, entries, await listEntries(scratch, theirs));
	}
	return { tree: await git.text(["write-tree", "--missing-ok"]), conflicts };
}

/** Follows renames if that merges cleanly. Otherwise it follows none, so that the tree is of use despite its conflicts. */
export async function mergeFollowingRenames(scratch: Scratch, sides: Sides, options: MergeOptions = {}) {
	const merged = await mergeTrees(scratch, sides, { favourOurs: options.favourOurs, renames: true });
	return merged.conflicts.length === 0 ? merged : mergeTrees(scratch, sides, options);
}
