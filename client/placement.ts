import { FleetError } from "../protocol/errors.ts";
import type { Connection } from "./connection.ts";

/** In place of a machine's name, this asks for the one with the most room. */
export const AUTO = "auto";

export const chooseMachine = (
	connection: Connection,
	wishes: { model?: string; need?: string[]; leaving?: string },
	signal?: AbortSignal,
): Promise<{ machine: string; reason: string }> => connection.call("chooseMachine", wishes, signal);

export function requireAutoFor(need: string[] | undefined, machine: string | undefined): void {
	if (!need?.length || machine === AUTO) return;
	const remedy = "Give `auto` as the machine, as in `--on auto --need gpu`.";
	throw new FleetError("bad_request", "--need limits the choice of a machine, and none is being chosen.", { remedy });
}
