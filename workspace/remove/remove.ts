import { FleetError } from "../../protocol/errors.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import { exists } from "../git/checkout.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import { sideRefs, type Work, withWork } from "../snapshot/work.ts";
import { discard, inStore, withLock } from "../store/store.ts";

/** Describes what would be lost with the workspace, or returns undefined if nothing would. Ignored files do not count. */
export async function unpulledWork(
	store: string,
	workspace: Workspace,
	signal: AbortSignal,
): Promise<string | undefined> {
	if (!(await exists(workspace.root))) return undefined;
	return withWork(store, workspace, { signal }, async (work) => {
		const { checkout, scratch, progress, listing, tree } = work;
		const kinds = {
			"changes to": await scratch.git.records(["diff-tree", "-r", "-z", "--name-only", progress.pulled, tree]),
			"commits on": await sideRefs(checkout, workspace.head),
			"work inside": [...listing.nested, ...(await changedSubmodules(work))],
		};
		const found = Object.entries(kinds).filter(([, names]) => names.length > 0);
		return found.map(([kind, names]) => `${kind} ${nameSome(names)}`).join("; ") || undefined;
	});
}

async function changedSubmodules({ checkout, listing }: Work): Promise<string[]> {
	if (listing.submodules.length === 0) return [];
	const args = ["diff-files", "-z", "--name-only", "--ignore-submodules=none", "--"];
	return checkout.git.records([...args, ...listing.submodules.map((path) => `:(literal)${fromRaw(path)}`)]);
}

/** Removes a workspace, refusing to drop unpulled work without `force`. One that is already gone is no error. */
export async function removeWorkspace(
	store: string,
	workspace: Workspace,
	{ force = false, signal }: { force?: boolean; signal: AbortSignal },
): Promise<void> {
	const unpulled = force ? undefined : await unpulledWork(store, workspace, signal);
	if (unpulled) throw new FleetError("unpulled_work", `The workspace has work that was not pulled: ${unpulled}.`);
	await withLock(store, workspace.id, signal, async () => {
		await discard(store, inStore(store, "worktrees", workspace.id));
		await discard(store, inStore(store, "outboxes", workspace.id));
	});
}
