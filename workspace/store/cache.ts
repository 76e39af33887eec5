import { readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Holdings, MAX_HELD_COMMITS, type Manifest } from "../../protocol/workspace.ts";
import { unlessMissing } from "../git/paths.ts";
import { inStore, keyOf, makePrivateDirectory, namesIn, randomKey, useObjects } from "./store.ts";

const MAX_HOLDINGS = 48;

/** To hold a commit is to hold its ancestors, so histories that are cut off in different places cannot share. */
export const cacheKey = ({ project, parcel }: Manifest): string =>
	keyOf(project, parcel.objectFormat, parcel.shallow.toSorted().join(), ...(parcel.partial ? ["partial"] : []));

/** Each complete commit is an empty file of its name, so that concurrent transfers need no lock. Newest first. */
async function heldCommits(cache: string): Promise<string[]> {
	const names = await namesIn(join(cache, "held"));
	const dated = await Promise.all(
		names.map(async (id) => ({ id, at: (await unlessMissing(stat(join(cache, "held", id))))?.mtimeMs ?? 0 })),
	);
	return dated.sort((a, b) => b.at - a.at).map(({ id }) => id);
}

const LINKED = "linked";

/** Makes a cache for one workspace alone, to hold links to its source's objects. Returns its key. */
export async function openLinkedCache(store: string): Promise<string> {
	const key = randomKey();
	await useObjects(inStore(store, "caches", key));
	await writeFile(inStore(store, "caches", key, LINKED), "");
	return key;
}

export const isLinkedCache = async (cache: string): Promise<boolean> => (await namesIn(cache)).includes(LINKED);

/** On the target: what it already has of the manifest's repository. On the source's own machine, that is its history. */
export async function holdings(store: string, manifest: Manifest, { sameMachine = false } = {}): Promise<Holdings> {
	const { repository, submodules = [], folders, files } = manifest;
	if (sameMachine && repository) {
		// With folders to clone, the snapshot's own objects are linked too, so those files are never packed.
		const linked = [repository.head, folders && files, ...submodules.map((one) => one.repository?.head)];
		return linked.filter((id) => id !== undefined).slice(0, MAX_HELD_COMMITS);
	}
	const cache = inStore(store, "caches", cacheKey(manifest));
	const held = await heldCommits(cache);
	if (held.length > 0) await useObjects(cache);
	return held.slice(0, MAX_HOLDINGS);
}

/** Moves the verified pack in the object directory `quarantine` into the cache. */
export async function admit(cache: string, quarantine: string, commits: string[], partial: boolean): Promise<void> {
	const objects = await useObjects(cache);
	const names = await readdir(join(quarantine, "pack"));
	// The mark tells git that a remote has whatever the pack's objects refer to and it lacks.
	for (const name of names.filter((found) => partial && found.endsWith(".pack")))
		await writeFile(join(objects, "pack", name.replace(/pack$/, "promisor")), "");
	// git sees a pack once its index is there.
	for (const name of [".pack", ".idx"].flatMap((suffix) => names.filter((found) => found.endsWith(suffix))))
		await rename(join(quarantine, "pack", name), join(objects, "pack", name));
	await makePrivateDirectory(join(cache, "held"));
	await Promise.all(commits.map((id) => writeFile(join(cache, "held", id), "", { mode: 0o600 })));
	for (const id of (await heldCommits(cache)).slice(MAX_HOLDINGS)) await rm(join(cache, "held", id), { force: true });
}
