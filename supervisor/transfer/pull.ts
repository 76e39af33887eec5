import { hasCode } from "../../protocol/errors.ts";
import { type Sites, unlessRemoved } from "./site.ts";

type Request = { instance: string; branch?: string };

/** Carries an instance's work from the machine that it is on to the machine that it began on. */
export async function pull({ instance: address, branch }: Request, sites: Sites, signal: AbortSignal) {
	const { site, instance } = await sites.of(address, signal);
	async function carry() {
		const forBranch = branch !== undefined;
		const { changes, originMachine } = await site.endpoint.call("changes", { instance, forBranch }, signal);
		const origin = originMachine ? await sites.named(originMachine, signal) : site;
		const holdings = await origin.endpoint.call("originHoldings", { changes }, signal);
		async function* chunks() {
			for await (const { pack } of site.endpoint.stream("pack", { parcel: changes.parcel, holdings }, signal))
				yield pack;
		}
		const result = await origin.endpoint.upload("applyChanges", { changes, branch }, chunks(), signal);
		return { ...result, machine: origin.name };
	}
	const result = await unlessRemoved(carry(), site, instance, signal);
	await site.endpoint.call("markPulled", { instance, pulled: result.pulled }, signal).catch((error) => {
		// The work is home, whatever has become of the instance since.
		if (!hasCode(error, "unknown_instance")) throw error;
	});
	return result;
}
