// A snapshot holds the files of its submodules as ordinary files, so one diff, one merge and one transaction cover them
// all. Commits are made for each repository, so those steps cut the snapshot into parts: one for the outermost
// repository, whose path is "", and one for each submodule. Paths are raw, and start at the outermost root.
import type { CarriedSubmodule } from "../../protocol/workspace.ts";
import type { Git } from "../git/git.ts";
import { present } from "../git/pack.ts";
import { fromRaw, parentsOf } from "../git/paths.ts";
import { commitTree, pathsIn, type Scratch } from "../git/scratch.ts";
import { editTree, emptyId, listEntries, SUBMODULE, type TreeEdit, type TreeEntry } from "../git/trees.ts";

export const inPart = (part: string, path: string): string => (part ? `${part}/${path}` : path);
export const fromPart = (part: string, path: string): string => (part ? path.slice(part.length + 1) : path);

/** The innermost of `submodules` that holds `path`, or "". */
export const ownerOf = (path: string, submodules: string[]): string =>
	(submodules.length > 0 && parentsOf(path).findLast((folder) => submodules.includes(folder))) || "";

/** Those of `paths` that belong to one part, as it names them. */
export const pathsOfPart = (part: string, paths: string[], submodules: string[]): string[] =>
	paths.flatMap((path) => (ownerOf(path, submodules) === part ? fromPart(part, path) : []));

/** The same for every part at once. */
export function pathsByPart(paths: string[], submodules: string[]): (part: string) => string[] {
	const groups = Map.groupBy(paths, (path) => ownerOf(path, submodules));
	return (part) => groups.get(part)?.map((path) => fromPart(part, path)) ?? [];
}

/** The files of `tree` that belong to one part, as a tree of their own. */
export async function partOf(scratch: Scratch, tree: string, part: string, submodules: string[]): Promise<string> {
	const { git, objectFormat } = scratch;
	const lookup = ["rev-parse", "--quiet", "--verify", `${tree}:${fromRaw(part)}/`];
	const folder = part ? (await git.text(lookup, { allow: [1] })) || emptyId(objectFormat, "tree") : tree;
	const inner = pathsOfPart(part, submodules, submodules);
	if (inner.length === 0) return folder;
	const others = (await pathsIn(git, folder)).filter((path) => ownerOf(path, inner));
	return editTree(
		scratch,
		folder,
		others.map((path) => [path, undefined]),
	);
}

/** The reverse of `partOf`. A part replaces the link that stands for it. `parts` lists the outer ones first. */
export async function joinParts(scratch: Scratch, outermost: string, parts: { path: string; tree: string }[]) {
	const edits = new Map<string, TreeEntry | undefined>();
	for (const { path: part, tree } of parts) {
		edits.set(part, undefined);
		for (const [path, entry] of await listEntries(scratch, tree)) edits.set(inPart(part, path), entry);
	}
	return editTree(scratch, outermost, [...edits]);
}

/** A commit of the files that `head` and its submodules had committed, to compare a snapshot with. */
export async function joinHeads(scratch: Scratch, head: string | undefined, submodules: CarriedSubmodule[] = []) {
	if (!head || submodules.length === 0) return head;
	const found = await present(scratch.git, [head, ...submodules.flatMap((one) => one.head ?? [])]);
	if (!found.includes(head)) return head;
	const parts = submodules.flatMap(({ path, head: tree }) => (tree && found.includes(tree) ? { path, tree } : []));
	return parts.length > 0 ? commitTree(scratch.git, await joinParts(scratch, head, parts)) : head;
}

/** The commit that `tree` records for the submodule at `path` in it. */
export async function linkIn(git: Git, tree: string | undefined, path: string): Promise<string | undefined> {
	const listing = ["ls-tree", "-z", `${tree}`, "--", fromRaw(path)];
	const [record] = tree ? await git.with({ GIT_LITERAL_PATHSPECS: "1" }).records(listing, { allow: [128] }) : [];
	return record?.startsWith(SUBMODULE) ? record.split(/[ \t]/)[2] : undefined;
}

/** The edits that point one part at the new commits of the submodules directly in it. */
export const linksTo = (part: string, tips: Map<string, string>, submodules: string[]): TreeEdit[] =>
	[...tips].flatMap(([path, id]): TreeEdit[] =>
		ownerOf(path, submodules) === part ? [[fromPart(part, path), { mode: SUBMODULE, id }]] : [],
	);

/** One commit that stands for any number of them, in a parcel and among a cache's holdings. */
export async function bundleCommits({ git, objectFormat }: Scratch, commits: (string | undefined)[]) {
	const parents = [...new Set(commits.filter((id) => id !== undefined))];
	return parents.length > 0 ? commitTree(git, emptyId(objectFormat, "tree"), parents, "Submodules") : undefined;
}
