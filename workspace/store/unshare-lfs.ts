// A copy on the same machine has hard links to its source's Git LFS objects. A write to one would change the source's.
import { constants } from "node:fs";
import { copyFile, lstat, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../git/paths.ts";
import { randomKey } from "./store.ts";

async function unshareFiles(folder: string): Promise<void> {
	for (const entry of (await unlessMissing(readdir(folder, { recursive: true, withFileTypes: true }))) ?? []) {
		const path = join(entry.parentPath, entry.name);
		if (!entry.isFile() || (await lstat(path)).nlink === 1) continue;
		const draft = `${path}-${randomKey()}`;
		await copyFile(path, draft, constants.COPYFILE_FICLONE);
		await rename(draft, path);
	}
}

/** Gives each repository at or below `folder` Git LFS objects of its own. No sandbox may have run there yet. */
export async function unshareLfsObjects(folder: string): Promise<void> {
	for (const entry of (await unlessMissing(readdir(folder, { withFileTypes: true }))) ?? []) {
		if (!entry.isDirectory()) continue;
		if (entry.name === ".git") await unshareFiles(join(folder, ".git/lfs/objects"));
		else await unshareLfsObjects(join(folder, entry.name));
	}
}
