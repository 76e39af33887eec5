import { FleetError } from "../../protocol/errors.ts";
import { type Changes, DEFAULT_TRANSFER_LIMIT_BYTES, type Workspace } from "../../protocol/workspace.ts";
import { refuseOperationInProgress, resolveCommit } from "../git/checkout.ts";
import { borrowing, commitTree, treeOf } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { note } from "../notes.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import { refuseUnmerged } from "../snapshot/staging.ts";
import { copyIndex } from "../snapshot/unchanged.ts";
import { recordWork, sideRefs, type Work, withWork } from "../snapshot/work.ts";
import { readProgress, writeProgress } from "../store/outbox.ts";
import { inStore, withLock } from "../store/store.ts";

/** Where the workspace is: the first step of a pull. `forBranch` must be set if the pull will name a branch. */
export function collectChanges(
	store: string,
	workspace: Workspace,
	options: Limited & { forBranch?: boolean },
): Promise<Changes> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	return withWork(store, workspace, { limitBytes, signal }, async (work) => {
		const { checkout } = work;
		await refuseOperationInProgress(checkout);
		refuseUnmerged(work.listing.index);
		const branchTip = options.forBranch ? await commitEverything(work) : undefined;
		const files = await recordWork(store, workspace, work);
		const parcel = {
			outbox: workspace.id,
			objectFormat: workspace.objectFormat,
			commits: branchTip ? [files, branchTip] : [files],
			shallow: checkout.repository ? await shallowCommits(checkout.repository) : [],
		};
		const notes = [...work.notes, ...note("refs", await sideRefs(checkout, workspace.head))];
		return { version: 1, parcel, origin: workspace.origin, files, branchTip, notes };
	});
}

/**
 * What `git add -A` and `git commit` would make, without touching the index or HEAD. Unlike a snapshot, this commit
 * joins the user's history, so it converts line ends and leaves ignored files out.
 */
async function commitEverything({ checkout, scratch }: Work): Promise<string> {
	const { repository } = checkout;
	if (!repository)
		throw new FleetError("bad_branch", "The workspace is not a repository, so it has no branches.", {
			remedy: "Pull without --branch, or save the output of `pi-fleet diff` and apply it.",
		});
	const index = await copyIndex(repository, scratch);
	const objects = { GIT_OBJECT_DIRECTORY: scratch.objects, ...borrowing([repository.objects]) };
	const user = checkout.git.with({ GIT_INDEX_FILE: index, ...objects });
	await user.text(["add", "--all"]);
	const tree = await user.text(["write-tree"]);
	const head = await resolveCommit(user, "HEAD");
	const git = scratch.git.with(objects);
	if (head && tree === (await treeOf(git, head))) return head;
	// The parent's date makes a repeated pull produce the same commit.
	const date = head && `@${await user.text(["log", "-1", "--no-show-signature", "--format=%ct", head, "--"])} +0000`;
	const dated = date ? git.with({ GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }) : git;
	return commitTree(dated, tree, head, "Uncommitted work from a pi-fleet workspace");
}

/** Where the workspace is: the last step of a pull. If it is missed, the work merely still counts as unpulled. */
export function markPulled(store: string, workspace: Workspace, pulled: string, signal: AbortSignal): Promise<void> {
	return withLock(store, workspace.id, signal, async () => {
		const progress = await readProgress(store, workspace);
		await writeProgress(inStore(store, "worktrees", workspace.id), { ...progress, pulled });
	});
}
