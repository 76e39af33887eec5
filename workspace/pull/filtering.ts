// A file with a filter is stored in another form than it has on disk: encrypted, say. The machine that made a branch's
// commits may have lacked the filter, so the origin has the last word. Which filter a file has is for the branch to
// say, since the origin's own files may be on another branch, or lack a pattern that the instance added.
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { readFilters } from "../git/attributes.ts";
import { userGit } from "../git/conversions.ts";
import type { Git } from "../git/git.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import { OUR_EMAIL, withNewIndex } from "../git/scratch.ts";
import { readSettings, requiredFilters, setting } from "../git/settings.ts";
import {
	editIndex,
	editTree,
	emptyId,
	isFile,
	listEntries,
	makeScratchFolder,
	pathsOf,
	type TreeEdit,
	type TreeEntry,
} from "../git/trees.ts";
import { missingFilters } from "../receive/missing-filter.ts";
import { changesIn, readCommit } from "./commits.ts";
import type { Incoming } from "./origin.ts";

/** git-crypt's filter is required even where it is locked, and so has no settings that could say so. */
const ENCRYPTING = /^git-crypt(?:-|$)/;

/** What `git add` would store for a file of these bytes at this path. */
export async function storedForm(incoming: Incoming, path: string, entry: TreeEntry, git = userGit(incoming)) {
	if (!isFile(entry)) return entry;
	const input = incoming.scratch.git.stream(["cat-file", "blob", entry.id]);
	return { ...entry, id: await git.text(["hash-object", "-w", `--path=${fromRaw(path)}`, "--stdin"], { input }) };
}

/** `git` runs it, and is absent if the origin cannot. */
type Filter = { isRequired: boolean; git: Git | undefined };

/** The filter of each of `paths` that has one in the commit `tip`. With `orAtHome`, the origin's files count too. */
export async function findFilters(
	incoming: Incoming,
	tip: string,
	paths: string[],
	orAtHome = false,
): Promise<Map<string, Filter>> {
	const { checkout, scratch } = incoming;
	const folder = await makeScratchFolder(scratch);
	const attributeFiles = [...(await listEntries(scratch, tip))].filter(([path]) =>
		/(?:^|\/)\.gitattributes$/.test(path),
	);
	const writer = withNewIndex(scratch).inWorkTree(folder);
	await editIndex(writer, scratch.objectFormat, attributeFiles);
	await writer.text(["checkout-index", "--all"]);
	const noIndex = { GIT_DIR: checkout.repository?.gitDirectory, GIT_INDEX_FILE: `${folder}-index` };
	const onBranch = userGit(incoming).inWorkTree(folder).with(noIndex);

	const [inCommit, atHome] = [
		await readFilters({ ...checkout, git: onBranch }, paths),
		await readFilters(checkout, paths),
	];
	const settings = await readSettings(checkout);
	const [required, missing] = [requiredFilters(settings), missingFilters(settings)];
	const isSetUp = (name: string) =>
		!missing.includes(name) && ["clean", "process"].some((key) => setting(settings, `filter.${name}.${key}`));
	return new Map(
		[...new Map([...(orAtHome ? atHome : []), ...inCommit])].map(([path, name]) => {
			// A filter's command may name a script by its path in the checkout.
			const git = atHome.get(path) === name ? userGit(incoming) : onBranch;
			return [
				path,
				{ isRequired: required.includes(name) || ENCRYPTING.test(name), git: isSetUp(name) ? git : undefined },
			];
		}),
	);
}

function refuse(paths: string[], cause: string, remedy: string): void {
	if (paths.length === 0) return;
	throw new FleetError("bad_branch", `${cause}: ${nameSome(paths)}.`, { remedy: `No branch was made. ${remedy}` });
}

const refuseWithoutFilter = (paths: string[]) =>
	refuse(
		paths,
		"These files need a git filter that is not set up in this checkout",
		"Set it up, as with `git-crypt unlock`, or pull without --branch.",
	);

/** Makes our own last commit again, with its filtered files as this checkout would add them. */
export async function filterLastCommit(incoming: Incoming, tip: string): Promise<string> {
	const { scratch, changes } = incoming;
	const commit = await readCommit(scratch.git, tip);
	if (commit.email !== OUR_EMAIL) return tip;
	const committed = new Map((await changesIn(scratch.git, [tip])).map(({ path, to }) => [path, to]));
	const unfiltered = new Set(changes.unfiltered);
	const filters = await findFilters(incoming, tip, [...unfiltered.union(committed)]);
	const onDisk = await listEntries(scratch, changes.files);
	const edits: TreeEdit[] = [];
	const impossible: string[] = [];
	for (const path of unfiltered.union(filters)) {
		const [entry, filter] = [onDisk.get(path), filters.get(path)];
		if (!isFile(entry)) continue;
		if (filter?.git) edits.push([path, await storedForm(incoming, path, entry, filter.git)]);
		else if (unfiltered.has(path) || (filter?.isRequired && committed.get(path)?.id === entry.id))
			impossible.push(path);
	}
	refuseWithoutFilter(impossible);
	const tree = await editTree(scratch, commit.tree, edits);
	const [parent] = commit.parents;
	if (parent && tree === (await readCommit(scratch.git, parent)).tree) return parent;
	return tree === commit.tree ? tip : commit.rewrite(tree, commit.parents);
}

/** Content that the filter would change on its way in never went through it, unless the filter can turn it back. */
async function isUnfiltered(incoming: Incoming, path: string, entry: TreeEntry, user: Git): Promise<boolean> {
	if ((await storedForm(incoming, path, entry, user)).id === entry.id) return false;
	const { git, objectFormat } = incoming.scratch;
	const input = user.stream(["cat-file", "--filters", `--path=${fromRaw(path)}`, entry.id], { allow: [128] });
	return [entry.id, emptyId(objectFormat, "blob")].includes(await git.text(["hash-object", "--stdin"], { input }));
}

/** `commits` are those that the branch adds, and `tip` is the last of them. */
export async function refuseUnfiltered(incoming: Incoming, commits: string[], tip: string): Promise<void> {
	const { scratch } = incoming;
	const changes = await changesIn(scratch.git, commits);
	const filters = await findFilters(incoming, tip, [...new Set(pathsOf(changes))], true);
	const onDisk = filters.size > 0 ? await listEntries(scratch, incoming.changes.files) : undefined;
	const [unfiltered, unchecked] = [new Set<string>(), new Set<string>()];
	for (const { path, to } of changes) {
		const filter = filters.get(path);
		if (!isFile(to) || !filter?.isRequired) continue;
		const verdict =
			filter.git &&
			(await isUnfiltered(incoming, path, to, filter.git).catch((error) => {
				if (!hasCode(error, "git_failed")) throw error;
			}));
		if (verdict) unfiltered.add(path);
		// Without the filter, all that shows is whether the file was stored just as it is on disk.
		else if (verdict === undefined && to.id === onDisk?.get(path)?.id) unchecked.add(path);
	}
	refuse(
		[...unfiltered],
		"The instance committed these files without their required filter",
		"Pull without --branch, and commit the work here.",
	);
	refuseWithoutFilter([...unchecked]);
}
