import type { Status } from "../protocol/instance.ts";

/** `end` is a process ending in good order, and `fail` is any other way. */
export type Trigger = "start" | "ready" | "stop" | "end" | "fail";

const TRANSITIONS: Record<Status, Partial<Record<Trigger, Status>>> = {
	starting: { ready: "online", stop: "stopping", end: "stopped", fail: "error" },
	online: { stop: "stopping", end: "stopped", fail: "error" },
	stopping: { end: "stopped", fail: "stopped" },
	stopped: { start: "starting" },
	error: { start: "starting", stop: "stopped" },
};

/** Returns undefined when the trigger does not apply, such as a late "ready" during a stop. */
export const nextStatus = (from: Status, trigger: Trigger): Status | undefined => TRANSITIONS[from][trigger];

export const hasProcess = (status: Status): boolean => status !== "stopped" && status !== "error";
