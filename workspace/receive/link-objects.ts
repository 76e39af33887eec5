// A copy on the same machine takes hard links to its source's objects. That costs no disk and no time for each commit,
// and unlike git's alternates it survives whatever the source later prunes or deletes.
import { constants, linkSync, mkdirSync } from "node:fs";
import { copyFile, readdir, rename, rm, utimes } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { hasCode } from "../../protocol/errors.ts";
import { ignoring, makeFolders } from "../../system/sandbox/files.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { reach, reachEntry } from "../../system/sandbox/reach.ts";
import { exists } from "../git/checkout.ts";
import { paced, unlessMissing } from "../git/paths.ts";
import { readText } from "../git/settings.ts";
import { cacheOfSandboxed } from "../store/sandboxed.ts";
import { inStore, keyOf, makePrivateDirectory, namesIn, randomKey, withLock } from "../store/store.ts";

const GIT_OBJECT = /^(?:[0-9a-f]{2}\/[0-9a-f]+|pack\/(?!\.?tmp)[^/]+\.(?:pack|idx|promisor|rev|mtimes))$/;
const LFS_OBJECT = /^[0-9a-f]{2}\/[0-9a-f]{2}\/[0-9a-f]{64}$/;

/** Node's recursive listing would enter a link, so a sandbox's folders are listed only as deep as objects lie. */
async function listBelow(folder: string): Promise<string[]> {
	if (!sandboxedRootOf(folder)) return readdir(folder, { recursive: true });
	const paths: string[] = [];
	for (const name of await namesIn(folder)) {
		const inner = name.length === 2 ? await namesIn(join(folder, name)) : [];
		paths.push(name, ...inner.map((one) => `${name}/${one}`));
	}
	return paths;
}

async function listObjects(folder: string, pattern: RegExp): Promise<string[]> {
	const subfolders = await namesIn(folder);
	const listings = subfolders.map(async (name) => {
		const paths = (await unlessMissing(listBelow(join(folder, name)))) ?? [];
		return paths.map((path) => `${name}/${path}`);
	});
	return (await Promise.all(listings)).flat().filter((path) => pattern.test(path));
}

/** Visits each file once. `git gc` may be moving objects to a new pack meanwhile, so it looks until none is new. */
async function eachBatch(folder: string, pattern: RegExp, visit: (paths: string[]) => Promise<void>) {
	const seen = new Set<string>();
	while (true) {
		const fresh = (await listObjects(folder, pattern)).filter((path) => !seen.has(path));
		if (fresh.length === 0) return seen;
		await visit(fresh);
		for (const path of fresh) seen.add(path);
	}
}

function linkFiles(from: string, to: string, pattern: RegExp, signal: AbortSignal) {
	return eachBatch(from, pattern, async (paths) => {
		for (const folder of new Set(paths.map(dirname))) mkdirSync(join(to, folder), { recursive: true });
		await paced(paths, signal, (path) => {
			try {
				linkSync(join(from, path), join(to, path));
			} catch (error) {
				if (!hasCode(error, "ENOENT", "EEXIST")) throw error;
			}
		});
	});
}

/** A sandbox could change a file through a hard link, so none is made to or from its workspace. */
function copyFiles(from: string, to: string, pattern: RegExp, signal: AbortSignal) {
	const flags = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE;
	return eachBatch(from, pattern, async (paths) => {
		for (const path of paths) {
			signal.throwIfAborted();
			await makeFolders(dirname(join(to, path)));
			await reach(join(from, path), (file) => reachEntry(join(to, path), (copy) => copyFile(file, copy, flags))).catch(
				ignoring("ENOENT", "EEXIST"),
			);
		}
	});
}

/** Makes `mirror` hold the files of `from` and no others. Objects never change, so only new ones are copied. */
async function updateMirror(from: string, mirror: string, pattern: RegExp, signal: AbortSignal): Promise<void> {
	await makePrivateDirectory(mirror);
	await utimes(mirror, new Date(), new Date());
	const current = await eachBatch(from, pattern, async (paths) => {
		for (const path of paths) {
			signal.throwIfAborted();
			if (await exists(join(mirror, path))) continue;
			const draft = join(mirror, `draft-${randomKey()}`);
			await makePrivateDirectory(dirname(join(mirror, path)));
			await unlessMissing(copyFile(join(from, path), draft).then(() => rename(draft, join(mirror, path))));
		}
	});
	for (const path of await listObjects(mirror, pattern)) if (!current.has(path)) await rm(join(mirror, path));
}

/** Where links are not possible, as between file systems, all copies of one source share one real copy of its objects. */
async function share(store: string, from: string, to: string, pattern: RegExp, signal: AbortSignal): Promise<void> {
	if (sandboxedRootOf(from) || sandboxedRootOf(to)) return void (await copyFiles(from, to, pattern, signal));
	try {
		await linkFiles(from, to, pattern, signal);
	} catch (error) {
		if (!hasCode(error, "EXDEV", "EPERM", "EMLINK", "ENOTSUP")) throw error;
		const mirror = inStore(store, "mirrors", keyOf(from));
		await withLock(store, `mirror-${keyOf(from)}`, signal, async () => {
			await updateMirror(from, mirror, pattern, signal);
			await linkFiles(mirror, to, pattern, signal);
		});
	}
}

async function alternatesOf(directory: string): Promise<string[]> {
	const root = sandboxedRootOf(directory);
	if (root) return [await cacheOfSandboxed(root)].filter((cache) => cache !== undefined);
	const lines = (await readText(join(directory, "info/alternates"))).split("\n");
	return lines.filter((line) => line && !line.startsWith("#")).map((line) => resolve(directory, line));
}

/** Gives the object directory `to` all that those in `from` hold or borrow. */
export async function linkObjects(store: string, from: string[], to: string, signal: AbortSignal): Promise<void> {
	const directories = new Set(from);
	for (const directory of directories) {
		await share(store, directory, to, GIT_OBJECT, signal);
		for (const borrowed of await alternatesOf(directory)) directories.add(borrowed);
	}
}

export const linkLfsObjects = (store: string, from: string, to: string, signal: AbortSignal): Promise<void> =>
	share(store, from, to, LFS_OBJECT, signal);
