import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { Endpoint } from "../../protocol/peer/direct.ts";
import { oneLine } from "../../protocol/text.ts";

/** One end of a transfer: this machine or another, which take the same requests. */
export type Site = {
	name: string;
	isHere: boolean;
	/** Whether what it sends may run here or elsewhere unasked: it is this machine, or an operator. */
	isTrusted: boolean;
	endpoint: Endpoint<PeerApi>;
	stamp(instance: Instance): Instance;
};

export type Sites = {
	/** This machine, when there is no name. */
	named(name: string | undefined, signal: AbortSignal): Promise<Site>;
	/** The machine that an address names, and the rest of the address. */
	of(address: string, signal: AbortSignal): Promise<{ site: Site; instance: string }>;
};

/** The machine that a workspace came from, which may have left the fleet or taken another name since. */
export async function originSite(sites: Sites, name: string | undefined, signal: AbortSignal): Promise<Site> {
	try {
		return await sites.named(name, signal);
	} catch (error) {
		if (!hasCode(error, "unknown_machine")) throw error;
		const message = `The work began on "${oneLine(name ?? "", 64)}", and this fleet has no machine of that name now.`;
		const remedy = "Bring it to a folder on this machine with `pi-fleet pull INSTANCE --into DIR`.";
		throw new FleetError("unknown_machine", message, { remedy });
	}
}

/** An instance that is removed takes its files from under `reading`, whose own error would then blame git or name an id. */
export async function unlessRemoved<T>(
	reading: Promise<T>,
	site: Site,
	{ id, label }: Instance,
	signal: AbortSignal,
): Promise<T> {
	try {
		return await reading;
	} catch (error) {
		if (!hasCode(error, "bad_transfer", "git_failed", "workspace_missing", "unknown_instance", "ENOENT")) throw error;
		const status = await site.endpoint
			.call("status", { instance: id, afterRemoval: true }, signal)
			.catch(FleetError.from);
		if (!hasCode(status, "unknown_instance")) throw error;
		throw new FleetError("unknown_instance", `"${oneLine(label)}" was removed while its files were being read.`);
	}
}
