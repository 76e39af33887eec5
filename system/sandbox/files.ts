// Changes to files that a sandbox may be changing too. None follows a link out of a sandboxed workspace.
import { constants } from "node:fs";
import { chmod, mkdir, open, readdir, rename, rmdir, unlink, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode } from "../../protocol/errors.ts";
import { sandboxedRootOf } from "./mark.ts";
import { descriptorPath, inFolder, O_PATH, type Path, reachEntry } from "./reach.ts";

export const ignoring =
	(...codes: `E${string}`[]) =>
	(error: unknown): undefined => {
		if (!hasCode(error, ...codes)) throw error;
	};

/** As `mkdir -p`. */
export async function makeFolders(path: string): Promise<void> {
	if (!sandboxedRootOf(dirname(path))) return void (await mkdir(path, { recursive: true }));
	await makeFolders(dirname(path));
	await reachEntry(path, (entry) => mkdir(entry)).catch(ignoring("EEXIST"));
}

/** Writes a new file in place of any file or link that is there. */
export function writeAnew(path: string, text: string): Promise<void> {
	if (!sandboxedRootOf(path)) return writeFile(path, text);
	return reachEntry(path, async (entry) => {
		await unlink(entry).catch(ignoring("ENOENT"));
		await writeFile(entry, text, { flag: "wx" });
	});
}

export const renameEntry = (from: Path, to: Path): Promise<void> =>
	reachEntry(from, (source) => reachEntry(to, (target) => rename(source, target)));

/** As `rm -rf`, for Linux. Node's `rm` goes by path, so it would enter a link that had just replaced a folder. */
export async function removeByDescriptor(path: Path): Promise<void> {
	try {
		return await unlink(path);
	} catch (error) {
		if (hasCode(error, "ENOENT")) return;
		if (!hasCode(error, "EISDIR")) throw error;
	}
	const handle = await open(path, O_PATH | constants.O_DIRECTORY | constants.O_NOFOLLOW);
	try {
		const folder = descriptorPath(handle.fd);
		await chmod(folder, 0o700);
		for (const name of await readdir(folder, "buffer")) await removeByDescriptor(inFolder(folder, name));
	} finally {
		await handle.close();
	}
	await rmdir(path);
}
