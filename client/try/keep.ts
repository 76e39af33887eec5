import { type Failure, FleetError } from "../../protocol/errors.ts";
import { type Instance, nameOf } from "../../protocol/instance.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import type { Landing, LandOptions } from "../land.ts";
import type { Pulled } from "../transfer.ts";
import { isRunning, statOf } from "./compare.ts";
import { type Fleet, findCandidates } from "./fleet.ts";

/**
 * `patch` is a file with the candidate's diff, and `kept` a folder with what else was saved, on its machine for 30 days.
 * With `error`, the candidate is still there.
 */
export type Discarded = { instance: Instance; patch?: string; kept?: string; error?: Failure };

export type KeepOptions = Pick<LandOptions, "message" | "trust" | "onProgress"> & { land?: boolean };
type BroughtHome = { pulled?: Pulled; landed?: Exclude<Landing, { status: "failed" }> };
/** The warnings name machines that may have more candidates. */
export type Kept = BroughtHome & { instance: Instance; others: Discarded[]; warnings: string[] };

/** A slip of one digit would otherwise bring nothing home, and remove all the work that there is. */
async function refuseEmptyWinner(fleet: Fleet, winner: Instance, others: Instance[]): Promise<void> {
	const countOf = (instance: Instance) =>
		statOf(fleet, instance).then(
			({ fileCount }) => fileCount,
			() => undefined,
		);
	if (others.length === 0 || (await countOf(winner)) !== 0) return;
	const counts = await Promise.all(others.map(countOf));
	const names = others.filter((_, at) => counts[at]).map((other) => shellWord(oneLine(nameOf(other))));
	if (names.length > 0)
		throw new FleetError("unpulled_work", `"${oneLine(nameOf(winner))}" has no changes, unlike ${names.join(", ")}.`, {
			remedy: `Nothing was changed. Keep another, or drop that work with \`pi-fleet rm --force ${names.join(" ")}\`.`,
		});
}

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
	const { instances, warnings } = await findCandidates(fleet, instance.candidateOf);
	const others = instances.filter(({ id }) => id !== instance.id);
	await refuseEmptyWinner(fleet, instance, others);
	const result = await bringHome();
	const discard = (other: Instance): Promise<Discarded> =>
		fleet.remove(other.address, { force: true }).then(
			({ patch, kept }) => ({ instance: other, patch, kept }),
			(error) => ({ instance: other, error: FleetError.from(error).toFailure() }),
		);
	return { ...result, instance, others: await Promise.all(others.map(discard)), warnings };
}
