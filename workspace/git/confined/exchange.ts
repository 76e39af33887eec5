// A git that obeys a sandboxed workspace's settings may run the agent's programs. If those could write a scratch
// repository or an outbox, they could leave settings, alternates or links there for an unconfined git to obey.
// So that git writes in a folder of its own, and only its index and its objects are taken from there, as plain files.
import { constants } from "node:fs";
import { copyFile, lstat, mkdir, readdir, rename, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { removeByDescriptor } from "../../../system/sandbox/files.ts";
import { makeTemporary, randomKey } from "../../store/store.ts";
import { unlessMissing } from "../paths.ts";

export type Exchange = {
	folder: string;
	/** Points git at the folder. */
	env: NodeJS.ProcessEnv;
	/** Call only after every process in the sandbox has ended. */
	collect(): Promise<void>;
	close(): Promise<void>;
};

const OBJECT = /^(?:[0-9a-f]{2}\/[0-9a-f]{38,62}|pack\/pack-[0-9a-f]+\.(?:pack|idx))$/;

/** Keeps the date, from which git tells which entries of an index it can trust. */
async function copyPlainFile(from: string, to: string): Promise<void> {
	const stats = await unlessMissing(lstat(from));
	if (!stats?.isFile()) return;
	const draft = join(dirname(to), `tmp_${randomKey()}`);
	await mkdir(dirname(to), { recursive: true });
	await copyFile(from, draft, constants.COPYFILE_FICLONE);
	await utimes(draft, stats.atime, Math.floor(stats.mtimeMs / 1000));
	await rename(draft, to);
}

const plainFolder = async (path: string): Promise<string[]> =>
	(await unlessMissing(lstat(path)))?.isDirectory() ? readdir(path) : [];

async function collectObjects(from: string, to: string): Promise<void> {
	for (const folder of await plainFolder(from)) {
		// git sees a pack once its index is there, so that comes last.
		const paths = (await plainFolder(join(from, folder))).map((name) => `${folder}/${name}`);
		for (const path of paths.sort().reverse())
			if (OBJECT.test(path)) await copyPlainFile(join(from, path), join(to, path));
	}
}

/** `index` and `objects` are where git was asked to write. */
export async function openExchange(store: string, index?: string, objects?: string): Promise<Exchange> {
	const folder = await makeTemporary(store);
	const [ownIndex, ownObjects] = [join(folder, "index"), join(folder, "objects")];
	await mkdir(join(ownObjects, "pack"), { recursive: true });
	if (index) await copyPlainFile(index, ownIndex);
	const changedAt = async () => (await unlessMissing(lstat(ownIndex)))?.mtimeMs;
	const given = await changedAt();
	return {
		folder,
		env: { ...(index && { GIT_INDEX_FILE: ownIndex }), ...(objects && { GIT_OBJECT_DIRECTORY: ownObjects }) },
		async collect() {
			if (objects) await collectObjects(ownObjects, objects);
			if (index && (await changedAt()) !== given) await copyPlainFile(ownIndex, index);
		},
		close: () => removeByDescriptor(folder),
	};
}
