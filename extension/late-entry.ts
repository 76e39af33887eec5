// The entry of dist/extension-late.ts. A Pi that started before an upgrade calls these, so each keeps its name and its
// contract in every later release. Whatever lies behind them may change. The bundle runs a module only when it is asked for.

export const delegation = () => import("./subagent/delegation.ts");
export const background = () => import("./background/background.ts");
export const subagentCommands = () => import("./fleet/subagents.ts");
export const listInstances = () => import("./fleet/list-instances.ts");
export const cloneAndMove = () => import("./fleet/clone-and-move.ts");
export const handoff = () => import("./handoff/handoff.ts");
export const failures = () => import("./describe-failure.ts");

// Only release 0.1.0 asks for these, through the files that stand at its paths.
export const isolatedRunner = () => import("./subagent/isolated-runner.ts");
export const handoffToMachine = () => import("./handoff/to-machine.ts");
export const supervisorLauncher = () => import("../client/launch-supervisor.ts");
export const supervisorApi = () => import("../protocol/api/supervisor-api.ts");
