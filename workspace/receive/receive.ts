import { lstat, mkdir, realpath, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Manifest, type Workspace } from "../../protocol/workspace.ts";
import { type Chunks, together } from "../git/git.ts";
import { checkComplete, checkFiles, pack, unpack } from "../git/pack.ts";
import { fromRaw, nameSome, onDisk, paced, parentsOf, toRaw, unlessMissing } from "../git/paths.ts";
import { type Scratch, withScratch } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { type SnapshotOptions, snapshot } from "../snapshot/snapshot.ts";
import { restoreIndex } from "../snapshot/staging.ts";
import { cacheObjects } from "../snapshot/work.ts";
import { admit, cacheKey, holdings } from "../store/cache.ts";
import { writeProgress } from "../store/outbox.ts";
import { inStore, makePrivateDirectory, randomKey, useObjects } from "../store/store.ts";
import { createRepository } from "./repository.ts";

/**
 * On the target: verifies a pack and makes a new workspace of it. The workspace appears whole, by one rename,
 * or not at all. `manifest` must have passed its schema; beyond that, neither it nor the pack is trusted.
 */
export async function receive(store: string, manifest: Manifest, chunks: Chunks, options: Limited): Promise<Workspace> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { parcel, files, base, pulled, origin, repository, setup } = manifest;
	const { objectFormat, shallow } = parcel;
	const cache = cacheKey(manifest);
	const objects = await useObjects(inStore(store, "caches", cache));
	const held = await holdings(store, manifest);

	return withScratch(store, { objectFormat, shallow, borrow: [objects] }, signal, async (scratch) => {
		const { git } = scratch;
		await unpack(git, chunks, limitBytes);
		const { head, upstream, index } = repository ?? {};
		const named = [files, base, pulled, head, upstream?.commit, index?.staged, index?.intended];
		const commits = [...new Set(named.filter((commit) => commit !== undefined))];
		const [paths] = await together([
			checkFiles(git, files, limitBytes),
			checkComplete(git, commits, held),
			base !== files && checkFiles(git, base, Number.POSITIVE_INFINITY),
			index?.intended && checkFiles(git, index.intended, limitBytes),
		]);
		await admit(inStore(store, "caches", cache), scratch.objects, commits);

		const home = join(scratch.directory, "home");
		const name = directoryName(origin.root);
		await mkdir(home, { mode: 0o700 });
		await together([
			buildWorktree(scratch, join(home, name), cacheObjects(store, cache), manifest, paths),
			writeProgress(home, { version: 1, latest: files, pulled, cache }),
		]);

		const id = randomKey();
		await makePrivateDirectory(inStore(store, "worktrees"));
		const root = join(await realpath(inStore(store, "worktrees")), id, name);
		signal.throwIfAborted();
		await rename(home, inStore(store, "worktrees", id));
		const cwd = join(root, manifest.subdirectory);
		return { version: 1, id, root, cwd, cache, objectFormat, origin, base, head, setup };
	});
}

/** Snapshots a checkout and makes a workspace of it, on one machine. */
export async function copyWorkspace(
	store: string,
	cwd: string,
	options: SnapshotOptions,
): Promise<{ workspace: Workspace; manifest: Manifest }> {
	const manifest = await snapshot(store, cwd, options);
	const { chunks } = await pack(store, manifest.parcel, await holdings(store, manifest), options);
	return { workspace: await receive(store, manifest, chunks, options), manifest };
}

/** Tools name things after the project's directory, so the copy keeps that name where it can. */
const directoryName = (root: string): string =>
	basename(root)
		.replace(/[^\p{L}\p{N}._-]/gu, "-")
		.replace(/^[.-]+/, "")
		.slice(0, 60) || "workspace";

async function buildWorktree(scratch: Scratch, root: string, objects: string, manifest: Manifest, paths: Set<string>) {
	const { parcel, repository, subdirectory } = manifest;
	const git = scratch.git.inWorkTree(root);
	await mkdir(root);
	if (await unlessMissing(lstat(join(scratch.directory, "CONFIG")))) await refuseCaseCollisions(paths, git.signal);
	await together([
		git.text(["read-tree", "--reset", "-u", manifest.files]),
		repository && createRepository(root, objects, parcel, repository, git.signal),
	]);
	for (const path of [toRaw(subdirectory), ...(repository?.submodules ?? [])]) await makeDirectory(root, path);
	if (!repository) return;
	await restoreIndex(git, scratch, repository.index);
	await rename(join(scratch.directory, "index"), join(root, ".git/index"));
}

/** Where the file system folds names, one of the two files would silently replace the other. */
async function refuseCaseCollisions(paths: Set<string>, signal: AbortSignal): Promise<void> {
	const seen = new Map<string, string>();
	await paced(paths, signal, (path) => {
		const folded = fromRaw(path).normalize().toLowerCase();
		const other = seen.get(folded);
		if (other) throw new FleetError("name_collision", `This machine cannot hold both ${nameSome([other, path])}.`);
		seen.set(folded, path);
	});
}

/** As `mkdir -p`, but never through a symlink. */
async function makeDirectory(root: string, path: string): Promise<void> {
	for (const step of [...parentsOf(path), path]) {
		const stats = await unlessMissing(lstat(onDisk(root, step)));
		if (!stats) await mkdir(onDisk(root, step));
		else if (!stats.isDirectory())
			throw new FleetError("bad_transfer", `The data uses ${nameSome([step])} as a directory, which it is not.`);
	}
}
