import type { PullRequest } from "../../protocol/api/transfer.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Destination, PullResult, WorkChanges } from "../../protocol/pull.ts";
import type { Holdings, Parcel } from "../../protocol/workspace.ts";
import { originSite, type Site, type Sites, unlessRemoved } from "../transfer/site.ts";
import { type Located, locateFiles } from "./follow-move.ts";

type Carried = { origin: Site; result: PullResult };

/** The part of `changes` that `origin` lacks, read from `site`. */
export async function packFor(
	site: Site,
	origin: Site,
	changes: WorkChanges,
	into: string | undefined,
	signal: AbortSignal,
) {
	const holdings = await origin.endpoint.call("originHoldings", { changes, into }, signal);
	return readPack(site, changes.parcel, holdings, signal);
}

export async function* readPack(sender: Site, parcel: Parcel, holdings: Holdings, signal: AbortSignal) {
	for await (const { pack } of sender.endpoint.stream("pack", { parcel, holdings }, signal)) yield pack;
}

/** The work is home whatever has become of the instance since, so its removal is no error, and any other says so. */
export async function markPulledIfThere(
	{ site, instance }: Located,
	mark: { pulled: string; into?: Destination; landed?: boolean },
	signal: AbortSignal,
): Promise<void> {
	const marking = site.endpoint.call("markPulled", { instance: instance.id, ...mark }, signal);
	await unlessRemoved(marking, site, instance, signal).catch((error) => {
		if (hasCode(error, "unknown_instance")) return;
		const { code, message } = FleetError.from(error);
		throw FleetError.fromFailure({
			code,
			message: `The work has ${mark.landed ? "landed" : "been pulled"}, but ${site.name} did not record that. ${message}`,
			remedy: "Run the command again to record it. That adds nothing twice.",
		});
	});
}

/** `into` is a folder on the machine that was asked. */
const destination = (
	request: PullRequest,
	site: Site,
	originMachine: string | undefined,
	sites: Sites,
	signal: AbortSignal,
) =>
	request.into !== undefined
		? sites.named(undefined, signal)
		: originMachine
			? originSite(sites, originMachine, signal)
			: site;

async function bring(
	request: PullRequest,
	{ site, instance }: Located,
	sites: Sites,
	signal: AbortSignal,
): Promise<Carried> {
	const forBranch = request.branch !== undefined;
	const asked = { instance: instance.id, forBranch, resolved: !forBranch };
	const { changes, originMachine } = await site.endpoint.call("changes", asked, signal);
	const origin = await destination(request, site, originMachine, sites, signal);
	if (changes.unfiltered?.length && !origin.endpoint.has("guarded-filters"))
		throw new FleetError("incompatible", `pi-fleet on ${origin.name} is too old to add filtered files to a branch.`);
	const chunks = await packFor(site, origin, changes, request.into, signal);
	const result = await origin.endpoint.upload("applyChanges", { ...request, changes }, chunks, signal);
	const isBusy = instance.activity === "working" || instance.activity === "waiting";
	const message =
		"The instance is in the middle of a run, so this work may be half done. Pull again when it has ended.";
	return { origin, result: { ...result, notes: [...(isBusy ? [{ kind: "running", message }] : []), ...result.notes] } };
}

async function undo(
	request: PullRequest,
	{ site, instance }: Located,
	sites: Sites,
	signal: AbortSignal,
): Promise<Carried> {
	const { work, originMachine } = await site.endpoint.call("workLine", { instance: instance.id }, signal);
	const origin = await destination(request, site, originMachine, sites, signal);
	return { origin, result: await origin.endpoint.call("undoPull", { ...request, work }, signal) };
}

function refuseMixedChoices({ branch, withoutMine, again, undo }: PullRequest): void {
	const refuse = (message: string, remedy: string) => {
		throw new FleetError("bad_request", message, { remedy });
	};
	if (undo && (branch !== undefined || again || withoutMine))
		refuse("--undo takes back the latest pull, whatever kind it was.", "Pass --undo alone, or with --into.");
	if (withoutMine && branch === undefined)
		refuse("--without-mine is for a branch: a plain pull never repeats your own edits.", "Add --branch NAME.");
	if (again && branch !== undefined) refuse("A branch always holds all of the work.", "Leave out --again.");
}

/** Carries an instance's work from the machine that it is on to the machine that it began on, or takes that back. */
export async function pull(request: PullRequest, sites: Sites, signal: AbortSignal) {
	refuseMixedChoices(request);
	const located = await locateFiles(request.instance, sites, signal);
	const { site, instance } = located;
	const carrying = (request.undo ? undo : bring)(request, located, sites, signal);
	const { origin, result } = await unlessRemoved(carrying, site, instance, signal);
	const into = request.into === undefined ? undefined : { machine: origin.name, root: result.root };
	// A released machine could not record another destination, and must not count the work as home.
	if (!into || site.endpoint.has("pull-options"))
		await markPulledIfThere(located, { pulled: result.pulled, into }, signal);
	return { ...result, notes: [...located.notes, ...result.notes], machine: origin.name };
}

export async function* diff(address: string, sites: Sites, signal: AbortSignal) {
	const { site, instance, notes } = await locateFiles(address, sites, signal);
	for await (const item of site.endpoint.stream("diff", { instance: instance.id }, signal))
		yield "stat" in item ? { ...item, notes: [...notes, ...item.notes] } : item;
}
