import { realpath, rename } from "node:fs/promises";
import { basename, join } from "node:path";
import {
	DEFAULT_TRANSFER_LIMIT_BYTES,
	type Manifest,
	type RepositoryState,
	type Workspace,
} from "../../protocol/workspace.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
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
import { outboxObjects } from "../store/outbox.ts";
import { writeProgress } from "../store/progress.ts";
import { discard, inStore, makePrivateDirectory, randomKey, useObjects } from "../store/store.ts";
import { objectsOfAll, openSubmodules } from "../submodules/find.ts";
import { linkObjects } from "./link-objects.ts";
import { buildWorktree, type Sources } from "./worktree.ts";

export type ReceiveOptions = Limited & {
	/**
	 * The checkout on this machine whose git settings and hooks the copy gets: the one that the manifest was made of,
	 * or the one where the work began. The caller must know this for itself, and never take it from the sender.
	 */
	inherits?: "source" | "origin";
	/** The store that a source on this machine made its snapshot in, if not this one. */
	sourceStore?: string;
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
	const inner = source ? await openSubmodules(store, source, manifest.submodules) : [];
	const sources: Sources = new Map(
		(source ? [{ path: "", checkout: source }, ...inner] : []).map(({ path, checkout }) => [path, { checkout }]),
	);
	const place = { copiedFrom: checkout?.root, sources };
	if (!source || options.inherits !== "source") return build(store, manifest, chunks, options, place);

	const linkedCache = await openLinkedCache(store);
	try {
		// The refs are read first, so that every object they lead to is there to be linked.
		for (const one of sources.values()) one.refs = await listRefs(one.checkout.git, ...SHARED_REFS);
		const snapshots = manifest.folders ? await outboxObjects(options.sourceStore ?? store, manifest.parcel.outbox) : [];
		const objects = [source.repository.objects, ...objectsOfAll(inner), ...snapshots];
		await linkObjects(store, objects, cacheObjects(store, linkedCache), options.signal);
		return await build(store, manifest, chunks, options, { ...place, linkedCache });
	} catch (error) {
		await discard(store, inStore(store, "caches", linkedCache));
		throw error;
	}
}

type Place = { copiedFrom?: string; sources: Sources; linkedCache?: string };

function commitsOf({ head, upstream, index, refs = [] }: RepositoryState): (string | undefined)[] {
	const branches = refs.filter(({ name }) => !name.startsWith("refs/tags/")).map(({ id }) => id);
	return [head, upstream?.commit, index.staged, index.intended, ...branches];
}

async function build(
	store: string,
	manifest: Manifest,
	chunks: Chunks,
	options: Limited,
	place: Place,
): Promise<Workspace> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { copiedFrom, sources, linkedCache } = place;
	const { parcel, files, base, pulled, origin, repository, setup, originHead, line = randomKey() } = manifest;
	const { objectFormat, shallow, partial = false } = parcel;
	const cache = linkedCache ?? cacheKey(manifest);
	const objects = await useObjects(inStore(store, "caches", cache));
	const held = await holdings(store, manifest, { sameMachine: Boolean(linkedCache) });

	return withScratch(store, { objectFormat, shallow, borrow: [objects] }, signal, async (scratch) => {
		const { git } = scratch;
		await unpack(git, chunks, limitBytes);
		const states = [repository, ...(manifest.submodules ?? []).map((one) => one.repository)].filter(
			(one) => one !== undefined,
		);
		const named = [files, base, pulled, manifest.submoduleHistory, ...(repository ? commitsOf(repository) : [])];
		const needed = states.flatMap((state) => [...commitsOf(state), ...(state.refs ?? []).map(({ id }) => id)]);
		const commits = [...new Set(named.filter((commit) => commit !== undefined))];
		const [paths, baseline, history] = await together([
			checkFiles(git, files, limitBytes),
			baselineOf(git, files, base),
			base === files ? undefined : readAncestry(git, files),
			checkComplete(git, [...commits, ...needed.filter((id) => id !== undefined)], held, partial),
			base !== files && checkFiles(git, base, Number.POSITIVE_INFINITY),
		]);
		for (const { index } of states) if (index.intended) await checkFiles(git, index.intended, limitBytes);
		await admit(inStore(store, "caches", cache), scratch.objects, commits, partial);

		const id = randomKey();
		// A mark counts only in a folder that is laid out as a store's.
		const home = inStore(scratch.directory, "worktrees", id);
		const name = directoryName(origin.root);
		const isSandboxed = Boolean(copiedFrom && sandboxedRootOf(copiedFrom));
		await makePrivateDirectory(home);
		await together([
			buildWorktree(scratch, { store, root: join(home, name), objects, manifest, paths, sources, isSandboxed }),
			writeProgress(home, { version: 1, latest: files, pulled, cache, baseline, syncPoint: history?.syncPoint }),
			saveInstructions(home, manifest.instructions),
		]);

		await makePrivateDirectory(inStore(store, "worktrees"));
		const root = join(await realpath(inStore(store, "worktrees")), id, name);
		signal.throwIfAborted();
		await rename(home, inStore(store, "worktrees", id));
		const cwd = join(root, manifest.subdirectory);
		const submodules = manifest.submodules?.map(({ path, name, head }) => ({ path, name, head }));
		const began = { origin, base, head: repository?.head, line, originHead, submodules };
		return { version: 1, id, root, cwd, cache, objectFormat, ...began, copiedFrom, setup, allowed: manifest.allowed };
	});
}

/** Tools name things after the project's directory, so the copy keeps that name where it can. */
const directoryName = (root: string): string =>
	basename(root)
		.replace(/[^\p{L}\p{N}._-]/gu, "-")
		.replace(/^[.-]+/, "")
		.slice(0, 60) || "workspace";
