// A commit holds only a pointer to a Git LFS file. The content has to reach the origin's LFS store by another way.
import { createHash } from "node:crypto";
import { constants, createReadStream } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { KIB } from "../../protocol/limits.ts";
import { makeFolders, renameEntry } from "../../system/sandbox/files.ts";
import { reachEntry } from "../../system/sandbox/reach.ts";
import { type Checkout, exists } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { revisions } from "../git/pack.ts";
import { commitTree, type Scratch } from "../git/scratch.ts";
import { lfsObjects, readSettings } from "../git/settings.ts";
import { checkOutNumbered, editTree, isFile, listEntries, makeScratchFolder, type TreeEdit } from "../git/trees.ts";
import { randomKey } from "../store/store.ts";
import { changesIn } from "./commits.ts";
import type { Incoming } from "./origin.ts";

/** The limit that the Git LFS specification sets. */
const MAX_POINTER_BYTES = KIB;
const POINTER =
	/^(\w+) blob \d+\nversion https:\/\/git-lfs\.github\.com\/spec\/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})$/gm;

/** The pointers that the commits add: the path of each, by the SHA-256 of its content. */
export async function findPointers(git: Git, commits: string[]): Promise<Map<string, string>> {
	const paths = new Map((await changesIn(git, commits)).flatMap(({ path, to }) => (isFile(to) ? [[to.id, path]] : [])));
	const ids = [...paths.keys()];
	const sizes = await git.lines(["cat-file", "--batch-check=%(objectsize)"], { input: revisions(ids, []) });
	const small = ids.filter((_, at) => Number(sizes[at]) < MAX_POINTER_BYTES);
	const contents = await git.text(["cat-file", "--batch"], { input: revisions(small, []) });
	// A file may itself quote what cat-file prints.
	const pointers = contents.matchAll(POINTER).filter(([, id = ""]) => paths.has(id));
	return new Map(pointers.map(([, id = "", hash = ""]) => [hash, paths.get(id) ?? ""]));
}

async function locator(checkout: Checkout): Promise<(hash: string) => string> {
	const objects = lfsObjects(await readSettings(checkout), checkout);
	return (hash) => join(objects, hash.slice(0, 2), hash.slice(2, 4), hash);
}

/** In a workspace: a commit of the contents that `commits` point to, each named by its hash. */
export async function commitLfsObjects(checkout: Checkout, scratch: Scratch, commits: string[]) {
	const locate = await locator(checkout);
	const edits: TreeEdit[] = [];
	for (const hash of (await findPointers(scratch.git, commits)).keys()) {
		if (!(await exists(locate(hash)))) continue;
		edits.push([hash, { mode: "100644", id: await scratch.git.text(["hash-object", "-w", locate(hash)]) }]);
	}
	return edits.length > 0 ? commitTree(scratch.git, await editTree(scratch, undefined, edits)) : undefined;
}

/** At the origin: stores the contents that `commits` point to. Returns the paths of those that did not come. */
export async function storeLfsObjects({ checkout, scratch, changes }: Incoming, commits: string[]): Promise<string[]> {
	const pointers = await findPointers(scratch.git, commits);
	if (pointers.size === 0) return [];
	const locate = await locator(checkout);
	const sent = changes.lfsObjects ? await listEntries(scratch, changes.lfsObjects) : undefined;
	const onDisk = await listEntries(scratch, changes.files);
	const lacking = new Set<string>();
	for (const [hash, path] of pointers) {
		if (await exists(locate(hash))) continue;
		const entry = sent?.get(hash) ?? onDisk.get(path);
		const folder = await makeScratchFolder(scratch);
		const digest = createHash("sha256");
		if (isFile(entry)) {
			await checkOutNumbered(scratch, [entry], folder);
			await pipeline(createReadStream(join(folder, "0")), digest);
		}
		if (digest.digest("hex") !== hash) {
			lacking.add(path);
			continue;
		}
		const draft = `${locate(hash)}-${randomKey()}`;
		await makeFolders(dirname(draft));
		await reachEntry(draft, (entry) => copyFile(join(folder, "0"), entry, constants.COPYFILE_EXCL));
		await renameEntry(draft, locate(hash));
	}
	return [...lacking];
}
