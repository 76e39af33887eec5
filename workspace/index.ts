// `store` is a directory that belongs to this library, one for each machine. No step keeps anything in memory for the next.
//
// A transfer: snapshot (source), holdings (target), pack (source), receive (target). On one machine: copyWorkspace.
// A pull: collectChanges (workspace), originHoldings (origin), pack (workspace), applyChanges (origin),
// markPulled (workspace). On one machine: pullLocally.

export { holdings } from "./cache.ts";
export { collectChanges, markPulled } from "./changes.ts";
export { type Diff, diff } from "./diff.ts";
export { checkGit } from "./git.ts";
export { type Pack, pack } from "./pack.ts";
export { applyChanges, originHoldings, type PullOptions, pullLocally } from "./pull.ts";
export { copyWorkspace, receive } from "./receive.ts";
export { removeWorkspace, unpulledWork } from "./remove.ts";
export { runSetup, type SetupOptions } from "./setup.ts";
export { type SnapshotOptions, snapshot } from "./snapshot.ts";
export { sweep } from "./sweep.ts";
