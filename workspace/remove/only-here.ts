// What a workspace holds besides the changes to its files. No pull carries any of it.
import { readdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { below, exists, resolveCommit } from "../git/checkout.ts";
import { present } from "../git/pack.ts";
import { fromRaw, nameSome, toRaw, unlessMissing } from "../git/paths.ts";
import { readSettings } from "../git/settings.ts";
import { listChanges, pathsOf, readChanges, SUBMODULE } from "../git/trees.ts";
import { missingFilters, withoutFilters } from "../receive/missing-filter.ts";
import { INSTRUCTION_FILES_BESIDE_ROOT } from "../snapshot/instructions.ts";
import { sideRefs } from "../snapshot/refs.ts";
import { copyIndex } from "../snapshot/unchanged.ts";
import type { Work } from "../snapshot/work.ts";
import { PROGRESS_FILE } from "../store/progress.ts";

/** Raw names in the folder that holds the root. `git worktree add ../fix` puts one there. */
export async function filesBesideRoot(root: string): Promise<string[]> {
	const ours = [toRaw(basename(root)), ...INSTRUCTION_FILES_BESIDE_ROOT];
	const names = (await unlessMissing(readdir(dirname(root), "latin1"))) ?? [];
	return names.filter((name) => !ours.includes(name) && !name.startsWith(PROGRESS_FILE));
}

/** Linked worktrees in other places. Their index and their commits are in this repository. */
async function distantWorktrees({ checkout: { git, root } }: Work): Promise<string[]> {
	const paths = (await git.lines(["worktree", "list", "--porcelain"])).flatMap(
		(line) => /^worktree (.*)/.exec(line)?.[1] ?? [],
	);
	const distant = paths.filter((path) => below(dirname(root), path) === undefined);
	const living = await Promise.all(distant.map(exists));
	return distant.filter((_, at) => living[at]).map(toRaw);
}

/** Submodules with edits, with another commit checked out, or with commits that no remote has. */
export async function changedSubmodules({ checkout, listing }: Work): Promise<string[]> {
	if (listing.submodules.length === 0) return [];
	const args = ["diff-files", "-z", "--name-only", "--ignore-submodules=none", "--"];
	const paths = listing.submodules.map(fromRaw);
	const changed = new Set(await checkout.git.records([...args, ...paths.map((path) => `:(literal)${path}`)]));
	for (const path of paths) {
		const gitDirectory = `${checkout.root}/${path}/.git`;
		if (!(await exists(gitDirectory))) continue;
		const unpushed = ["rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes", "--tags"];
		if (await checkout.git.with({ GIT_DIR: gitDirectory }).text(unpushed)) changed.add(toRaw(path));
	}
	return [...changed];
}

/** Files whose change is in the index or in HEAD, and no longer on disk, where a pull would find it. */
async function changesOffDisk({ checkout, scratch, baseline, tree, fetched }: Work): Promise<string[]> {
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
	return describeKinds({
		"commits on": await sideRefs(work),
		"work inside": [...work.listing.nested, ...(await changedSubmodules(work))],
		"the linked worktree": work.checkout.repository ? await distantWorktrees(work) : [],
		"staged or committed changes that are not on disk, in": hasMoved ? [] : await changesOffDisk(work),
	});
}
