import { withTimeout } from "../../protocol/condition.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import type { RemovalBrief, RemovalProof, SavedWork } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { exists } from "../git/checkout.ts";
import { treeOf } from "../git/scratch.ts";
import { listChanges, pathsOf } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { changesOf } from "../pull/changes.ts";
import { type Work, withWork } from "../snapshot/work.ts";
import { isLinkedCache } from "../store/cache.ts";
import { discard, inStore, withLock } from "../store/store.ts";
import { noteOnSavedWork } from "../sync/before-repair.ts";
import { MAX_SAVED_MIB, sortUntracked } from "./ignored.ts";
import { describeKinds, describeOnlyHere, filesBesideRoot } from "./only-here.ts";
import { type Saving, saveWork } from "./save-work.ts";

/** A sandboxed agent can make git wait for ever, and must not be able to keep its workspace that way. */
const FORCED_SAVE_TIMEOUT_MS = 2 * 60 * 1000;

export type Removal = Limited & {
	label: string;
	/** What a search elsewhere found. A released coordinator makes none, and then the record of pulls decides. */
	proof?: RemovalProof;
};

const isUnchanged = async ({ scratch, tree }: Work, snapshot: string | undefined): Promise<boolean> =>
	snapshot !== undefined && tree === (await treeOf(scratch.git, snapshot));

/** Where the workspace is: what has to be found elsewhere before it can go. */
export async function briefRemoval(store: string, workspace: Workspace, options: Limited): Promise<RemovalBrief> {
	if (!(await exists(workspace.root))) return { pulledInto: [] };
	return withWork(store, workspace, options, async (work) => ({
		changes: await changesOf(store, work),
		isUnchanged: await isUnchanged(work, work.baseline),
		leftWithInstance: await isUnchanged(work, work.progress.moved),
		pulledInto: work.progress.pulledInto ?? [],
	}));
}

function refuseAny(label: string, found: string[], remedy?: string): void {
	if (found.length === 0) return;
	throw new FleetError("unpulled_work", `"${oneLine(label)}" has work that is not pulled: ${found.join("; ")}.`, {
		remedy,
	});
}

const onlyHereRemedy = ({ root }: Workspace): string =>
	`No pull carries that. In ${oneLine(root)}, merge it into the working files, push it or delete it. Or pass --force.`;

const describeBesideRoot = async ({ root }: Workspace): Promise<string[]> =>
	describeKinds({ "work beside its folder, in": (await filesBesideRoot(root)).map((name) => `../${name}`) });

async function refuseLoss(work: Work, { label, proof }: Removal): Promise<void> {
	const { scratch, progress, tree, baseline } = work;
	const onlyHere = [
		...(await describeBesideRoot(work.workspace)),
		...(await describeOnlyHere(work, await isUnchanged(work, progress.moved))),
		...describeKinds({
			[`ignored files over the ${MAX_SAVED_MIB} MiB that can be kept, in`]: (await sortUntracked(work)).tooLarge,
		}),
	];
	if (!proof?.isOriginGone && (await isUnchanged(work, baseline)))
		return refuseAny(label, onlyHere, onlyHereRemedy(work.workspace));
	if (proof?.failure && onlyHere.length === 0) throw FleetError.fromFailure(proof.failure);
	const since = proof ? (proof.files ?? baseline) : progress.pulled;
	const unproven = new Set([...(proof?.missing ?? []), ...pathsOf(await listChanges(scratch.git, since, tree))]);
	if (unproven.size === 0) return refuseAny(label, onlyHere, onlyHereRemedy(work.workspace));
	const remedy = (await isUnchanged(work, progress.pulled))
		? "It was pulled, but is not in the checkout or its history. `pi-fleet pull --again` brings it, and --force drops it."
		: undefined;
	refuseAny(label, [...describeKinds({ "changes to": [...unproven] }), ...onlyHere], remedy);
}

/** Throws what `removeWorkspace` would refuse with, and changes nothing. */
export async function checkRemoval(store: string, workspace: Workspace, removal: Removal): Promise<void> {
	if (await exists(workspace.root)) await withWork(store, workspace, removal, (work) => refuseLoss(work, removal));
	else refuseAny(removal.label, await describeBesideRoot(workspace), onlyHereRemedy(workspace));
}

/** Saves some of a workspace, and leaves it in place. `into` is another store to save in. */
export function saveWorkspace(
	store: string,
	workspace: Workspace,
	{ into = store, ...options }: Removal & Pick<Saving, "parts"> & { into?: string },
): Promise<SavedWork> {
	return withWork(store, workspace, options, (work) => saveWork(work, { ...options, store: into }));
}

/** Deletes a workspace and saves nothing. One that is already gone is no error. */
export async function discardWorkspace(store: string, { id, cache }: Workspace, signal: AbortSignal): Promise<void> {
	await withLock(store, id, signal, async () => {
		await discard(store, inStore(store, "worktrees", id));
		await discard(store, inStore(store, "outboxes", id));
		if (await isLinkedCache(inStore(store, "caches", cache))) await discard(store, inStore(store, "caches", cache));
	});
}

/** Saves what a workspace holds, and deletes it. Without `force`, it refuses unless all its work is shown to be elsewhere. */
export async function removeWorkspace(
	store: string,
	workspace: Workspace,
	removal: Removal & { force?: boolean },
): Promise<SavedWork> {
	const { force, label, signal } = removal;
	let saved: SavedWork = { notes: [] };
	if (await exists(workspace.root)) {
		const isBounded = force && sandboxedRootOf(workspace.root);
		const reading = isBounded ? { ...removal, signal: withTimeout(signal, FORCED_SAVE_TIMEOUT_MS) } : removal;
		saved = await withWork(store, workspace, reading, async (work) => {
			if (!force) await refuseLoss(work, removal);
			const { notes, ...places } = await saveWork(work, { store, label, parts: "all" });
			return { ...places, notes: [...notes, ...noteOnSavedWork(work).map(({ message }) => message)] };
		}).catch((error) => {
			if (!force || signal.aborted) throw error;
			return { notes: [`Nothing of its workspace could be kept: ${oneLine(messageOf(error))}`] };
		});
	} else if (!force) await checkRemoval(store, workspace, removal);
	await discardWorkspace(store, workspace, signal);
	return saved;
}
