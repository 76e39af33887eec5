import { hasCode } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { Site, Sites } from "../transfer/site.ts";
import { searchIn } from "./prove-removal.ts";

async function isAtOrigin(site: Site, { id }: Instance, sites: Sites, signal: AbortSignal): Promise<boolean> {
	const request = { instance: id, forBranch: false };
	const { changes, originMachine = site.name } = await site.endpoint.call("changes", request, signal);
	try {
		return (await searchIn({ machine: originMachine }, site, changes, sites, signal)).missing.length === 0;
	} catch (error) {
		if (hasCode(error, "unknown_origin")) return false;
		throw error;
	}
}

/** Measures an instance's work, and searches the origin for what was pulled, since the user may have discarded it. */
export async function checkWork(address: string, sites: Sites, signal: AbortSignal): Promise<Instance> {
	const { site, instance } = await sites.of(address, signal);
	const measured = site.stamp(await site.endpoint.call("checkWork", { instance }, signal));
	const { work } = measured;
	if (!work?.pulled || work.fileCount === 0) return measured;
	const found = await isAtOrigin(site, measured, sites, signal);
	return { ...measured, work: { ...work, pulled: found, found } };
}
