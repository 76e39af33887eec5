import type { SpawnOptions } from "../../client/index.ts";
import type { Dice } from "./dice.ts";

/** The extra options of one new conversation or ticket. Its clones and its moves inherit them. */
export function extraSpawnOptions(_dice: Dice, _use: "conversation" | "ticket"): SpawnOptions {
	return {};
}
