import { constants } from "node:fs";
import { copyFile, lstat, mkdir, readdir, readlink, symlink } from "node:fs/promises";
import { ignoring } from "../../system/sandbox/files.ts";
import { reach, reachEntry } from "../../system/sandbox/reach.ts";
import { onDisk, parentsOf, unlessMissing } from "../git/paths.ts";
import { makePrivateDirectory } from "./store.ts";

/** False if a link is in the way. The source may have changed since an earlier path was copied as that link. */
async function makeParents(to: string, path: string): Promise<boolean> {
	await makePrivateDirectory(to);
	for (const parent of parentsOf(path)) {
		const stats = await unlessMissing(lstat(onDisk(to, parent)));
		if (!stats) await mkdir(onDisk(to, parent), 0o700);
		else if (!stats.isDirectory()) return false;
	}
	return true;
}

/**
 * Copies the raw `path` from below `from` to below `to`. It replaces nothing, and links stay links or are left out.
 * Node's `cp` takes only names that are UTF-8, and would make the copy of a read-only folder read-only too.
 */
export async function copyTree(from: string, path: string, to: string, { links = true } = {}): Promise<void> {
	const [source, target] = [onDisk(from, path), onDisk(to, path)];
	const stats = await unlessMissing(reachEntry(source, (entry) => lstat(entry)));
	if (!(await makeParents(to, path))) return;
	if (stats?.isFile()) {
		await reach(source, (file) => copyFile(file, target, constants.COPYFILE_EXCL)).catch(ignoring("ENOENT", "EEXIST"));
	} else if (stats?.isSymbolicLink() && links) {
		await symlink(await reachEntry(source, (link) => readlink(link, "buffer")), target).catch(ignoring("EEXIST"));
	} else if (stats?.isDirectory()) {
		for (const name of await reach(source, (folder) => readdir(folder, "latin1")))
			await copyTree(from, `${path}/${name}`, to, { links });
	}
}
