// An included folder such as node_modules is large. Where the file system can share blocks between files, as Btrfs and
// XFS do, a copy of it on the same machine takes no room. Elsewhere the same call makes an ordinary copy.
import { constants } from "node:fs";
import { copyFile, mkdir } from "node:fs/promises";
import pLimit from "p-limit";
import { hasCode } from "../../protocol/errors.ts";
import { type Path, reach } from "../../system/sandbox/reach.ts";
import { type Git, together } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { inspector, onDisk, paced, parentOf } from "../git/paths.ts";
import { ownerOf } from "../submodules/parts.ts";

const FILES_AT_ONCE = 16;

/** Checks out `tree` in the empty work tree of `git`, and takes the files of `folders` from below `source`. */
export async function checkOutCloning(git: Git, tree: string, source: string, folders: string[]): Promise<void> {
	await git.text(["read-tree", tree]);
	const inspect = inspector(source);
	const cloned: string[] = [];
	await paced(await IndexEntry.list(git), git.signal, ({ path }) => {
		if (ownerOf(path, folders) && inspect(path)?.isFile()) cloned.push(path);
	});
	for (const folder of new Set(cloned.map(parentOf))) await mkdir(onDisk(git.cwd, folder), { recursive: true });
	const limit = pLimit(FILES_AT_ONCE);
	async function clone(path: string): Promise<void> {
		git.signal.throwIfAborted();
		const copy = (file: Path) => copyFile(file, onDisk(git.cwd, path), constants.COPYFILE_FICLONE);
		await reach(onDisk(source, path), copy).catch((error) => {
			if (!hasCode(error, "ENOENT")) throw error;
		});
	}
	await together(cloned.map((path) => limit(clone, path)));
	// A file may have changed since the snapshot. git compares each, and then writes all that differ or are missing.
	await git.text(["update-index", "-q", "--ignore-missing", "--refresh"], { allow: [1] });
	await git.text(["checkout-index", "--all", "--force", "--index"]);
}
