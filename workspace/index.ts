// `store` is a directory that belongs to this library, one for each machine. No step keeps anything in memory for the next.
//
// A transfer: snapshot (source), holdings (target), pack (source), receive (target). On one machine: copyWorkspace.
// A pull: collectChanges (workspace), originHoldings (origin), pack (workspace), applyChanges (origin),
// markPulled (workspace). On one machine: pullLocally.

export { checkGit } from "./git/git.ts";
export { type Pack, pack } from "./git/pack.ts";
export { collectChanges, markPulled } from "./merge/changes.ts";
export { type Diff, diff } from "./merge/diff.ts";
export { applyChanges, originHoldings, type PullOptions, pullLocally } from "./merge/pull.ts";
export { copyWorkspace, receive } from "./receive/receive.ts";
export { runSetup, type SetupOptions } from "./receive/setup.ts";
export { removeWorkspace, unpulledWork } from "./remove/remove.ts";
export { type SnapshotOptions, snapshot } from "./snapshot/snapshot.ts";
export { holdings } from "./store/cache.ts";
export { sweep } from "./store/sweep.ts";
