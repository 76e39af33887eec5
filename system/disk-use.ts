import { lstat, readdir } from "node:fs/promises";
import { hasCode } from "../protocol/errors.ts";

const BLOCK_BYTES = 512;
const FILES_AT_ONCE = 64;

function unreadable(error: unknown): undefined {
	if (!hasCode(error, "ENOENT", "ENOTDIR", "EACCES")) throw error;
}

/**
 * The disk space that removing a file or a folder would free, so a file with other hard links counts as nothing.
 * Once `signal` aborts, it returns what it has counted so far.
 */
export async function diskUse(path: string, signal: AbortSignal): Promise<number> {
	const waiting = [Buffer.from(path)];
	let bytes = 0;
	async function visit(next: Buffer): Promise<void> {
		const stats = await lstat(next).catch(unreadable);
		if (stats?.isDirectory() || stats?.nlink === 1) bytes += stats.blocks * BLOCK_BYTES;
		const names = stats?.isDirectory() ? await readdir(next, "buffer").catch(unreadable) : [];
		for (const name of names ?? []) waiting.push(Buffer.concat([next, Buffer.from("/"), name]));
	}
	while (waiting.length > 0 && !signal.aborted) await Promise.all(waiting.splice(-FILES_AT_ONCE).map(visit));
	return bytes;
}
