import { type Failure, FleetError } from "../../protocol/errors.ts";
import { type Instance, nameOf } from "../../protocol/instance.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import type { Landing, LandOptions } from "../land.ts";
import type { Pulled } from "../transfer.ts";
import { isRunning } from "./compare.ts";
import { type Fleet, findCandidates } from "./fleet.ts";

/** `patch` is a file with the candidate's diff, on its machine for 30 days. With `error`, the candidate is still there. */
export type Discarded = { instance: Instance; patch?: string; error?: Failure };

export type KeepOptions = Pick<LandOptions, "message" | "trust" | "onProgress"> & { land?: boolean };
type BroughtHome = { pulled?: Pulled; landed?: Exclude<Landing, { status: "failed" }> };
/** The warnings name machines that may have more candidates. */
export type Kept = BroughtHome & { instance: Instance; others: Discarded[]; warnings: string[] };

/** Removes the other candidates, once `bringHome` has succeeded for this one. */
export async function keep(fleet: Fleet, instance: Instance, bringHome: () => Promise<BroughtHome>): Promise<Kept> {
	const name = oneLine(nameOf(instance));
	if (instance.movedTo)
		throw new FleetError("moved", `"${name}" was moved to ${oneLine(instance.movedTo)}.`, {
			remedy: "Use its new address.",
		});
	if (instance.candidateOf === undefined)
		throw new FleetError("no_candidates", `"${name}" is not a candidate of a try.`, {
			remedy: `Use \`pi-fleet pull ${shellWord(name)}\` or \`pi-fleet land ${shellWord(name)}\`.`,
		});
	if (isRunning(instance))
		throw new FleetError("still_running", `"${name}" is still working.`, {
			remedy: `Run \`pi-fleet wait ${shellWord(name)}\` or \`pi-fleet abort ${shellWord(name)}\` first.`,
		});
	const result = await bringHome();
	const { instances, warnings } = await findCandidates(fleet, instance.candidateOf);
	const others = instances.filter(({ id }) => id !== instance.id);
	const discard = (other: Instance): Promise<Discarded> =>
		fleet.remove(other.address, { force: true }).then(
			({ patch }) => ({ instance: other, patch }),
			(error) => ({ instance: other, error: FleetError.from(error).toFailure() }),
		);
	return { ...result, instance, others: await Promise.all(others.map(discard)), warnings };
}
