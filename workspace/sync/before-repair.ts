// A model can end a conflict or a failing check by discarding its work, and a sync has by then taken the conflicting
// changes out of its commits. So the work is saved before each repair, and work that is then gone does not pass as landed.
import { FleetError } from "../../protocol/errors.ts";
import { BEFORE_REPAIR } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import { treeOf } from "../git/scratch.ts";
import { saveWork } from "../remove/save-work.ts";
import type { Work } from "../snapshot/work.ts";
import { KEEP_SAVED_DAYS } from "../store/delete-expired.ts";
import { readProgress, writeProgress } from "../store/progress.ts";
import { inStore } from "../store/store.ts";
import { describeUnresolved } from "./conflicts.ts";

export const isEmpty = async ({ scratch, tree, baseline }: Work): Promise<boolean> =>
	tree === (await treeOf(scratch.git, baseline));

/** Work that still has markers keeps its earlier patch, which has none. */
export async function saveBeforeRepair(store: string, work: Work, label: string): Promise<Work> {
	if (work.progress.beforeRepair && (await describeUnresolved(work))) return work;
	const { patch } = await saveWork(work, { store, label: `before-repair-${label}`, parts: "patch" });
	if (!patch) return work;
	const progress = { ...work.progress, beforeRepair: patch };
	await writeProgress(inStore(store, "worktrees", work.workspace.id), progress);
	return { ...work, progress };
}

const whereKept = (patch: string): string =>
	oneLine(`Its work from before the repair is kept for ${KEEP_SAVED_DAYS} days in ${patch}`);

export const noteOnSavedWork = ({ progress: { beforeRepair } }: Work): Note[] =>
	beforeRepair ? [{ kind: BEFORE_REPAIR, message: whereKept(beforeRepair) }] : [];

export async function refuseDiscardedWork(work: Work): Promise<void> {
	const { beforeRepair } = work.progress;
	if (!beforeRepair || !(await isEmpty(work))) return;
	throw new FleetError("work_discarded", "It has no work left after its repair, so there is nothing to land.", {
		remedy: `${whereKept(beforeRepair)}. Apply it in your checkout with \`git apply --3way\`. If the branch needs none of it, run \`pi-fleet rm\`.`,
	});
}

/** For work that has come through its repair. If it is dropped later, the repair is not to blame. */
export async function endRepair(store: string, { workspace, progress }: Work): Promise<void> {
	if (!progress.beforeRepair) return;
	const now = await readProgress(store, workspace);
	await writeProgress(inStore(store, "worktrees", workspace.id), { ...now, beforeRepair: undefined });
}
