import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, rename, rm, utimes } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../../protocol/errors.ts";
import { claim, release } from "../../system/claim.ts";
import { removeByDescriptor } from "../../system/sandbox/files.ts";
import { SANDBOX_FOLDER } from "../../system/sandbox/mark.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { unlessMissing } from "../git/paths.ts";

/**
 * - caches/KEY: the objects that workspaces borrow. One holds all that was received for a repository, and only grows.
 *   A copy made on this machine has one to itself, of hard links to its source's objects.
 * - locks/KEY
 * - mirrors/KEY: a copy of a folder of objects on another file system, to make those links to.
 * - notices/KEY: a sentence about a rollback that nobody has been told of yet.
 * - origins/ID.json: where a snapshot was taken, and what has been pulled into it.
 * - outboxes/KEY: the objects that snapshots of one checkout added, kept out of the user's repository.
 * - pulls/KEY/: for one checkout, the record of each pull, and in `open` the record of the one under way.
 * - removed/NAME/: what was saved of a removed workspace, or of one before a repair.
 * - tmp/PID-KEY: work in progress.
 * - worktrees/ID/NAME: a workspace's root.
 */
type Area =
	"caches" | "locks" | "mirrors" | "notices" | "origins" | "outboxes" | "pulls" | "removed" | "tmp" | "worktrees";

export const inStore = (store: string, area: Area, ...rest: string[]): string => resolve(store, area, ...rest);

export const randomKey = (): string => randomBytes(8).toString("hex");
export const keyOf = (...parts: string[]): string =>
	createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 16);

export async function makePrivateDirectory(path: string | Buffer): Promise<void> {
	await mkdir(path, { recursive: true, mode: 0o700 });
}

export const namesIn = async (directory: string): Promise<string[]> =>
	(await unlessMissing(reach(directory, (folder) => readdir(folder)))) ?? [];

/** Also removes read-only folders, such as those of Go's module cache. */
export async function removeTree(path: string): Promise<void> {
	const remove = () => rm(path, { recursive: true, force: true, maxRetries: 3 });
	try {
		await remove();
	} catch (error) {
		if (!hasCode(error, "EACCES", "EPERM")) throw error;
		await makeFoldersWritable(Buffer.from(path));
		await remove();
	}
}

async function makeFoldersWritable(folder: Buffer): Promise<void> {
	await unlessMissing(chmod(folder, 0o700));
	for (const entry of (await unlessMissing(readdir(folder, { withFileTypes: true, encoding: "buffer" }))) ?? [])
		if (entry.isDirectory()) await makeFoldersWritable(Buffer.concat([folder, Buffer.from("/"), entry.name]));
}

/** Makes sure that a cache or an outbox exists, and puts off its expiry. Returns its object directory. */
export async function useObjects(directory: string): Promise<string> {
	const objects = join(directory, "objects");
	await makePrivateDirectory(join(objects, "pack"));
	await utimes(directory, new Date(), new Date());
	return objects;
}

/** The process id in the name tells `deleteExpired` whether anyone is still using it. */
export async function makeTemporary(store: string): Promise<string> {
	const directory = inStore(store, "tmp", `${process.pid}-${randomKey()}`);
	await makePrivateDirectory(directory);
	return directory;
}

/** Moves a directory aside before removing it, so that a crash leaves something for `deleteExpired`, and never half of it. */
export async function discard(store: string, directory: string): Promise<void> {
	const bin = await makeTemporary(store);
	await unlessMissing(rename(directory, join(bin, "discarded")));
	// A command may still be running in the sandbox.
	if (existsSync(join(bin, "discarded", SANDBOX_FOLDER))) await removeByDescriptor(bin);
	else await removeTree(bin);
}

const LOCK_POLL_MS = 25;

/** Runs `work` while no other call, in any process, holds `key`. A holder is waited for as long as it lives. */
export async function withLock<T>(store: string, key: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
	const path = inStore(store, "locks", key);
	await makePrivateDirectory(dirname(path));
	while (claim(path, "pi-fleet")) await sleep(LOCK_POLL_MS, undefined, { signal });
	return work().finally(() => release(path));
}
