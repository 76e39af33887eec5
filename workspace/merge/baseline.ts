// An instance's work is the difference between its files and its baseline. The baseline starts as the files that left
// the origin, and follows every change that is not the instance's own, such as commits that it pulls from a remote.
// A snapshot whose baseline has changed carries the new one as its second parent.
import { join } from "node:path";
import { hasCode } from "../../protocol/errors.ts";
import { readFilters } from "../git/attributes.ts";
import { exists, resolveCommit } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { copyObjects } from "../git/pack.ts";
import { alsoReading, commitTree, type Scratch } from "../git/scratch.ts";
import { editTree, listChanges, listEntries, pathsOf, SUBMODULE, sidesOf } from "../git/trees.ts";
import { type Conversion, matchLineEnds } from "./line-ends.ts";
import { mergeTrees } from "./merge-trees.ts";

/** `base` is the first snapshot of the work. */
export async function baselineOf(git: Git, snapshot: string, base: string): Promise<string> {
	if (snapshot === base) return base;
	const parents = await git.text(["rev-list", "--first-parent", "--merges", "--parents", "-1", snapshot, "--"]);
	return parents.split(" ")[2] ?? base;
}

/** What to merge from, so that only the instance's own changes between two snapshots are merged. */
export async function mergeBaseFor(scratch: Scratch, from: string, to: string, base: string): Promise<string> {
	const [earlier, later] = [await baselineOf(scratch.git, from, base), await baselineOf(scratch.git, to, base)];
	if (earlier === later) return from;
	const { tree, conflicts } = await mergeTrees(scratch, { base: earlier, ours: from, theirs: later });
	// A file that is now just as the baseline has it holds nothing of the instance's, whatever it held before.
	const [own, entries] = [
		new Set(pathsOf(await listChanges(scratch.git, later, to))),
		await listEntries(scratch, later),
	];
	const settled = conflicts.filter((path) => !own.has(path)).map((path) => [path, entries.get(path)] as const);
	return editTree(scratch, tree, settled);
}

const mergeBase = (git: Git, ...commits: string[]) => git.text(["merge-base", ...commits], { allow: [1] });

/** The newest commit of HEAD's that came from its upstream or a default branch, unless this workspace pushed it there. */
async function findFetched(git: Git, arrivalHead: string): Promise<string | undefined> {
	const upstream = await git.lines(["rev-parse", "--symbolic-full-name", "@{upstream}"], { allow: [128] });
	const branches = ["HEAD", "main", "master"].map((name) => `refs/remotes/*/${name}`);
	const patterns = [...upstream.filter((ref) => ref.startsWith("refs/remotes/")), ...branches];
	const tips = await git.lines(["for-each-ref", "--format=%(objectname)", ...patterns]);
	const head = await resolveCommit(git, "HEAD");
	const fetched = head && tips.length > 0 && (await mergeBase(git, head, ...tips));
	if (!fetched) return undefined;
	const pushes = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H", "--grep-reflog=^update by push"];
	const pushed = new Set(await git.lines([...pushes, "--remotes"]));
	const gained = await git.lines(["rev-list", fetched, `^${arrivalHead}`, "--"]);
	return gained.length > 0 && !gained.some((commit) => pushed.has(commit)) ? fetched : undefined;
}

/**
 * In a workspace: the baseline that it arrived with, plus what it has pulled from a remote since.
 * Whatever cannot be told apart stays out of the baseline, and so counts as the instance's work.
 */
export async function currentBaseline(conversion: Conversion, arrived: string, onDisk: ReadonlyMap<string, unknown>) {
	const { checkout, scratch, head } = conversion;
	const { repository } = checkout;
	if (!repository || !head || !(await exists(join(repository.gitDirectory, "FETCH_HEAD"))))
		return { baseline: arrived };
	try {
		const fetched = await findFetched(checkout.git, head);
		const fork = fetched && (await mergeBase(checkout.git, head, fetched));
		if (!fetched || !fork) return { baseline: arrived };
		const reader = alsoReading(scratch, repository.objects);
		const changes = await listChanges(reader.git, fork, fetched);
		// A commit holds a filtered file in another form than the disk does, and a sparse checkout leaves files out.
		const filters = await readFilters(checkout, pathsOf(changes));
		const comparable = changes.filter(
			({ path, from, to }) => !filters.has(path) && to?.mode !== SUBMODULE && (from || onDisk.has(path)),
		);
		const { before, after } = await sidesOf(reader, comparable);
		const restyled = (tree: string) => matchLineEnds({ ...conversion, scratch: reader }, tree, arrived);
		const { tree } = await mergeTrees(reader, {
			base: await restyled(before),
			ours: arrived,
			theirs: await restyled(after),
		});
		// The instance is free to prune its repository, so the baseline gets objects of its own.
		await copyObjects(reader.git, scratch.git, [tree], [`${arrived}^{tree}`]);
		return { baseline: await commitTree(scratch.git, tree, [], "Baseline"), fetched };
	} catch (error) {
		if (hasCode(error, "git_failed")) return { baseline: arrived };
		throw error;
	}
}
