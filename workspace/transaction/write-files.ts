// Replaces files in a user's checkout, each by one rename, so that no file is ever missing or half written.
import { chmodSync, mkdirSync, renameSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { mkdir, open, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { reach, reachEntrySync, reachSync } from "../../system/sandbox/reach.ts";
import { together } from "../git/git.ts";
import { inspector, lookInside, nameSome, onDisk, paced, parentOf, parentsOf, unlessMissing } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { findAliases } from "../git/spelling.ts";
import { checkOutNumbered, isFile, makeScratchFolder, type TreeChange, type TreeEntry } from "../git/trees.ts";
import { hashFiles } from "../snapshot/files.ts";
import { removeTree } from "../store/store.ts";
import { foldersIn } from "./obstacles.ts";
import type { Modes } from "./record.ts";

/** New files wait here. It is inside the checkout because a rename cannot cross file systems. */
const STAGING = ".pi-fleet-pull";
const FLUSHES_AT_ONCE = 16;

/** Some files of a checkout as they were at one moment: their tree, and their status. */
export type FilesRead = { tree: string; stats: Map<string, Stats> };

export async function readFiles(scratch: Scratch, root: string, paths: string[]): Promise<FilesRead> {
	const inspect = inspector(root);
	const stats = new Map<string, Stats>();
	await paced(paths, scratch.git.signal, (path) => {
		const found = inspect(path);
		if (found?.isFile() || found?.isSymbolicLink()) stats.set(path, found);
	});
	for (const alias of findAliases(root, stats.keys())) stats.delete(alias);
	const sizes = new Map([...stats].map(([path, { size }]) => [path, size]));
	return { tree: (await hashFiles(scratch, root, { sizes })).tree, stats };
}

/** The modes of the files that were read, and of the folders that lead to `paths`. */
export function readModes(root: string, paths: string[], { stats }: FilesRead): Modes {
	const inspect = inspector(root);
	const folders = [...new Set(paths.flatMap(parentsOf))].map((folder) => [folder, inspect(folder)] as const);
	const found = [...folders.filter(([, stats]) => stats?.isDirectory()), ...stats];
	return new Map(found.flatMap(([path, stats]) => (stats && !stats.isSymbolicLink() ? [[path, stats.mode]] : [])));
}

const FILE_TYPE = 0o170000;
const FOLDER = 0o040000;
export const isFolderMode = (mode: number | undefined): mode is number => ((mode ?? 0) & FILE_TYPE) === FOLDER;

/** git knows only whether a file is executable. The other bits stay, or a private file would become readable by all. */
function permissionsFor({ mode }: TreeEntry, old: number): number {
	const executable = mode === "100755" ? old & 0o111 || (old & 0o444) >> 2 : 0;
	return (old & 0o666) | executable;
}

export async function flush(path: string | Buffer, permissions?: number): Promise<void> {
	const file = await reach(path, (found) => open(found));
	try {
		if (permissions !== undefined) await file.chmod(permissions);
		await file.sync();
	} finally {
		await file.close();
	}
}

export async function removeStaging(root: string): Promise<void> {
	if (!sandboxedRootOf(root)) await removeTree(join(root, STAGING));
}

async function stage(scratch: Scratch, folder: string, writes: { path: string; to: TreeEntry }[], modes: Modes) {
	await mkdir(folder, { mode: 0o700 });
	await writeFile(join(folder, ".gitignore"), "*\n");
	await checkOutNumbered(
		scratch,
		writes.map(({ to }) => to),
		folder,
	);
	const limit = pLimit(FLUSHES_AT_ONCE);
	await together(
		writes.map(({ path, to }, at) => {
			const old = modes.get(path);
			const permissions = old === undefined || isFolderMode(old) ? undefined : permissionsFor(to, old);
			return isFile(to) && limit(() => flush(join(folder, `${at}`), permissions));
		}),
	);
}

export const changedMeanwhile = (paths: string[]): FleetError =>
	new FleetError("pull_conflict", `Something else changed ${nameSome(paths)} meanwhile.`, {
		remedy: "Nothing was changed by this command. Try again.",
	});

/** Removes those of `folders` that are empty, or become so. */
export function removeEmptyFolders(root: string, folders: Iterable<string>): void {
	const inspect = inspector(root);
	for (const folder of [...folders]
		.filter((path) => inspect(path)?.isDirectory())
		.sort((a, b) => b.length - a.length)) {
		try {
			reachEntrySync(onDisk(root, folder), (entry) => rmdirSync(entry));
		} catch (error) {
			if (!hasCode(error, "ENOTEMPTY", "EEXIST", "ENOENT", "EBUSY", "EACCES")) throw error;
		}
	}
}

export type Replacement = {
	changes: TreeChange[];
	/** The files that the changes start from. One that has been touched since stops the writing. */
	read: FilesRead;
	/** For the files and folders that are written. The others get the usual ones. */
	modes: Modes;
	/** Whether a folder of `modes` stays when its last file goes. */
	keepsFolders: boolean;
};

export async function replaceFiles(scratch: Scratch, root: string, replacement: Replacement): Promise<void> {
	const { changes, read, modes, keepsFolders } = replacement;
	const { signal } = scratch.git;
	// A sandbox could tamper with files that wait in its workspace. That is in the store, as the scratch repository is.
	const staging = join(sandboxedRootOf(root) ? await makeScratchFolder(scratch) : root, STAGING);
	const writes = changes.flatMap(({ path, to }) => (to ? { path, to } : []));
	const deletions = changes.flatMap(({ path, to }) => (to ? [] : path));
	const look = (path: string) => lookInside(onDisk(root, path));
	const stamp = (stats?: Stats) => stats && [stats.ino, stats.mode, stats.size, stats.mtimeMs].join();
	function requireUntouched(path: string): void {
		if (stamp(look(path)) !== stamp(read.stats.get(path))) throw changedMeanwhile([path]);
	}
	function makeFolder(folder: string): void {
		const [found, mode] = [look(folder), modes.get(folder)];
		if (found?.isDirectory()) return;
		if (found) throw changedMeanwhile([folder]);
		reachEntrySync(onDisk(root, folder), (entry) => mkdirSync(entry));
		if (isFolderMode(mode)) reachSync(onDisk(root, folder), (made) => chmodSync(made, mode & ~FILE_TYPE));
	}

	await removeStaging(root);
	try {
		await stage(scratch, staging, writes, modes);
		// Deletions come first, since a file may take the name of a folder, or another spelling of its own.
		await paced(deletions, signal, (path) => {
			requireUntouched(path);
			reachEntrySync(onDisk(root, path), unlinkSync);
		});
		const needed = new Set(writes.flatMap(({ path }) => parentsOf(path)));
		const emptied = new Set(deletions.flatMap(parentsOf)).difference(needed);
		removeEmptyFolders(
			root,
			keepsFolders ? [...emptied].filter((folder) => !isFolderMode(modes.get(folder))) : emptied,
		);
		await paced(needed, signal, makeFolder);
		await paced(writes.entries(), signal, ([at, { path }]) => {
			if (look(path)?.isDirectory()) removeEmptyFolders(root, foldersIn(root, path));
			requireUntouched(path);
			reachEntrySync(onDisk(root, path), (entry) => renameSync(join(staging, `${at}`), entry));
		});
		for (const folder of new Set(changes.map(({ path }) => parentOf(path))))
			await unlessMissing(flush(onDisk(root, folder)));
	} finally {
		await removeStaging(root);
	}
}
