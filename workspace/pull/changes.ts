import { FleetError } from "../../protocol/errors.ts";
import type { Destination, SubmoduleChanges, WorkChanges } from "../../protocol/pull.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Workspace } from "../../protocol/workspace.ts";
import { borrowing } from "../git/alternates.ts";
import { readFilters } from "../git/attributes.ts";
import { refuseOperationInProgress, resolveCommit } from "../git/checkout.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { present } from "../git/pack.ts";
import { alsoReading, commitTree, treeOf } from "../git/scratch.ts";
import { isPartialClone, readSettings } from "../git/settings.ts";
import { editIndex, listChanges, pathsOf, type TreeEdit } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { note } from "../notes.ts";
import { missingFilters, storedIdOf, withoutFilters } from "../receive/missing-filter.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import { sideRefs } from "../snapshot/refs.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import { copyIndex } from "../snapshot/unchanged.ts";
import { eachPart, type PartWork, partOfWork, recordWork, type Work, withWork } from "../snapshot/work.ts";
import { updateProgress } from "../store/progress.ts";
import { notesOfPart } from "../submodules/describe.ts";
import { objectsOfAll, refuseOperationsIn } from "../submodules/find.ts";
import { bundleCommits, linksTo } from "../submodules/parts.ts";
import { refuseConflictMarkers } from "../sync/conflicts.ts";
import { listCommits } from "./commits.ts";
import { commitLfsObjects } from "./lfs.ts";

/**
 * Where the workspace is: the first step of a pull. `forBranch` must be set if the pull will name a branch.
 * `resolved` refuses work that still has the conflicts of a sync.
 */
export function collectChanges(
	store: string,
	workspace: Workspace,
	options: Limited & { forBranch?: boolean; resolved?: boolean },
): Promise<WorkChanges> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	return withWork(store, workspace, { limitBytes, signal }, async (work) => {
		if (options.resolved) await refuseConflictMarkers(work);
		return changesOf(store, work, options.forBranch);
	});
}

/** A branch of each submodule that has work in it, innermost first, since the repository around it refers to its tip. */
async function commitSubmodules(work: Work) {
	const paths = pathsOf(work.workspace.submodules ?? []);
	const [branches, tips] = [new Map<string, Partial<SubmoduleChanges>>(), new Map<string, string>()];
	let isPartial = false;
	for (const { path, head, checkout } of work.listing.parts.toReversed()) {
		const [part, links] = [await partOfWork(work, path), linksTo(path, tips, paths)];
		const changes = await listChanges(work.scratch.git, part.baseline, part.tree);
		if (changes.length + links.length === 0 && head === (await resolveCommit(checkout.git, "HEAD"))) continue;
		const { partial, ...branch } = await commitEverything(part, links);
		branches.set(path, branch);
		tips.set(path, branch.branchTip);
		isPartial ||= partial;
	}
	return { branches, isPartial, links: linksTo("", tips, paths) };
}

/** `alsoSent` are more commits of the submodules. */
export async function changesOf(
	store: string,
	work: Work,
	forBranch = false,
	alsoSent: string[] = [],
): Promise<WorkChanges> {
	const { workspace, checkout, listing, fetched } = work;
	const { id: outbox, objectFormat, origin, line, originHead } = workspace;
	await refuseOperationInProgress(checkout);
	await refuseOperationsIn(listing.parts);
	refuseUnmerged(listing.index);
	const inner = forBranch ? await commitSubmodules(work) : undefined;
	const { partial, ...branch } = inner
		? await commitEverything(await partOfWork(work, ""), inner.links)
		: { partial: undefined };
	const submodules = workspace.submodules?.map((one) => ({ ...one, ...inner?.branches.get(one.path) }));
	const sent = [...alsoSent, ...(submodules ?? []).flatMap((one) => [one.branchTip, one.lfsObjects])];
	const bundle = await bundleCommits(alsoReading(work.scratch, ...objectsOfAll(listing.parts)), sent);
	const files = await recordWork(store, work);
	const commits = [files, bundle, ...("branchTip" in branch ? [branch.branchTip, branch.lfsObjects] : [])];
	const repositories = [checkout, ...listing.parts.map((one) => one.checkout)].flatMap((one) => one.repository ?? []);
	const parcel = {
		outbox,
		objectFormat,
		commits: commits.filter((commit) => commit !== undefined),
		shallow: [...new Set((await Promise.all(repositories.map(shallowCommits))).flat())],
		partial: partial || inner?.isPartial,
	};
	const refNotes = await eachPart(work, async (part, path) => notesOfPart(path, note("refs", await sideRefs(part))));
	return {
		version: 1,
		parcel,
		origin,
		line,
		originHead,
		files,
		fetched,
		...branch,
		submodules,
		notes: [...work.notes, ...refNotes],
	};
}

