import { type Finished, type LandRequest, WAITING_FOR_INSTANCE } from "../../protocol/api/land.ts";
import { anySignal } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { BEFORE_REPAIR } from "../../protocol/land.ts";
import { plural } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import { type Located, locateFiles } from "../pull/follow-move.ts";
import { markPulledIfThere, packFor } from "../pull/pull.ts";
import { originSite, unlessRemoved } from "../transfer/site.ts";
import { locateAtRest, refuseUnfinished } from "./at-rest.ts";
import { repairPrompt, taskOf } from "./messages.ts";
import { reportingPauses } from "./pauses.ts";
import { askToRepair, type Errand, obstacleToRepair, stepId, syncOnce, withRemedy } from "./sync.ts";

const MAX_REPAIRS = 3;

async function landOnce(request: LandRequest, located: Located, { sites, report, signal }: Errand) {
	const { site, instance } = located;
	report({ step: `Landing ${instance.label}` });
	const asked = { instance: instance.id, keepCommits: request.keepCommits };
	const { changes, originMachine, subdirectory } = await site.endpoint.call("workToLand", asked, signal);
	const origin = originMachine ? await originSite(sites, originMachine, signal) : site;
	const params = {
		...request,
		changes,
		task: taskOf(instance),
		subdirectory: request.inSubdirectory ? subdirectory : undefined,
		trust: request.trust || (!instance.sandbox && (site.isTrusted || site.name === origin.name)),
		isSandboxed: instance.sandbox,
	};
	const chunks = await packFor(site, origin, changes, undefined, signal);
	const result = await origin.endpoint.upload("landChanges", params, chunks, signal);
	return { ...result, machine: origin.name };
}

/** Syncs the workspace, and has its instance repair whatever that does not settle. Returns where the work was saved. */
async function repair(address: string, failure: FleetError, commandId: string, errand: Errand): Promise<Note[]> {
	// The instance may have been stopped during a long check.
	const located = await locateFiles(address, errand.sites, errand.signal);
	const { instance } = located;
	const obstacle = obstacleToRepair(instance);
	if (obstacle) throw withRemedy(failure, obstacle);
	const synced = await syncOnce(located, { markConflicts: true, commandId }, errand);
	if (hasCode(failure, "land_conflict") && synced.commits?.length && !synced.conflicts?.length) return [];
	const step = `${instance.label} is repairing its work`;
	errand.report({ step, code: WAITING_FOR_INSTANCE });
	const repairing = askToRepair(located, repairPrompt(instance, synced, failure), commandId, errand.signal);
	await reportingPauses(repairing, step, located, errand);
	return synced.notes.filter(({ kind }) => kind === BEFORE_REPAIR);
}

function isRepairable(error: unknown, { message, keepCommits }: LandRequest): boolean {
	// The instance has no say in a message that the user gave.
	if (hasCode(error, "message_refused")) return message === undefined || Boolean(keepCommits);
	return hasCode(error, "land_conflict", "check_failed", "hook_failed");
}

async function landWithRepairs(request: LandRequest, errand: Errand, unseen: boolean) {
	const saved: Note[] = [];
	for (let repairs = 0; ; repairs++) {
		const { located, hasWaited } = await locateAtRest(request.instance, request.fix, errand);
		const { site, instance } = located;
		if (unseen || hasWaited) refuseUnfinished(instance);
		try {
			const result = await unlessRemoved(landOnce(request, located, errand), site, instance, errand.signal);
			const notes = [...located.notes, ...result.notes, ...saved.slice(0, 1)];
			return { located, finished: { ...result, notes, repairs } };
		} catch (error) {
			if (!request.fix || !isRepairable(error, request)) throw error;
			const failure = FleetError.from(error);
			if (repairs === MAX_REPAIRS) {
				const remedy = `The branch is unchanged after ${plural(repairs, "repair")}. \`pi-fleet logs\` shows what the instance tried.`;
				throw withRemedy(failure, remedy);
			}
			saved.push(...(await repair(request.instance, failure, stepId(request.commandId, `repair ${repairs}`), errand)));
		}
	}
}

/**
 * Carries an instance's work to its origin, and commits it there. With `fix`, a failure goes back to the instance.
 * `unseen` work was asked for before it existed, so it lands only if the instance's last run was answered.
 * `calledOff` ends a landing that has not reached the branch, and lets one that has be recorded.
 */
export async function land(
	request: LandRequest,
	errand: Errand,
	{ unseen = false, calledOff }: { unseen?: boolean; calledOff: AbortSignal },
): Promise<Finished> {
	const signal = anySignal([errand.signal, calledOff]);
	const { located, finished } = await landWithRepairs(request, { ...errand, signal }, unseen).catch((error) => {
		throw calledOff.aborted ? calledOff.reason : error;
	});
	await markPulledIfThere(located, { pulled: finished.pulled, landed: true }, errand.signal);
	return finished;
}
