// Chooses the machine for `--on auto`.
import type { Room } from "../../protocol/api/machines.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { GIB, MIB } from "../../protocol/limits.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine, plural } from "../../protocol/text.ts";
import type { Context } from "../handlers/context.ts";
import type { Sites } from "../transfer/site.ts";
import type { Machines } from "./machines.ts";

/** About what an instance takes, with its tools. */
const INSTANCE_BYTES = 256 * MIB;
/** Asking whether a machine can use a model may take starting a Pi there. */
const PATIENCE_MS = 15_000;
/** How long a choice counts against a machine, since the instance takes a while to show in its load. */
const CHOICE_MS = 10_000;
/** The one reason for passing over a machine that a background subagent waits out. */
export const AT_MAX_RUNNING = "is at its maxRunning";

/** `chosen` is how many instances have just been sent there. */
export type Candidate = { name: string; room: Room; chosen: number };

/** How many more instances fit: the least of what its cores and its memory allow. Overloaded cores make it negative. */
const roomOf = ({ room: { cores, load, working, freeBytes }, chosen }: Candidate): number =>
	Math.min(cores - Math.max(load, working), freeBytes / INSTANCE_BYTES) - chosen;

const isShort = ({ room, chosen }: Candidate): number => Number(room.freeBytes < (chosen + 1) * INSTANCE_BYTES);

/** A machine without the memory comes last, since a busy one is merely slow. */
export const roomiest = (candidates: Candidate[]): Candidate | undefined =>
	candidates.toSorted(
		(a, b) => isShort(a) - isShort(b) || roomOf(b) - roomOf(a) || b.room.freeBytes - a.room.freeBytes,
	)[0];

const inWords = ({ load, cores, freeBytes, working }: Room): string =>
	`load ${load.toFixed(1)} on ${plural(cores, "core")}, ${(freeBytes / GIB).toFixed(1)} GiB free, ${working} working`;

export function placementHandlers(
	{ fleet }: Context,
	machines: Machines,
	sites: Sites,
): Pick<Handlers<SupervisorApi>, "chooseMachine"> {
	/** Its room, or why it is out. */
	async function examine(name: string, model: string | undefined, need: string[], owner: AbortSignal) {
		const signal = withTimeout(owner, PATIENCE_MS);
		try {
			const { endpoint } = await sites.named(name, signal);
			const room = await endpoint.call("room", {}, signal);
			const missing = need.filter((tag) => !room.tags.includes(tag));
			if (missing.length > 0) return `${name} lacks the tag ${missing.join(", ")}.`;
			if (room.working >= room.maxRunning) return `${name} ${AT_MAX_RUNNING} of ${room.maxRunning}.`;
			await endpoint.call("preflight", { model }, signal);
			return { name, room };
		} catch (error) {
			if (signal.aborted) return `${name} does not answer.`;
			return hasCode(error, "unreachable", "model_unavailable", "incompatible")
				? messageOf(error)
				: `${name}: ${messageOf(error)}`;
		}
	}

	return {
		async chooseMachine({ model, need, leaving }, signal) {
			const names = [fleet.machine, ...machines.remotes.map(({ name }) => name)];
			if (names.includes("auto") && need.length === 0) return { machine: "auto", reason: 'A machine is named "auto".' };
			const found = await Promise.all(
				names.filter((name) => name !== leaving).map((name) => examine(name, model, need, signal)),
			);
			const passedOver = found.filter((one) => typeof one === "string");
			const { recentChoices } = fleet;
			const candidates = found
				.filter((one) => typeof one !== "string")
				.map((one) => ({ ...one, chosen: [...recentChoices].filter(({ name }) => name === one.name).length }));
			const best = roomiest(candidates);
			if (!best)
				throw new FleetError("no_machine", oneLine(["No machine can take it.", ...passedOver].join(" "), 2000));
			recentChoices.add(best);
			setTimeout(() => recentChoices.delete(best), CHOICE_MS).unref();
			const why =
				candidates.length > 1 ? `has the most room of ${candidates.length} machines` : "is the only machine that fits";
			const reason = [`Chose ${best.name}, which ${why}: ${inWords(best.room)}.`, ...passedOver].join(" ");
			return { machine: best.name, reason: oneLine(reason, 2000) };
		},
	};
}
