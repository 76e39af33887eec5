import { FleetError, hasCode } from "../../protocol/errors.ts";
import { type Instance, parseAddress } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import type { Site, Sites } from "../transfer/site.ts";

/** The records of one instance form a chain, so only a machine that lies could lead round in a circle. */
const MAX_MOVES = 100;

export type Located = { site: Site; instance: Instance };

export async function locate(address: string, sites: Sites, signal: AbortSignal): Promise<Located> {
	const { site, instance } = await sites.of(address, signal);
	return { site, instance: await site.endpoint.call("status", { instance }, signal) };
}

/** What a moved instance became. Undefined if it has not moved, or if that has been removed since. */
export async function successorOf(moved: Instance, sites: Sites, signal: AbortSignal): Promise<Located | undefined> {
	if (!moved.movedTo) return undefined;
	const { machine, instance: label } = parseAddress(moved.movedTo);
	const site = await sites.named(machine, signal);
	const found = await site.endpoint
		.call("status", { instance: moved.movedToId ?? label }, signal)
		.catch(FleetError.from);
	if (found instanceof FleetError && !hasCode(found, "unknown_instance")) throw found;
	return found instanceof FleetError || found.parent !== moved.id ? undefined : { site, instance: found };
}

/** Where an instance's files are now. A move that took only the conversation left them where they were. */
export async function locateFiles(
	address: string,
	sites: Sites,
	signal: AbortSignal,
): Promise<Located & { notes: Note[] }> {
	const asked = await locate(address, sites, signal);
	let current = asked;
	const told = (text: string) => ({ ...current, notes: [{ kind: "moved", message: oneLine(text) }] });
	for (let moves = 0; current.instance.movedTo && moves < MAX_MOVES; moves++) {
		const next = await successorOf(current.instance, sites, signal);
		if (!next && current.instance.origin)
			return told(
				`"${asked.instance.label}" was moved, and has been removed there. These are the files that it left behind.`,
			);
		if (!next?.instance.origin) break;
		current = next;
	}
	if (current === asked) return { ...asked, notes: [] };
	return told(`"${asked.instance.label}" was moved, and is now ${current.site.name}:${current.instance.label}.`);
}
