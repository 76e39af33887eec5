// A workspace's machine cannot see the origin. So the machine that was asked looks for the work there, and hands over
// what it found. The workspace's machine then decides, against the files as they are once the instance has stopped.
import type { Removed } from "../../protocol/api/instances.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { RemovalProof, WorkChanges, WorkSearchResult } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { nameSome } from "../../workspace/git/paths.ts";
import { originSite, type Site, type Sites, unlessRemoved } from "../transfer/site.ts";
import { type Located, locate, successorOf } from "./follow-move.ts";
import { packFor } from "./pull.ts";

type Search = { proof: RemovalProof; notes: string[] };
/** `dryRun` only throws what a removal would. */
type Request = { instance: string; force: boolean; dryRun?: boolean };
type Place = { machine: string; root?: string };

/** Looks in one checkout for `changes`, which are read from `site`. */
export async function searchIn(
	{ machine, root: into }: Place,
	site: Site,
	changes: WorkChanges,
	sites: Sites,
	signal: AbortSignal,
) {
	const origin = await originSite(sites, machine, signal);
	const chunks = await packFor(site, origin, changes, into, signal);
	return origin.endpoint.upload("findWork", { changes, into }, chunks, signal);
}

function cannotSearch({ label }: Instance, error: FleetError): Search {
	const message = `Could not check that the work of "${oneLine(label)}" is in your checkout. ${error.message}`;
	const remedy = hasCode(error, "not_operator")
		? "Run `pi-fleet rm` on the machine where the work began, or pass --force."
		: `${error.remedy} Or pass --force.`;
	const failure = { code: "unpulled_work", message, remedy };
	return { proof: { failure, isOriginGone: hasCode(error, "unknown_origin") }, notes: [] };
}

/** Undefined if the origin runs a release that cannot search. */
async function search(
	located: Located,
	originMachine: string,
	sites: Sites,
	signal: AbortSignal,
): Promise<Search | undefined> {
	const { site, instance } = located;
	const { changes, isUnchanged, leftWithInstance, pulledInto } = await site.endpoint.call(
		"briefRemoval",
		{ instance: instance.id },
		signal,
	);
	if (!changes) return { proof: {}, notes: [] };
	if (leftWithInstance) {
		// If what it became is gone, that removal has answered for the work. If its machine is away, the origin may have it.
		const next = await successorOf(instance, sites, signal).catch(FleetError.from);
		if (!(next instanceof FleetError) && (!next || next.instance.origin))
			return { proof: { files: changes.files }, notes: [] };
	}
	if (isUnchanged && pulledInto.length === 0) {
		// There is no work to look for. An origin that is only out of reach is taken to be there.
		const origin = await originSite(sites, originMachine, signal);
		await origin.endpoint.call("originHoldings", { changes }, signal);
		return { proof: { files: changes.files }, notes: [] };
	}
	const results: (WorkSearchResult | FleetError)[] = [];
	for (const place of [...pulledInto, { machine: originMachine }]) {
		const found = await searchIn(place, site, changes, sites, signal).catch(FleetError.from);
		if (found instanceof FleetError || found.missing.length > 0) results.unshift(found);
		else {
			const edited = `Its changes to these files were pulled, and have been edited since: ${nameSome(found.edited)}.`;
			return { proof: { files: changes.files }, notes: found.edited.length > 0 ? [edited] : [] };
		}
	}
	const [atOrigin] = results;
	if (hasCode(atOrigin, "incompatible")) return undefined;
	if (atOrigin instanceof FleetError) throw atOrigin;
	return { proof: { files: changes.files, missing: atOrigin?.missing }, notes: [] };
}

async function removeLocated(
	request: Request,
	located: Located,
	everyone: () => Instance[],
	sites: Sites,
	signal: AbortSignal,
): Promise<Removed> {
	const { site, instance } = located;
	const target = { instance: instance.id };
	const moved = instance.movedTo
		? [oneLine(`This was only its old address. It was moved to ${instance.movedTo}.`)]
		: [];
	const stamped = (removed: Removed, notes: string[] = []) => ({
		...removed,
		...site.stamp(removed),
		notes: [...moved, ...notes, ...removed.notes],
	});
	if (request.dryRun && !instance.origin) return stamped({ ...instance, notes: [] });
	if (request.force || !instance.origin || !site.endpoint.has("proven-removal"))
		return stamped(await site.endpoint.call("remove", { ...target, force: request.force }, signal));

	const { root, originMachine = site.name } = await site.endpoint.call("workLine", target, signal);
	const found = await search(located, originMachine, sites, signal).catch((error) =>
		cannotSearch(instance, FleetError.from(error)),
	);
	// Its background subagents are stopped with it, and their patches are kept.
	const dependents = everyone()
		.filter(({ subagent, startedBy }) => !subagent || startedBy !== instance.id)
		.filter(
			({ machine, origin, movedTo }) =>
				machine !== site.name && !movedTo && `${origin}/`.startsWith(`${site.name}:${root}/`),
		)
		.map(({ machine, label }) => `${machine}:${label}`);
	const proven = { ...target, proof: found?.proof, dependents };
	if (!request.dryRun) return stamped(await site.endpoint.call("removeProven", proven, signal), found?.notes);
	await site.endpoint.call("checkRemoval", proven, signal);
	return stamped({ ...instance, notes: [] });
}

/** `everyone` is every instance that this machine knows of. Another removal, or a failed start, may take it first. */
export async function remove(request: Request, everyone: () => Instance[], sites: Sites, signal: AbortSignal) {
	const located = await locate(request.instance, sites, signal);
	const removing = removeLocated(request, located, everyone, sites, signal);
	return unlessRemoved(removing, located.site, located.instance, signal);
}
