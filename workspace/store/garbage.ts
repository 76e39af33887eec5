// What `gc` removes from a store. Unlike `deleteExpired`, it does not wait for a cache to grow old.
import { basename } from "node:path";
import type { Garbage } from "../../protocol/api/gc.ts";
import { diskUse } from "../../system/disk-use.ts";
import { openRecordIn, readRecord } from "../transaction/record.ts";
import { isLinkedCache } from "./cache.ts";
import { DAY_MS, isAbandoned, isOlder, KEEP_SAVED_DAYS, neededKeys } from "./delete-expired.ts";
import { readOrigin } from "./origins.ts";
import { discard, inStore, keyOf, namesIn } from "./store.ts";

/** Between two steps of a transfer, only its date shows that a cache is in use. */
const BETWEEN_STEPS_MS = 60_000;

export type GarbageOptions = {
	dryRun?: boolean;
	olderThanMs?: number;
	/** The origins of every workspace in the fleet. Without them, no origin goes. */
	origins?: string[];
	/** Workspaces that a dry run takes as removed. */
	except: string[];
	signal: AbortSignal;
};

/** It stays if it was used in the last `idleMs`, for the reason `recent`. */
type Candidate = { kind: string; name: string; path: string; idleMs?: number; recent?: string };

const pathsIn = async (store: string, area: Parameters<typeof inStore>[1], ...rest: string[]) =>
	(await namesIn(inStore(store, area, ...rest))).map((name) => inStore(store, area, ...rest, name));

async function* findCandidates(store: string, options: GarbageOptions): AsyncGenerator<Candidate> {
	const { origins, except, olderThanMs = KEEP_SAVED_DAYS * DAY_MS } = options;
	let isBusy = false;
	for (const path of await pathsIn(store, "tmp")) {
		if (await isAbandoned(path)) yield { kind: "temporary", name: basename(path), path };
		else isBusy = true;
	}
	// A copy that is being made, and a subagent's, are in `tmp`. They use caches and origins that no workspace names.
	const inUse = isBusy
		? { idleMs: Number.POSITIVE_INFINITY, recent: "a transfer or a subagent is under way" }
		: { idleMs: BETWEEN_STEPS_MS, recent: "used in the last minute" };
	// An origin is written before the set-up command runs, and its instance may be on a machine that is not this one.
	const arriving = { idleMs: DAY_MS / 24, recent: "made in the last hour" };

	const needed = await neededKeys(store, except);
	for (const path of await pathsIn(store, "origins")) {
		const id = basename(path, ".json");
		const record = path.endsWith(".json") ? await readOrigin(store, id).catch(() => undefined) : undefined;
		if (!record) continue;
		const isUsed = origins?.some((used) => used === id || keyOf(used, record.root) === id) ?? true;
		if (isUsed) needed.add(keyOf(record.root, record.objectFormat));
		else yield { kind: "origin", name: record.root, path, ...arriving };
	}
	for (const area of ["caches", "outboxes", "mirrors"] as const) {
		for (const path of await pathsIn(store, area)) {
			if (needed.has(basename(path))) continue;
			// Linking a large repository takes a while, and comes before anything is in `tmp`.
			const isLinked = !isBusy && area === "caches" && (await isLinkedCache(path));
			yield { kind: "cache", name: `${area}/${basename(path)}`, path, ...(isLinked ? arriving : inUse) };
		}
	}

	const saved = { idleMs: olderThanMs, recent: "not old enough (see --older-than)" };
	for (const path of await pathsIn(store, "removed")) yield { kind: "patch", name: basename(path), path, ...saved };
	for (const key of await namesIn(inStore(store, "pulls"))) {
		for (const path of await pathsIn(store, "pulls", key)) {
			// The record of an unfinished pull holds the only copy of the user's files.
			if (path === openRecordIn(inStore(store, "pulls", key))) continue;
			const name = (await readRecord(path).catch(() => undefined))?.root ?? key;
			yield { kind: "undo", name, path, ...saved };
		}
	}
}

/** Never removes a workspace, and may run beside transfers. */
export async function collectGarbage(store: string, options: GarbageOptions): Promise<Garbage[]> {
	const { dryRun, signal } = options;
	const found: Garbage[] = [];
	for await (const { kind, name, path, idleMs, recent } of findCandidates(store, options)) {
		const bytes = await diskUse(path, signal);
		signal.throwIfAborted();
		const kept = idleMs && !(await isOlder(path, idleMs)) ? recent : undefined;
		if (!kept && !dryRun) await discard(store, path);
		found.push({ kind, name, bytes, kept });
	}
	return found;
}
