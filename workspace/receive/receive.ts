import { mkdir, realpath, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Manifest, type Workspace } from "../../protocol/workspace.ts";
import { checkoutAt, exists } from "../git/checkout.ts";
import { type Chunks, together } from "../git/git.ts";
import { checkComplete, checkFiles, unpack } from "../git/pack.ts";
import { withScratch } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { baselineOf } from "../merge/baseline.ts";
import { readAncestry } from "../merge/sync-points.ts";
import { saveInstructions } from "../snapshot/instructions.ts";
import { listRefs } from "../snapshot/refs.ts";
import { cacheObjects } from "../snapshot/work.ts";
import { admit, cacheKey, holdings, openLinkedCache } from "../store/cache.ts";
import { readOrigin } from "../store/origins.ts";
import { writeProgress } from "../store/progress.ts";
import { discard, inStore, makePrivateDirectory, randomKey, useObjects } from "../store/store.ts";
import type { SourceCheckout } from "./inherit.ts";
import { linkObjects } from "./link-objects.ts";
import { buildWorktree } from "./worktree.ts";

export type ReceiveOptions = Limited & {
	/**
	 * The checkout on this machine whose git settings and hooks the copy gets: the one that the manifest was made of,
	 * or the one where the work began. The caller must know this for itself, and never take it from the sender.
	 */
	inherits?: "source" | "origin";
};

export const SHARED_REFS = ["heads", "remotes", "tags", "notes", "replace"].map((kind) => `refs/${kind}`);

async function findSource(store: string, manifest: Manifest, { inherits, signal }: ReceiveOptions) {
	const root = inherits === "origin" ? (await readOrigin(store, manifest.origin.id))?.root : inherits && manifest.root;
	return root && (await exists(root)) ? checkoutAt(store, root, signal) : undefined;
}

/**
 * On the target: verifies a pack and makes a new workspace of it. The workspace appears whole, by one rename,
 * or not at all. `manifest` must have passed its schema; beyond that, neither it nor the pack is trusted.
 */
export async function receive(store: string, manifest: Manifest, chunks: Chunks, options: ReceiveOptions) {
	const checkout = await findSource(store, manifest, options);
	const source = checkout?.repository && manifest.repository && { ...checkout, repository: checkout.repository };
	const place = { copiedFrom: checkout?.root, source };
	if (!source || options.inherits !== "source") return build(store, manifest, chunks, options, place);

	const linkedCache = await openLinkedCache(store);
	try {
		// The refs are read first, so that every object they lead to is there to be linked.
		const refs = await listRefs(source.git, ...SHARED_REFS);
		await linkObjects(store, source.repository.objects, cacheObjects(store, linkedCache), options.signal);
		return await build(store, manifest, chunks, options, { ...place, linkedCache, refs });
	} catch (error) {
		await discard(store, inStore(store, "caches", linkedCache));
		throw error;
	}
}

type Place = {
	copiedFrom?: string;
	source?: SourceCheckout;
	linkedCache?: string;
	refs?: Awaited<ReturnType<typeof listRefs>>;
};

async function build(
	store: string,
	manifest: Manifest,
	chunks: Chunks,
	options: Limited,
	place: Place,
): Promise<Workspace> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { copiedFrom, source, linkedCache, refs } = place;
	const { parcel, files, base, pulled, origin, repository, setup, originHead, line = randomKey() } = manifest;
	const { objectFormat, shallow, partial = false } = parcel;
	const cache = linkedCache ?? cacheKey(manifest);
	const objects = await useObjects(inStore(store, "caches", cache));
	const held = await holdings(store, manifest, { sameMachine: Boolean(linkedCache) });

	return withScratch(store, { objectFormat, shallow, borrow: [objects] }, signal, async (scratch) => {
		const { git } = scratch;
		await unpack(git, chunks, limitBytes);
		const { head, upstream, index, refs: carried = [] } = repository ?? {};
		const branches = carried.filter(({ name }) => !name.startsWith("refs/tags/")).map(({ id }) => id);
		const named = [files, base, pulled, head, upstream?.commit, index?.staged, index?.intended, ...branches];
		const commits = [...new Set(named.filter((commit) => commit !== undefined))];
		const [paths, baseline, history] = await together([
			checkFiles(git, files, limitBytes),
			baselineOf(git, files, base),
			base === files ? undefined : readAncestry(git, files),
			checkComplete(git, [...commits, ...carried.map(({ id }) => id)], held, partial),
			base !== files && checkFiles(git, base, Number.POSITIVE_INFINITY),
			index?.intended && checkFiles(git, index.intended, limitBytes),
		]);
		await admit(inStore(store, "caches", cache), scratch.objects, commits, partial);

		const home = join(scratch.directory, "home");
		const name = directoryName(origin.root);
		await mkdir(home, { mode: 0o700 });
		await together([
			buildWorktree(scratch, { store, root: join(home, name), objects, manifest, paths, source, refs }),
			writeProgress(home, { version: 1, latest: files, pulled, cache, baseline, syncPoint: history?.syncPoint }),
			saveInstructions(home, manifest.instructions),
		]);

		const id = randomKey();
		await makePrivateDirectory(inStore(store, "worktrees"));
		const root = join(await realpath(inStore(store, "worktrees")), id, name);
		signal.throwIfAborted();
		await rename(home, inStore(store, "worktrees", id));
		const cwd = join(root, manifest.subdirectory);
		return { version: 1, id, root, cwd, cache, objectFormat, origin, base, head, line, originHead, copiedFrom, setup };
	});
}

/** Tools name things after the project's directory, so the copy keeps that name where it can. */
const directoryName = (root: string): string =>
	basename(root)
		.replace(/[^\p{L}\p{N}._-]/gu, "-")
		.replace(/^[.-]+/, "")
		.slice(0, 60) || "workspace";
