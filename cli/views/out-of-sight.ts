import type { Machine, RadiusState } from "../../protocol/api/machines.ts";

/** A worker dials nobody. Without a radius it learns of another machine only while that one is linked to it. */
export const isOutOfSight = (
	{ reachable }: Machine,
	{ machines, radius }: { machines: Machine[]; radius: RadiusState },
) => !reachable && radius.status === "off" && machines.some(({ self, role }) => self && role === "worker");
