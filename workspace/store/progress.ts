import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { Destination } from "../../protocol/pull.ts";
import { CarriedSubmodule, ObjectId, type Workspace } from "../../protocol/workspace.ts";
import { PROGRESS_FILE } from "../../system/sandbox/mark.ts";
import { readText } from "../git/settings.ts";
import { inStore, withLock } from "./store.ts";

/** What changes about a workspace over its life. */
export const WorkProgress = z.object({
	version: z.literal(1),
	/** The workspace's latest snapshot, the latest that was pulled, and the cache that they rest on. */
	latest: ObjectId,
	pulled: ObjectId,
	cache: z.string(),
	/** Whether `pulled` came home by a landing. */
	landed: z.boolean().optional(),
	/** The baseline that it arrived with or last synced to, if that is not the first snapshot. */
	baseline: ObjectId.optional(),
	/** The snapshot that the work's latest sync made, and the origin's commit if that sync was made here. */
	syncPoint: ObjectId.optional(),
	syncedHead: ObjectId.optional(),
	/** The submodules, with the commits that syncs here have moved them to. */
	submodules: z.array(CarriedSubmodule).optional(),
	/** The patch of the work as it was before its latest repair, until some is seen to have come through. */
	beforeRepair: z.string().optional(),
	pulledInto: z.array(Destination).optional(),
	/** The snapshot that left with the instance, if that has moved. */
	moved: ObjectId.optional(),
	/** The ignored files and folders that the set-up command made, as raw paths, and when it had finished. */
	setup: z.object({ made: z.array(z.string()), endedAtMs: z.number() }).optional(),
});
export type WorkProgress = z.infer<typeof WorkProgress>;

export async function readProgressIn(home: string): Promise<WorkProgress | undefined> {
	const text = await readText(join(home, PROGRESS_FILE));
	return text ? WorkProgress.parse(JSON.parse(text)) : undefined;
}

export async function readProgress(store: string, { id }: Workspace): Promise<WorkProgress> {
	const progress = await readProgressIn(inStore(store, "worktrees", id));
	if (!progress) throw new FleetError("workspace_missing", `Workspace ${id} is no longer on this machine.`);
	return progress;
}

/** `home` is the directory that holds the workspace's root. */
export const writeProgress = (home: string, progress: WorkProgress): Promise<void> =>
	writeFileAtomic(join(home, PROGRESS_FILE), JSON.stringify(progress), { mode: 0o600 });

export function updateProgress(
	store: string,
	workspace: Workspace,
	signal: AbortSignal,
	change: (progress: WorkProgress) => Partial<WorkProgress>,
): Promise<void> {
	return withLock(store, workspace.id, signal, async () => {
		const progress = await readProgress(store, workspace);
		await writeProgress(inStore(store, "worktrees", workspace.id), { ...progress, ...change(progress) });
	});
}
