import { stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { hasCode } from "../../protocol/errors.ts";
import { unlessMissing } from "../git/paths.ts";
import { withScratch } from "../git/scratch.ts";
import { openRecordIn } from "../transaction/record.ts";
import { isLinkedCache } from "./cache.ts";
import { readProgressIn } from "./progress.ts";
import { discard, inStore, keyOf, namesIn, removeTree, withLock } from "./store.ts";

export const DAY_MS = 24 * 60 * 60 * 1000;
const KEEP_UNUSED_MS = 14 * DAY_MS;
export const KEEP_SAVED_DAYS = 30;
const MAX_PACKS = 16;

export async function isOlder(path: string, ageMs: number): Promise<boolean> {
	const stats = await unlessMissing(stat(path));
	return stats !== undefined && Date.now() - stats.mtimeMs > ageMs;
}

function isRunning(pid: number): boolean {
	try {
		return process.kill(pid, 0);
	} catch (error) {
		return hasCode(error, "EPERM");
	}
}

/** For a folder in `tmp`. After a reboot the id in its name may be another program's, but no transfer lasts a day. */
export const isAbandoned = async (path: string): Promise<boolean> =>
	!isRunning(Number.parseInt(basename(path), 10)) || (await isOlder(path, DAY_MS));

/** The keys of the caches and outboxes that workspaces use, but for the workspaces in `except`. */
export async function neededKeys(store: string, except: string[] = []): Promise<Set<string>> {
	const needed = new Set<string>();
	for (const id of await namesIn(inStore(store, "worktrees"))) {
		const progress = await readProgressIn(inStore(store, "worktrees", id));
		if (!except.includes(id)) needed.add(id).add(progress?.cache ?? id);
	}
	return needed;
}

/**
 * Removes what dead processes left half-made, the cached objects that no workspace needs and that nothing has used for
 * two weeks, and what pulls and removals saved a month ago. It never removes a workspace, and may run beside transfers.
 */
export async function deleteExpired(store: string, signal: AbortSignal): Promise<void> {
	for (const name of await namesIn(inStore(store, "tmp"))) {
		signal.throwIfAborted();
		const path = inStore(store, "tmp", name);
		if (await isAbandoned(path)) await removeTree(path);
	}

	const needed = await neededKeys(store);
	for (const key of await namesIn(inStore(store, "outboxes"))) {
		const outbox = inStore(store, "outboxes", key);
		if (needed.has(key)) continue;
		if (await isOlder(outbox, KEEP_UNUSED_MS)) await discard(store, outbox);
		else await expireObjects(join(outbox, "objects"), signal);
	}
	for (const key of await namesIn(inStore(store, "caches"))) {
		const cache = inStore(store, "caches", key);
		// Repacking a cache of hard links would turn them into copies.
		const isLinked = await isLinkedCache(cache);
		if (!needed.has(key) && (await isOlder(cache, isLinked ? DAY_MS : KEEP_UNUSED_MS))) await discard(store, cache);
		else if (!isLinked) await combinePacks(store, join(cache, "objects"), signal);
	}

	await expire(store, inStore(store, "mirrors"), KEEP_UNUSED_MS);
	await expire(store, inStore(store, "removed"), KEEP_SAVED_DAYS * DAY_MS);
	for (const key of await namesIn(inStore(store, "pulls")))
		await expire(store, inStore(store, "pulls", key), KEEP_SAVED_DAYS * DAY_MS);
}

/** The record of an unfinished pull holds the only copy of the user's files, and never expires. */
async function expire(store: string, directory: string, ageMs: number): Promise<void> {
	for (const name of await namesIn(directory)) {
		const path = join(directory, name);
		if (path !== openRecordIn(directory) && (await isOlder(path, ageMs))) await discard(store, path);
	}
}

/** git renews the date of an object whenever a snapshot uses it again. */
async function expireObjects(objects: string, signal: AbortSignal): Promise<void> {
	for (const folder of await namesIn(objects)) {
		signal.throwIfAborted();
		for (const name of folder === "pack" ? [] : await namesIn(join(objects, folder))) {
			const path = join(objects, folder, name);
			if (await isOlder(path, KEEP_UNUSED_MS)) await removeTree(path);
		}
	}
}

/** Each transfer adds a pack, and git slows down with many. A geometric repack drops no object. */
async function combinePacks(store: string, objects: string, signal: AbortSignal): Promise<void> {
	const packs = (await namesIn(join(objects, "pack"))).filter((name) => name.endsWith(".pack"));
	if (packs.length <= MAX_PACKS) return;
	const objectFormat = packs.some((name) => /[0-9a-f]{64}/.test(name)) ? "sha256" : "sha1";
	await withLock(store, keyOf("repack", objects), signal, () =>
		withScratch(store, { objectFormat, objects }, signal, ({ git }) =>
			git.text(["repack", "--geometric=2", "-d", "-n", "--no-write-bitmap-index", "--quiet"]),
		),
	);
}
