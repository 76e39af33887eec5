// How many instances an agent may start, and how far from a person they may be.
import { FleetError } from "../../protocol/errors.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import { plural } from "../../protocol/text.ts";
import { hasProcess } from "../../state/transitions.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import type { Machines } from "../machines/machines.ts";

/** The ids of the children of `startedBy` that run or are about to, on any machine. */
function runningChildren(fleet: LocalFleet, machines: Machines, startedBy: string): Set<string> {
	const instances = [
		...[...fleet.registry.running].map(({ record }) => record),
		...machines.remotes.flatMap((remote) => remote.all()).filter(({ status }) => hasProcess(status)),
	];
	const tasks = fleet.background.open
		.filter(({ result }) => !result)
		.map(({ id, inherited }) => ({ id, ...inherited }));
	const children = [...instances, ...tasks, ...fleet.childrenStarting].filter((one) => one.startedBy === startedBy);
	const guesses = fleet.background.open.filter(({ isGuess }) => isGuess).map(({ id }) => id);
	return new Set(children.map(({ id }) => id).filter((id) => !guesses.includes(id)));
}

/** `ids` are the children that are asked for. One that exists already, as after a lost reply, counts once. */
export function requireRoomForChildren(
	fleet: LocalFleet,
	machines: Machines,
	{ startedBy, depth = 0 }: InstanceSpec,
	ids: string[],
): void {
	if (startedBy === undefined) return;
	const { maxChildren, maxDepth } = fleet.config;
	if (depth > maxDepth)
		throw new FleetError("too_deep", `maxDepth is ${maxDepth}, so an agent at depth ${depth - 1} starts no other.`);
	const running = runningChildren(fleet, machines, startedBy);
	if (running.union(new Set(ids)).size <= Math.max(maxChildren, running.size)) return;
	const message = `maxChildren is ${maxChildren}, and this agent has ${plural(running.size, "running instance")} already.`;
	throw new FleetError("too_many_children", message);
}
