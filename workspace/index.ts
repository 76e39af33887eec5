// `store` is a directory that belongs to this library, one for each machine. No step keeps anything in memory for the next.
//
// A transfer: snapshot (source), holdings (target), pack (source), receive and prepareWorkspace (target).
// A pull: collectChanges (workspace), originHoldings (origin), pack (workspace), applyChanges (origin),
// markPulled (workspace).
// A removal: briefRemoval (workspace), originHoldings, pack and findWork as for a pull, removeWorkspace (workspace).
// A landing: as a pull, with collectWorkToLand and landChanges.
// A sync: collectChanges, originHoldings and pack as for a pull, planSync (origin), syncHoldings (workspace),
// pack (origin), applySync (workspace).

export { checkGit } from "./git/git.ts";
export { type Pack, pack } from "./git/pack.ts";
export { collectWorkToLand } from "./land/changes.ts";
export { landChanges } from "./land/land.ts";
export { type Diff, diff } from "./merge/diff.ts";
export { collectChanges, markPulled } from "./pull/changes.ts";
export { originHoldings } from "./pull/origin.ts";
export { applyChanges } from "./pull/pull.ts";
export { undoPull } from "./pull/undo.ts";
export { prepareWorkspace } from "./receive/prepare.ts";
export { receive } from "./receive/receive.ts";
export { runSetup, type SetupOptions } from "./receive/setup.ts";
export { pointIntoCopy } from "./receive/variables.ts";
export { findWork } from "./remove/find-work.ts";
export { briefRemoval, checkRemoval, discardWorkspace, removeWorkspace, saveWorkspace } from "./remove/remove.ts";
export { type SnapshotOptions, snapshot } from "./snapshot/snapshot.ts";
export { holdings } from "./store/cache.ts";
export { deleteExpired } from "./store/delete-expired.ts";
export { collectGarbage } from "./store/garbage.ts";
export { updateProgress } from "./store/progress.ts";
export { applySync, syncHoldings } from "./sync/apply.ts";
export { planSync } from "./sync/plan.ts";
export { rollBackInterrupted } from "./transaction/rollback.ts";
