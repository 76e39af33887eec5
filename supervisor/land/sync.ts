import { hash } from "node:crypto";
import type { Finished, SyncRequest } from "../../protocol/api/land.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { type Instance, isOverBudget } from "../../protocol/instance.ts";
import { BEFORE_REPAIR } from "../../protocol/land.ts";
import { takesPrompts } from "../../protocol/remedies/retry.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Located } from "../pull/follow-move.ts";
import { packFor, readPack } from "../pull/pull.ts";
import type { Report } from "../transfer/progress.ts";
import { originSite, type Sites, unlessRemoved } from "../transfer/site.ts";
import { locateAtRest } from "./at-rest.ts";
import { repairPrompt } from "./messages.ts";
import { reportingPauses } from "./pauses.ts";

/** One request under way. */
export type Errand = { sites: Sites; report: Report; signal: AbortSignal };

/** A request that is sent again makes the same ids, so that none of its prompts runs twice. */
export const stepId = (commandId: string, step: string): string => hash("sha256", `${commandId} ${step}`).slice(0, 32);

/** Carries the origin's new commits to the workspace. */
export async function syncOnce(
	{ site, instance }: Located,
	choices: { markConflicts: boolean | undefined; commandId: string },
	{ sites, signal }: Errand,
) {
	const target = { instance: instance.id };
	const holdings = await site.endpoint.call("syncHoldings", target, signal);
	const { changes, originMachine } = await site.endpoint.call("changes", { ...target, forBranch: false }, signal);
	const origin = originMachine ? await originSite(sites, originMachine, signal) : site;
	const work = await packFor(site, origin, changes, undefined, signal);
	const plan = await origin.endpoint.upload("planSync", { changes }, work, signal);
	const commits = readPack(origin, plan.parcel, holdings, signal);
	return site.endpoint.upload("applySync", { ...target, plan, ...choices }, commits, signal);
}

/** What to do first if the instance would refuse a repair. Conflicts are not written into the files of such a one. */
export function obstacleToRepair(instance: Instance): string | undefined {
	if (isOverBudget(instance))
		return "It has no budget left for a repair. Run `pi-fleet resume --budget +1`, and then try again with --fix.";
	if (takesPrompts(instance)) return undefined;
	return "It is not running, so it cannot repair this. Run `pi-fleet resume`, and then try again with --fix.";
}

export const withRemedy = (error: unknown, remedy: string): FleetError =>
	FleetError.fromFailure({ ...FleetError.from(error).toFailure(), remedy });

/** Prompts the instance, and throws unless it answers. */
export async function askToRepair({ site, instance }: Located, text: string, commandId: string, signal: AbortSignal) {
	const prompt = { instance: instance.id, commandId };
	await site.endpoint.call("submit", { ...prompt, text }, signal);
	const { kind, error = "" } = await site.endpoint.call("outcome", prompt, signal);
	if (kind !== "answered")
		throw new FleetError(kind, `"${oneLine(instance.label)}" did not finish its repair: ${kind}. ${error}`.trim());
}

export async function sync({ instance: address, fix, commandId }: SyncRequest, errand: Errand): Promise<Finished> {
	const { report, signal } = errand;
	const { located } = await locateAtRest(address, fix, errand);
	const { site, instance } = located;
	const target = { instance: instance.id };
	const obstacle = fix && obstacleToRepair(instance);
	const result = await unlessRemoved(
		syncOnce(located, { markConflicts: fix && !obstacle, commandId }, errand),
		site,
		instance,
		signal,
	).catch((error) => {
		throw obstacle && hasCode(error, "sync_conflict") ? withRemedy(error, obstacle) : error;
	});
	// That step refuses work that has conflict markers. An earlier sync may have left some, if its prompt failed.
	const findFault = () =>
		site.endpoint.call("workToLand", target, signal).then(
			() => undefined,
			(error) => (hasCode(error, "land_conflict", "work_discarded") ? FleetError.from(error) : Promise.reject(error)),
		);
	const isInConflict = Boolean(result.conflicts?.length);
	const earlier = fix && !isInConflict ? await findFault() : undefined;
	const notes = [...located.notes, ...result.notes.filter(({ kind }) => kind !== BEFORE_REPAIR)];
	const finished = { ...result, notes, machine: site.name, repairs: 0 };
	if (!isInConflict && earlier?.code !== "land_conflict") return finished;

	const step = `${instance.label} is resolving the conflicts`;
	report({ step });
	const text = repairPrompt(instance, result, earlier);
	await reportingPauses(askToRepair(located, text, stepId(commandId, "repair"), signal), step, located, errand);
	const fault = await findFault();
	if (fault?.code === "land_conflict") throw fault;
	const saved = fault
		? [{ kind: BEFORE_REPAIR, message: oneLine(`${fault.message} ${fault.remedy}`) }]
		: result.notes.filter(({ kind }) => kind === BEFORE_REPAIR);
	return { ...finished, notes: [...notes, ...saved], repairs: 1 };
}