/**
 * What `git add -A` and `git commit` would make, without touching the index or HEAD. Unlike a snapshot, this commit
 * joins the user's history, so it converts line ends, runs filters and leaves ignored files out.
 */
async function commitEverything(work: PartWork, links: TreeEdit[]) {
	const { checkout, workspace, listing } = work;
	const { repository } = checkout;
	if (!repository)
		throw new FleetError("bad_branch", "The workspace is not a repository, so it has no branches.", {
			remedy: "Pull without --branch, or save the output of `pi-fleet diff` and apply it.",
		});
	const scratch = alsoReading(work.scratch, repository.objects);
	const settings = await readSettings(checkout);
	const missing = missingFilters(settings);
	const objects = { GIT_OBJECT_DIRECTORY: scratch.objects, ...borrowing([repository.objects]) };
	const user = withoutFilters(checkout.git, missing).with({
		GIT_INDEX_FILE: await copyIndex(repository, scratch),
		...objects,
	});
	await user.text(["add", "--all"]);

	// A file that was just added without its filter goes back to what was staged, unless its stored form is known.
	const added = missing.length > 0 ? await IndexEntry.list(user) : [];
	const filters = await readFilters(checkout, pathsOf(added));
	const staged = new Map(listing.index.map((entry) => [entry.path, entry]));
	const [unfiltered, corrections]: [string[], TreeEdit[]] = [[], []];
	for (const { path, mode, id } of added) {
		if (!missing.includes(filters.get(path) ?? "") || id === staged.get(path)?.id) continue;
		const storedId = await storedIdOf(repository, id);
		corrections.push([path, storedId ? { mode, id: storedId } : staged.get(path)]);
		if (!storedId) unfiltered.push(path);
	}
	await editIndex(user, scratch.objectFormat, [...corrections, ...links]);

	const tree = await user.text(["write-tree", "--missing-ok"]);
	const head = await resolveCommit(user, "HEAD");
	// The parent's date makes a repeated pull produce the same commit.
	const date = head && `@${await user.text(["log", "-1", "--no-show-signature", "--format=%ct", head, "--"])} +0000`;
	const dated = date ? scratch.git.with({ GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }) : scratch.git;
	const branchTip =
		head && unfiltered.length === 0 && tree === (await treeOf(scratch.git, head))
			? head
			: await commitTree(dated, tree, head ? [head] : [], "Uncommitted work from a pi-fleet workspace");

	const known = [workspace.originHead ?? workspace.head, work.fetched].filter((commit) => commit !== undefined);
	const commits = await listCommits(user, branchTip, await present(user, known));
	const changed = pathsOf(await listChanges(scratch.git, work.baseline, work.tree));
	return {
		branchTip,
		unfiltered,
		overlooked: changed.filter((path) => (staged.get(path)?.tag ?? "H") !== "H"),
		lfsObjects: await commitLfsObjects(checkout, scratch, commits),
		partial: isPartialClone(settings),
	};
}

/** Where the workspace is: the last step of a pull. `into` is the checkout that was pulled into, if not the origin. */
export function markPulled(
	store: string,
	workspace: Workspace,
	pulled: string,
	signal: AbortSignal,
	{ into, landed }: { into?: Destination; landed?: boolean } = {},
): Promise<void> {
	return updateProgress(store, workspace, signal, ({ pulledInto = [] }) => {
		if (!into) return { pulled, landed, beforeRepair: undefined };
		const others = pulledInto.filter(({ machine, root }) => machine !== into.machine || root !== into.root);
		return { pulledInto: [into, ...others] };
	});
}
