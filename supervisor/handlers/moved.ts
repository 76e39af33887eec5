// What a client gets when it addresses an instance that is moving, or has moved, to another machine.
import { withTimeout } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { type Located, locate, successorOf } from "../pull/follow-move.ts";
import type { Site, Sites } from "../transfer/site.ts";

const MOVE_PATIENCE_MS = 120_000;
const MAX_MOVES = 100;

/** Where the instance is after all its moves. Undefined if it has been removed there. */
async function currentAddress(from: Located, sites: Sites, signal: AbortSignal): Promise<Located | undefined> {
	let current: Located | undefined = from;
	for (let moves = 0; current?.instance.movedTo && moves < MAX_MOVES; moves++)
		current = await successorOf(current.instance, sites, signal);
	return current;
}

/** The old address knows only where the instance went first. This asks the other machines what has become of it. */
export async function explainMoved(
	error: unknown,
	address: string,
	sites: Sites,
	signal: AbortSignal,
): Promise<unknown> {
	if (!(error instanceof FleetError) || !hasCode(error, "moved")) return error;
	const current = await locate(address, sites, signal)
		.then((old) => currentAddress(old, sites, signal))
		.catch(FleetError.from);
	if (current instanceof FleetError)
		return new FleetError("moved", `${error.message} Whether it is still there is not known: ${current.message}`);
	if (!current) {
		return new FleetError("moved", `${error.message} It has been removed since.`, {
			remedy: "`pi-fleet resume --force` carries on here from before the move, and `pi-fleet rm` forgets it.",
		});
	}
	const name = shellWord(oneLine(`${current.site.name}:${current.instance.label}`));
	return new FleetError("moved", error.message, {
		remedy: `Use its new address, ${name}. \`pi-fleet resume --force\` starts the old conversation here as well.`,
	});
}

/** For waiting on a job: runs `ask` where the instance is, and again at its new address if the job moves with it. */
export async function throughMoves<T>(
	address: string,
	sites: Sites,
	signal: AbortSignal,
	ask: (address: string) => Promise<T>,
): Promise<T> {
	try {
		return await ask(address);
	} catch (error) {
		const next =
			hasCode(error, "moved") && (await successorOf((await locate(address, sites, signal)).instance, sites, signal));
		if (!next) throw error;
		return throughMoves(`${next.site.name}:${next.instance.id}`, sites, signal, ask);
	}
}

/** Stops an instance. If it is being moved, this waits for the move to end, and stops it wherever it then is. */
export async function stopThroughMove(address: string, sites: Sites, signal: AbortSignal): Promise<Instance> {
	const { site, instance } = await sites.of(address, signal);
	return stopAt(site, instance, sites, signal);
}

async function stopAt(site: Site, instance: string, sites: Sites, signal: AbortSignal): Promise<Instance> {
	const stopped = await site.endpoint.call("stop", { instance }, signal);
	if (!stopped.moving) return site.stamp(stopped);
	const patience = withTimeout(signal, MOVE_PATIENCE_MS);
	let settled = stopped;
	try {
		for await (settled of site.endpoint.stream("track", { instance: stopped.id }, patience)) if (!settled.moving) break;
	} catch (error) {
		if (signal.aborted || !patience.aborted) throw error;
		const { to } = stopped.moving;
		throw new FleetError("moving", `"${oneLine(stopped.label)}" is stopped here, but may be running on ${to}.`);
	}
	// A source of release 0.1.0 starts the instance again after a failed move, so it is stopped once more either way.
	const current = await currentAddress({ site, instance: settled }, sites, signal);
	return current ? stopAt(current.site, current.instance.id, sites, signal) : site.stamp(settled);
}
