// What a workspace holds besides the changes to its files. No pull carries any of it.

import { readdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { PROGRESS_FILE, SANDBOX_FOLDER } from "../../system/sandbox/mark.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { below, type Checkout, exists, resolveCommit } from "../git/checkout.ts";
import { present } from "../git/pack.ts";
import { fromRaw, nameSome, toRaw, unlessMissing } from "../git/paths.ts";
import { readSettings } from "../git/settings.ts";
import { listChanges, pathsOf, readChanges, SUBMODULE } from "../git/trees.ts";
import { missingFilters, withoutFilters } from "../receive/missing-filter.ts";
import { INSTRUCTION_FILES_BESIDE_ROOT } from "../snapshot/instructions.ts";
import { sideRefs } from "../snapshot/refs.ts";
import { copyIndex } from "../snapshot/unchanged.ts";
import {
	eachPart,
	goneSubmodules,
	type PartRepository,
	type PartWork,
	partOfWork,
	type Work,
} from "../snapshot/work.ts";
import { inPart } from "../submodules/parts.ts";

/** Raw names in the folder that holds the root. `git worktree add ../fix` puts one there. */
export async function filesBesideRoot(root: string): Promise<string[]> {
	const ours = [toRaw(basename(root)), SANDBOX_FOLDER, ...INSTRUCTION_FILES_BESIDE_ROOT];
	const names = (await unlessMissing(reach(dirname(root), (folder) => readdir(folder, "latin1")))) ?? [];
	return names.filter((name) => !ours.includes(name) && !name.startsWith(PROGRESS_FILE));
}

/** Linked worktrees in other places. Their index and their commits are in this repository. */
async function distantWorktrees({ checkout: { git }, workspace: { root } }: PartRepository): Promise<string[]> {
	const paths = (await git.lines(["worktree", "list", "--porcelain"])).flatMap(
		(line) => /^worktree (.*)/.exec(line)?.[1] ?? [],
	);
	const distant = paths.filter((path) => below(dirname(root), path) === undefined);
	const living = await Promise.all(distant.map(exists));
	return distant.filter((_, at) => living[at]).map(toRaw);
}

/** Those of one repository's submodules that have edits, another commit checked out, or commits that no remote has. */
async function findChanged(checkout: Checkout, submodules: string[]): Promise<string[]> {
	if (submodules.length === 0) return [];
	const args = ["diff-files", "-z", "--name-only", "--ignore-submodules=none", "--"];
	const paths = submodules.map(fromRaw);
	const changed = new Set(await checkout.git.records([...args, ...paths.map((path) => `:(literal)${path}`)]));
	for (const path of paths) {
		const gitDirectory = `${checkout.root}/${path}/.git`;
		if (!(await exists(gitDirectory))) continue;
		const unpushed = ["rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes", "--tags"];
		if (await checkout.git.with({ GIT_DIR: gitDirectory }).text(unpushed)) changed.add(toRaw(path));
	}
	return [...changed];
}

/** The submodules that may hold work which no snapshot has, because their files are not part of it. */
export async function changedSubmodules({ checkout, listing, workspace }: Work): Promise<string[]> {
	const changed = new Set(goneSubmodules(workspace, listing));
	for (const { path: part, checkout: inner, own } of [{ path: "", checkout, own: listing.own }, ...listing.parts]) {
		const closed = own.submodules.filter((path) => listing.submodules.includes(inPart(part, path)));
		for (const path of await findChanged(inner, closed)) changed.add(inPart(part, path));
	}
	return [...changed];
}

/** A commit that the instance made in a submodule and then left, which only the index around it still refers to. */
export async function findLeftCommit({ scratch, listing }: Work, path: string): Promise<string | undefined> {
	const link = listing.index.find((entry) => entry.isSubmodule && entry.path === path)?.id;
	const git = listing.parts.find((one) => one.path === path)?.checkout.git;
	if (!link || !git || (await present(scratch.git, [link])).length > 0) return undefined;
	return (await git.text(["rev-list", "-1", "--ignore-missing", link, "--not", "--all", "--"])) || undefined;
}

/** Files whose change is in the index or in HEAD, and no longer on disk, where a pull would find it. */
async function changesOffDisk({ checkout, scratch, baseline, tree, fetched }: PartWork): Promise<string[]> {
	if (!checkout.repository) return [];
	const git = withoutFilters(checkout.git, missingFilters(await readSettings(checkout))).with({
		GIT_INDEX_FILE: await copyIndex(checkout.repository, scratch),
	});
	const diff = ["diff", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules"];
	const staged = await readChanges(git, diff);
	const committed =
		(await resolveCommit(git, "HEAD")) && !fetched ? await readChanges(git, [...diff, "HEAD", "--"]) : [];
	const changedOnDisk = new Set(pathsOf(await listChanges(scratch.git, baseline, tree)));
	const versions = [...staged, ...committed].flatMap(({ path, from }) =>
		from && from.mode !== SUBMODULE && !changedOnDisk.has(path) ? { path, id: from.id } : [],
	);
	const cache = scratch.git.with({ GIT_OBJECT_DIRECTORY: scratch.borrowed[0] });
	const arrived = new Set(
		await present(
			cache,
			versions.map(({ id }) => id),
		),
	);
	return [...new Set(pathsOf(versions.filter(({ id }) => !arrived.has(id))))];
}

export const describeKinds = (kinds: Record<string, string[]>): string[] =>
	Object.entries(kinds).flatMap(([kind, names]) => (names.length > 0 ? `${kind} ${nameSome(names)}` : []));

/** A phrase for each kind. `hasMoved` says that the index and HEAD went to another machine with the instance. */
export async function describeOnlyHere(work: Work, hasMoved: boolean): Promise<string[]> {
	const named = (find: (part: PartRepository, path: string) => Promise<string[]>, separator: string) =>
		eachPart(work, async (part, path) =>
			(await find(part, path)).map((name) => (path ? path + separator + name : name)),
		);
	async function sideCommits(part: PartRepository, path: string): Promise<string[]> {
		return (await sideRefs(part)).concat((path && (await findLeftCommit(work, path))?.slice(0, 7)) || []);
	}
	return describeKinds({
		"commits on": await named(sideCommits, ":"),
		"work inside": [...work.listing.nested, ...(await changedSubmodules(work))],
		"the linked worktree": work.checkout.repository ? await eachPart(work, distantWorktrees) : [],
		"staged or committed changes that are not on disk, in": hasMoved
			? []
			: await named(async (_, path) => changesOffDisk(await partOfWork(work, path)), "/"),
	});
}
