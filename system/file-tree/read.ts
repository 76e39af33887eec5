import { constants } from "node:fs";
import { lstat, open, readdir, readlink } from "node:fs/promises";
import type { TreeEntry } from "../../protocol/file-tree.ts";
import { KIB } from "../../protocol/limits.ts";
import { reach, reachEntry, realpathInside } from "../sandbox/reach.ts";
import { cannot, explained, ifMissing, onDisk, rawPath } from "./paths.ts";

const CHUNK_BYTES = 64 * KIB;
/** The receiver names the copy itself. */
const ROOT_NAME = "root";
/** The file may have become a link or a named pipe since it was listed. */
const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** `bytes` counts all that is below it. */
type Listed = { entry: TreeEntry & { name: string }; bytes: number; children?: Listed[] };

async function list(path: string, name: string, signal?: AbortSignal): Promise<Listed> {
	signal?.throwIfAborted();
	try {
		const stats = await reachEntry(onDisk(path), (entry) => lstat(entry)).catch(ifMissing);
		if (stats?.isFile()) return { entry: { type: "file", name, mode: stats.mode & 0o777 }, bytes: stats.size };
		if (stats?.isSymbolicLink())
			return {
				entry: { type: "link", name, target: await reachEntry(onDisk(path), (link) => readlink(link, "latin1")) },
				bytes: 0,
			};
		if (!stats?.isDirectory()) return { entry: { type: "skipped", name }, bytes: 0 };
		const children: Listed[] = [];
		for (const child of await reach(onDisk(path), (folder) => readdir(folder, "latin1")))
			children.push(await list(`${path}/${child}`, child, signal));
		const bytes = children.reduce((sum, child) => sum + child.bytes, 0);
		return { entry: { type: "folder", name, mode: stats.mode & 0o777 }, bytes, children };
	} catch (error) {
		throw explained(error, "read", path);
	}
}

async function* readFile(path: string, { entry }: Listed, buffer: Buffer): AsyncGenerator<TreeEntry> {
	const file = await reachEntry(onDisk(path), (found) => open(found, READ_FLAGS)).catch(ifMissing);
	if (!file) return yield { type: "skipped", name: entry.name };
	try {
		yield entry;
		for (let { bytesRead } = await file.read(buffer); bytesRead > 0; { bytesRead } = await file.read(buffer))
			yield { type: "data", data: buffer.subarray(0, bytesRead) };
		yield { type: "end" };
	} finally {
		await file.close();
	}
}

async function* read(path: string, listed: Listed, buffer: Buffer): AsyncGenerator<TreeEntry> {
	try {
		if (listed.entry.type === "file") return yield* readFile(path, listed, buffer);
		yield listed.entry;
		if (!listed.children) return;
		for (const child of listed.children) yield* read(`${path}/${child.entry.name}`, child, buffer);
		yield { type: "end" };
	} catch (error) {
		throw explained(error, "read", path);
	}
}

/**
 * Reads the file or folder at `path`.
 *
 * Contract:
 * - If `path` itself is a symbolic link, it is followed, but never out of a sandboxed workspace.
 * - Links below it stay links.
 * - Everything is listed first, so a copy that is written into its own source comes to an end.
 * - The bytes of a `data` entry are overwritten when the next entry is asked for, so that a large file makes no garbage.
 */
export async function* readTree(path: string, signal?: AbortSignal): AsyncGenerator<TreeEntry> {
	const root = await realpathInside(path, "latin1").catch((error) => {
		throw explained(error, "read", rawPath(path));
	});
	const listed = await list(root, ROOT_NAME, signal);
	if (listed.entry.type === "skipped") throw cannot("read", root, "it is neither a file nor a folder");
	yield { type: "total", bytes: listed.bytes };
	yield* read(root, listed, Buffer.allocUnsafe(CHUNK_BYTES));
}
