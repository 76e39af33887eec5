import { createHash, randomBytes } from "node:crypto";
import { mkdir, rename, rm, utimes } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lock } from "proper-lockfile";
import { hasCode } from "../../protocol/errors.ts";
import { unlessMissing } from "../git/paths.ts";

/**
 * - caches/KEY: the objects received for one repository. Worktrees borrow from it, so it only grows.
 * - locks/KEY
 * - origins/ID.json: where a snapshot was taken, and what has been pulled into it.
 * - outboxes/KEY: the objects that snapshots of one checkout added, kept out of the user's repository.
 * - tmp/PID-KEY: work in progress.
 * - worktrees/ID/NAME: a workspace's root.
 */
type Area = "caches" | "locks" | "origins" | "outboxes" | "tmp" | "worktrees";

export const inStore = (store: string, area: Area, ...rest: string[]): string => resolve(store, area, ...rest);

export const randomKey = (): string => randomBytes(8).toString("hex");
export const keyOf = (...parts: string[]): string =>
	createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 16);

export async function makePrivateDirectory(path: string): Promise<void> {
	await mkdir(path, { recursive: true, mode: 0o700 });
}

export const removeTree = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });

/** Makes sure that a cache or an outbox exists, and puts off its expiry. Returns its object directory. */
export async function useObjects(directory: string): Promise<string> {
	const objects = join(directory, "objects");
	await makePrivateDirectory(join(objects, "pack"));
	await utimes(directory, new Date(), new Date());
	return objects;
}

/** The process id in the name tells `sweep` whether anyone is still using it. */
export async function makeTemporary(store: string): Promise<string> {
	const directory = inStore(store, "tmp", `${process.pid}-${randomKey()}`);
	await makePrivateDirectory(directory);
	return directory;
}

/** Moves a directory aside before removing it, so that a crash leaves something for `sweep`, and never half of it. */
export async function discard(store: string, directory: string): Promise<void> {
	const bin = await makeTemporary(store);
	await unlessMissing(rename(directory, join(bin, "discarded")));
	await removeTree(bin);
}

const LOCK_POLL_MS = 25;

/** Runs `work` while no other call, in any process, holds `key`. A dead holder's lock lapses by itself. */
export async function withLock<T>(store: string, key: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
	const path = inStore(store, "locks", key);
	await makePrivateDirectory(dirname(path));
	while (true) {
		// The default reaction to a lapsed lock, as after a laptop's sleep, is to crash the process.
		const release = await lock(path, { realpath: false, onCompromised: () => {} }).catch((error: unknown) => {
			if (!hasCode(error, "ELOCKED")) throw error;
		});
		if (release) return work().finally(() => release().catch(() => {}));
		await sleep(LOCK_POLL_MS, undefined, { signal });
	}
}
