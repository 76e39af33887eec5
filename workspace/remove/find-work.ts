// At the origin: looks for a workspace's work in the files and in the history, so that `rm` need not trust a record.

import type { WorkChanges, WorkSearchResult } from "../../protocol/pull.ts";
import { readFilters } from "../git/attributes.ts";
import type { Chunks, Git } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import { editTree, isFile, listChanges, listEntries, pathsOf, readChanges, type TreeEntry } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { storedForm } from "../pull/filtering.ts";
import { type Incoming, withIncoming } from "../pull/origin.ts";
import { survivingShares } from "../pull/surviving-lines.ts";
import { findLacking, lastMerged, mergeWork, readWorkingFiles } from "../pull/working-files.ts";
import type { OriginRecord } from "../store/origins.ts";
import { inPart, ownerOf, pathsOfPart } from "../submodules/parts.ts";
import { recordsOf } from "../transaction/record.ts";
import { withCheckoutToItself } from "../transaction/rollback.ts";

/** How many of a file's committed versions are searched for a change that was merged with other edits. */
const MAX_VERSIONS = 20;
/** More paths than this are not put on a command line. */
const MAX_PATHSPECS = 200;
/** A pulled file that the user has edited since still holds the work if it has this share of the work's lines. */
const MIN_SURVIVING_SHARE = 0.5;

/** Those of `paths`, in which `tree` conflicts with the work, that are the pulled work touched up. */
async function findTouchedUp(
	incoming: Incoming,
	record: OriginRecord,
	tree: string,
	paths: string[],
): Promise<string[]> {
	const { scratch, changes } = incoming;
	const unpulled = new Set(pathsOf(await listChanges(scratch.git, lastMerged(incoming, record), changes.files)));
	const shares = await survivingShares(
		incoming,
		tree,
		paths.filter((path) => !unpulled.has(path)),
	);
	return paths.filter((path) => (shares.get(path) ?? 0) >= MIN_SURVIVING_SHARE);
}

/** Those of `paths` that a branch or a landing of this very snapshot lacks, if a ref still leads to its commit. */
async function notInPulledBranch({ checkout, changes, entered }: Incoming, record: OriginRecord, paths: string[]) {
	const isHeld = async (git: Git | undefined, tip: string) =>
		git?.text(["for-each-ref", "--count=1", `--contains=${tip}`], { allow: [128, 129] });
	for (const { tip, leftOut, submodules = [] } of [...record.branches, ...record.landings].filter(
		({ files }) => files === changes.files,
	)) {
		if (!(await isHeld(checkout.git, tip))) continue;
		const lost: string[] = [];
		for (const inner of submodules)
			if (!(await isHeld(entered.find(({ path }) => path === inner.path)?.checkout.git, inner.tip)))
				lost.push(inner.path);
		return paths.filter((path) => leftOut.includes(path) || ownerOf(path, lost));
	}
	return paths;
}

/** The versions that each of `paths` has had in any commit or stash since the work began, newest first. */
async function listOwnVersions(git: Git, head: string | undefined, paths: string[]) {
	const stashes = await git.lines(["rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--"]);
	const log = ["log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=", "-m", "--root"];
	const range = ["--full-history", "--ignore-missing", "--all", ...stashes, ...(head ? [`^${head}`] : [])];
	const pathspecs = paths.length <= MAX_PATHSPECS ? paths.map((path) => `:(literal)${fromRaw(path)}`) : [];
	const changes = Map.groupBy(await readChanges(git, [...log, ...range, "--", ...pathspecs]), ({ path }) => path);
	const distinct = (path: string) => new Map(changes.get(path)?.map(({ to }) => [`${to?.mode}${to?.id}`, to])).values();
	return new Map(paths.map((path) => [path, [...distinct(path)]]));
}

async function listVersions({ checkout, changes, entered }: Incoming, record: OriginRecord, paths: string[]) {
	const versions = new Map<string, (TreeEntry | undefined)[]>();
	for (const { path: part, checkout: inner } of [{ path: "", checkout }, ...entered]) {
		const own = pathsOfPart(part, paths, pathsOf(entered));
		const head = part ? changes.submodules?.find(({ path }) => path === part)?.head : record.head;
		for (const [path, found] of own.length > 0 ? await listOwnVersions(inner.git, head, own) : [])
			versions.set(inPart(part, path), found);
	}
	return versions;
}

/** Those of `paths` whose change is in no commit. The user may have committed the work and switched branch since. */
async function notInHistory(incoming: Incoming, record: OriginRecord, paths: string[]): Promise<string[]> {
	const { checkout, scratch, changes } = incoming;
	const versions = await listVersions(incoming, record, paths);
	const [wanted, filters] = [await listEntries(scratch, changes.files), await readFilters(checkout, paths)];
	for (const [path, found] of versions) {
		const entry = wanted.get(path);
		const stored = entry && filters.has(path) && found.length > 0 ? await storedForm(incoming, path, entry) : entry;
		const isSame = (version?: TreeEntry) => version?.id === stored?.id && version?.mode === stored?.mode;
		if (found.some(isSame)) versions.delete(path);
		else versions.set(path, found.filter(isFile));
	}
	for (let age = 0; age < MAX_VERSIONS; age++) {
		const tried = [...versions].flatMap(([path, found]) => (found[age] ? [[path, found[age]] as const] : []));
		if (tried.length === 0) break;
		const onto = await editTree(scratch, changes.files, tried);
		const { tree, conflicts } = await mergeWork(incoming, record, { from: record.base, to: changes.files, onto }, {});
		const lacking = new Set([...conflicts, ...pathsOf(await listChanges(scratch.git, onto, tree))]);
		for (const path of await findTouchedUp(incoming, record, onto, conflicts)) lacking.delete(path);
		for (const [path] of tried) if (!lacking.has(path)) versions.delete(path);
	}
	return paths.filter((path) => versions.has(path));
}

async function search(incoming: Incoming): Promise<WorkSearchResult> {
	const { checkout, changes } = incoming;
	const record = await incoming.readRecord();
	const { tree } = await readWorkingFiles(incoming, record);
	const { missing, edited } = await findLacking(incoming, record, changes.files, tree);
	let unfound = [...new Set([...missing, ...edited])];
	if (unfound.length > 0 && checkout.repository) unfound = await notInPulledBranch(incoming, record, unfound);
	if (unfound.length > 0 && checkout.repository) unfound = await notInHistory(incoming, record, unfound);
	const touchedUp = await findTouchedUp(
		incoming,
		record,
		tree,
		unfound.filter((path) => !missing.includes(path)),
	);
	return { missing: unfound.filter((path) => !touchedUp.includes(path)), edited: touchedUp };
}

export function findWork(
	store: string,
	changes: WorkChanges,
	chunks: Chunks,
	options: Limited & { into?: string },
): Promise<WorkSearchResult> {
	return withIncoming(store, changes, chunks, options, (incoming) =>
		withCheckoutToItself(store, recordsOf(store, incoming.checkout.root), options.signal, () => search(incoming)),
	);
}
