// An instance's files are half done during a run, and while it awaits background subagents.
import { setTimeout as sleep } from "node:timers/promises";
import { WAITING_FOR_INSTANCE } from "../../protocol/api/land.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import { takesPrompts } from "../../protocol/remedies/retry.ts";
import { oneLine } from "../../protocol/text.ts";
import { locateFiles } from "../pull/follow-move.ts";
import type { Report } from "../transfer/progress.ts";
import type { Sites } from "../transfer/site.ts";
import { pauseStep, reportingPauses } from "./pauses.ts";

const POLL_MS = 500;

const isWorking = ({ activity = "idle" }: Instance): boolean => activity !== "idle";

/** The results for an instance that someone has stopped start no run, so nothing waits for them. */
const awaitsSubagents = (instance: Instance): boolean => Boolean(instance.backgroundTasks) && takesPrompts(instance);

/** An instance that is stopping shows no activity, though its run may not have ended or have an outcome yet. */
const isAtRest = (instance: Instance): boolean =>
	instance.status !== "stopping" && !isWorking(instance) && !awaitsSubagents(instance);

/**
 * With `waits`, this outlasts the instance's runs, its subagents, and the runs that their results start. Without, it
 * refuses one that awaits subagents. A run is refused later, by the workspace's machine.
 */
export async function locateAtRest(
	address: string,
	waits: boolean | undefined,
	{ sites, report, signal }: { sites: Sites; report: Report; signal: AbortSignal },
) {
	let shown: string | undefined;
	for (let hasWaited = false; ; hasWaited = true) {
		const located = await locateFiles(address, sites, signal);
		const { site, instance } = located;
		if (!waits && awaitsSubagents(instance))
			throw new FleetError(
				"instance_busy",
				`"${oneLine(instance.label)}" awaits subagents, so its work may be half done.`,
				{
					remedy: "Nothing was changed. Pass --fix, which waits for them, or end them with `pi-fleet stop`.",
				},
			);
		if (!waits || isAtRest(instance)) return { located, hasWaited };
		const step = (!isWorking(instance) && pauseStep(located, instance)) || `Waiting for ${instance.label}`;
		if (step !== shown) report({ step, code: WAITING_FOR_INSTANCE });
		shown = step;
		if (isWorking(instance)) {
			const waiting = site.endpoint.call("wait", { instance: instance.id, peek: true }, signal);
			await reportingPauses(waiting, step, located, { report, signal });
		} else await sleep(POLL_MS, undefined, { signal });
	}
}

/** Nobody has seen the files of an instance that came to rest while the landing waited, so they land only if it finished. */
export function refuseUnfinished({ label, lastOutcome, backgroundTasks }: Instance): void {
	const remedy = "Nothing was changed. Read the work with `pi-fleet diff`. `pi-fleet land` lands it as it is.";
	const name = `"${oneLine(label)}"`;
	if (lastOutcome && lastOutcome !== "answered")
		throw new FleetError(
			lastOutcome,
			`The last run of ${name} ended as ${lastOutcome}, so its work may be half done.`,
			{ remedy },
		);
	if (backgroundTasks)
		throw new FleetError(
			"interrupted",
			`${name} stopped before it had its subagents' results, so its work may be half done.`,
			{ remedy },
		);
}
