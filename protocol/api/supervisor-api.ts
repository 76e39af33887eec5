import * as z from "zod";
import { Instance } from "../instance.ts";
import type { Api } from "../peer/methods.ts";
import { BACKGROUND_API, BACKGROUND_STEPS } from "./background.ts";
import { BUDGET_STEPS } from "./budget.ts";
import { GC_API, GC_STEPS } from "./gc.ts";
import { INSIDE_API } from "./inside.ts";
import { INSTANCE_API, InstanceChanges, Target } from "./instances.ts";
import { LAND_API, LAND_STEPS } from "./land.ts";
import { LISTING_API, Scope } from "./listing.ts";
import { Abilities, MACHINE_API, Room } from "./machines.ts";
import { MEMBERSHIP_API, MEMBERSHIP_STEPS } from "./membership.ts";
import { REPORT_API, REPORT_STEPS } from "./report.ts";
import { TASK_API, TASK_STEPS } from "./tasks.ts";
import { TRANSFER_API, TRANSFER_STEPS } from "./transfer.ts";

const nothing = z.object({});

export const TerminalSessionEnd = z.object({
	cwd: z.string(),
	sessionFile: z.string(),
	model: z.string().optional(),
	thinking: z.string(),
	cost: z.number(),
});

const SHARED = {
	...INSTANCE_API,
	...INSIDE_API,
	...TRANSFER_API,
	list: LISTING_API.list,
	/** Every instance, then those that changed. A slow reader gets fewer, larger batches. */
	watch: { retry: "unbounded", params: Scope, item: InstanceChanges },
} satisfies Api;

/** Everything a local client may ask of its supervisor. An address may name another machine. */
export const SUPERVISOR_API = {
	...SHARED,
	...MACHINE_API,
	...MEMBERSHIP_API,
	...REPORT_API,
	...GC_API,
	...TASK_API,
	...BACKGROUND_API,
	...LAND_API,
	introduce: LISTING_API.introduce,
	/** Stops the instance at the end of its turn, for a Pi in a terminal to take over. */
	lend: { retry: "bounded", params: Target, result: z.object({ instance: Instance, args: z.array(z.string()) }) },
	/** Starts it again where that Pi left off. */
	takeBack: {
		retry: "bounded",
		params: Target.extend({ left: TerminalSessionEnd.optional() }),
		result: Instance,
	},
	shutdown: {
		retry: "bounded",
		params: z.object({ stopInstances: z.boolean() }),
		result: z.object({ pid: z.number(), started: z.string(), leftRunning: z.number() }),
	},
} satisfies Api;
export type SupervisorApi = typeof SUPERVISOR_API;

/** Everything an operator may ask of another machine. It concerns that machine alone, and is never passed on. */
export const PEER_API = {
	...SHARED,
	...REPORT_STEPS,
	...GC_STEPS,
	...TRANSFER_STEPS,
	...TASK_STEPS,
	...BACKGROUND_STEPS,
	...BUDGET_STEPS,
	...LAND_STEPS,
	...MEMBERSHIP_STEPS,
	abilities: { retry: "bounded", params: nothing, result: Abilities },
	room: { retry: "bounded", needs: "placement", params: nothing, result: Room },
} satisfies Api;
export type PeerApi = typeof PEER_API;
