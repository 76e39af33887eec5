import { spawnSync } from "node:child_process";
import type { SpawnOptions } from "../../client/index.ts";
import type { Dice } from "./dice.ts";

/** Without bubblewrap the run goes on unconfined, and its table shows no sandboxed spawn. */
const SANDBOXED_SHARE = spawnSync("bwrap", ["--version"]).status === 0 ? 0.25 : 0;

/** The extra options of one new conversation or ticket. Its clones and its moves inherit them. */
export const extraSpawnOptions = (dice: Dice): SpawnOptions => (dice.chance(SANDBOXED_SHARE) ? { sandbox: true } : {});
