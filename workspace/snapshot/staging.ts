import { utimes } from "node:fs/promises";
import { join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import type { IndexState, ObjectFormat } from "../../protocol/workspace.ts";
import type { Git } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { nameSome, nulTerminated } from "../git/paths.ts";
import { commitTree, pathsIn, type Scratch, withNewIndex } from "../git/scratch.ts";
import { emptyId, makeScratchFolder } from "../git/trees.ts";

export function refuseUnmerged(index: IndexEntry[]): void {
	const unmerged = new Set(index.filter(({ isUnmerged }) => isUnmerged).map(({ path }) => path));
	if (unmerged.size > 0)
		throw new FleetError("operation_in_progress", `Conflicts are unresolved in ${nameSome([...unmerged])}.`);
}

/** An intent-to-add entry looks like a staged empty file, except that a diff can be told to overlook it. */
async function findIntended(user: Git, index: IndexEntry[], format: ObjectFormat): Promise<Set<IndexEntry>> {
	const emptyBlob = emptyId(format, "blob");
	const empty = index.filter(({ id }) => id === emptyBlob);
	if (empty.length === 0) return new Set();
	const args = ["diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", emptyId(format, "tree")];
	const staged = new Set(await user.records(args));
	return new Set(empty.filter(({ path }) => !staged.has(path)));
}

async function commitEntries(scratch: Scratch, entries: IndexEntry[]): Promise<string> {
	const git = withNewIndex(scratch);
	await IndexEntry.add(git, entries);
	return commitTree(git, await git.text(["write-tree", "--missing-ok"]));
}

/** The entries get some content, because they will be checked out and a symlink cannot be empty. */
async function commitIntended(scratch: Scratch, intended: Set<IndexEntry>): Promise<string> {
	const id = await scratch.git.text(["hash-object", "-w", "--stdin"], { input: "stand-in" });
	const entries = [...intended].map((entry) => entry.withId(id));
	return commitEntries(scratch, entries);
}

export async function saveIndex(
	user: Git,
	scratch: Scratch,
	index: IndexEntry[],
	format: ObjectFormat,
): Promise<IndexState> {
	const intended = await findIntended(user, index, format);
	const staged = index.filter((entry) => !intended.has(entry));
	for (const entry of intended) if (entry.isSubmodule) intended.delete(entry);
	const tagged = (pattern: RegExp) => index.filter(({ tag }) => pattern.test(tag)).map(({ path }) => path);
	return {
		staged: await commitEntries(scratch, staged),
		...(intended.size > 0 && { intended: await commitIntended(scratch, intended) }),
		skipWorktree: tagged(/s/i),
		assumeUnchanged: tagged(/[a-z]/),
	};
}

/** Turns the index of the files that `git` has just checked out into the source's, keeping what it knows of them. */
export async function restoreIndex(git: Git, scratch: Scratch, state: IndexState): Promise<void> {
	// git reads every file again that is as new as the index, in case it has changed. Here none can have.
	const later = new Date(Date.now() + 2000);
	await utimes(join(scratch.directory, "index"), later, later);
	await git.text(["read-tree", "--reset", "-i", state.staged], { failure: "bad_transfer" });
	if (state.intended) {
		// `git add -N` needs files to look at, and the real ones may have been deleted since.
		const standIns = await makeScratchFolder(scratch);
		await withNewIndex(scratch).inWorkTree(standIns).text(["read-tree", "--reset", "-u", state.intended]);
		const input = nulTerminated(await pathsIn(scratch.git, state.intended));
		await git
			.inWorkTree(standIns)
			.with({ GIT_LITERAL_PATHSPECS: "1" })
			.text(["add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"], { input });
	}
	const flags = { "--skip-worktree": state.skipWorktree, "--assume-unchanged": state.assumeUnchanged };
	for (const [flag, paths] of Object.entries(flags)) {
		if (paths.length > 0) await git.text(["update-index", flag, "-z", "--stdin"], { input: nulTerminated(paths) });
	}
}
