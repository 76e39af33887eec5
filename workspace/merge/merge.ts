import type { Stats } from "node:fs";
import { chmod, readdir } from "node:fs/promises";
import { FleetError } from "../../protocol/errors.ts";
import type { DiffStat } from "../../protocol/workspace.ts";
import type { Checkout } from "../git/checkout.ts";
import { checkGit, type Git, together } from "../git/git.ts";
import { inspector, nameSome, onDisk, paced, parentsOf } from "../git/paths.ts";
import { commitTree, type Scratch } from "../git/scratch.ts";
import { hashFiles, listFiles } from "../snapshot/files.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import { diffStat } from "./diff.ts";

/** The first git whose `merge-tree` can merge without a working tree. */
const MERGING_GIT = "2.38";
const MAX_NAMED_CONFLICTS = 50;

export type Merge = {
	base: string;
	theirs: string;
	/** The only ignored files that the merge may change. */
	known: string[];
};

/** Merges the changes from `base` to `theirs` into the working files, or changes nothing. The index is left alone. */
export async function mergeInto(
	checkout: Checkout,
	scratch: Scratch,
	{ base, theirs, known }: Merge,
): Promise<{ stat: DiffStat; added: string[] }> {
	const listing = await listFiles(checkout, scratch, { known });
	refuseUnmerged(listing.index);
	const { git, tree: ours } = await hashFiles(scratch, checkout.root, listing);
	const merged = await mergeTrees(scratch.git, base, ours, theirs);

	const changed = (filter: string) =>
		scratch.git.records(["diff-tree", "-r", "-z", "--name-only", `--diff-filter=${filter}`, ours, merged]);
	const [added, deleted, modified, stat] = await together([
		changed("A"),
		changed("D"),
		changed("M"),
		diffStat(scratch.git, ours, merged),
	]);
	const blocked = await findBlocked(checkout.root, added, new Set(deleted), new Set(listing.submodules), git.signal);
	if (blocked.length > 0)
		throw new FleetError(
			"pull_conflict",
			`An ignored file, a link or another repository is in the way of ${nameSome(blocked, MAX_NAMED_CONFLICTS)}.`,
		);

	const before = new Map<string, Stats | undefined>();
	const inspect = inspector(checkout.root);
	await paced(modified, git.signal, (path) => before.set(path, inspect(path)));
	// Before it writes anything, git checks that none of these files has changed since it was hashed.
	await git.uninterruptible().text(["read-tree", "-m", "-u", ours, merged]);
	await restorePermissions(checkout.root, before);
	return { stat, added };
}

async function mergeTrees(git: Git, base: string, ours: string, theirs: string): Promise<string> {
	const [left, right] = await together([
		commitTree(git, ours, base, "Ours"),
		commitTree(git, `${theirs}^{tree}`, base, "Theirs"),
		checkGit(git.signal, MERGING_GIT),
	]);
	const args = ["merge-tree", "--write-tree", "-z", "--name-only", left, right];
	// A clean merge prints only its tree. Otherwise the conflicted paths follow, then an empty record and messages.
	const [tree, ...rest] = await git.records(args, { allow: [1] });
	if (tree && rest.length === 0) return tree;
	// Where a file meets a directory, git names the file after its side.
	const paths = rest.slice(0, rest.indexOf("")).map((path) => path.replace(`~${left}`, "").replace(`~${right}`, ""));
	const names = nameSome([...new Set(paths)], MAX_NAMED_CONFLICTS);
	throw new FleetError("pull_conflict", `The work conflicts with edits made here, in ${names}.`);
}

/** The new paths that cannot be made without destroying something that the merge did not see. git would go ahead. */
async function findBlocked(
	root: string,
	added: string[],
	deleted: Set<string>,
	submodules: Set<string>,
	signal: AbortSignal,
): Promise<string[]> {
	const inspect = inspector(root);
	const isObstacle = (parent: string) => {
		const stats = inspect(parent);
		if (!stats?.isDirectory()) return stats !== undefined && !deleted.has(parent);
		return submodules.has(parent) || inspect(`${parent}/.git`) !== undefined;
	};
	const blocked: string[] = [];
	const directories: string[] = [];
	await paced(added, signal, (path) => {
		const stats = inspect(path);
		if (parentsOf(path).some(isObstacle) || submodules.has(path)) blocked.push(path);
		else if (stats) (stats.isDirectory() ? directories : blocked).push(path);
	});
	for (const path of directories) if (!(await isEmptiedBy(deleted, root, path))) blocked.push(path);
	return blocked;
}

async function isEmptiedBy(deleted: Set<string>, root: string, directory: string): Promise<boolean> {
	for (const entry of await readdir(onDisk(root, directory), { withFileTypes: true, encoding: "latin1" })) {
		const path = `${directory}/${entry.name}`;
		if (!(entry.isDirectory() ? await isEmptiedBy(deleted, root, path) : deleted.has(path))) return false;
	}
	return true;
}

/** git replaces a file to change it, which would make a private one readable by all. */
async function restorePermissions(root: string, before: Map<string, Stats | undefined>): Promise<void> {
	const inspect = inspector(root);
	for (const [path, old] of before) {
		const now = inspect(path);
		if (!old?.isFile() || !now?.isFile()) continue;
		const executable = now.mode & 0o100 ? old.mode & 0o111 || (old.mode & 0o444) >> 2 : 0;
		await chmod(onDisk(root, path), (old.mode & 0o666) | executable);
	}
}
