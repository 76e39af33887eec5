// What a client asks about the machines of its fleet, and what an operator asks of one.
import * as z from "zod";
import { Failure } from "../errors.ts";
import type { Api } from "../peer/methods.ts";

const nothing = z.object({});
export const MachineRole = z.enum(["worker", "operator"]);

/** How busy a machine is. `running` counts instances and hosted tasks, and `working` those that are not idle. */
export const Room = z.object({
	cores: z.number(),
	/** The load average over the last minute. */
	load: z.number(),
	freeBytes: z.number(),
	running: z.number(),
	working: z.number(),
	maxRunning: z.number(),
	tags: z.array(z.string()),
});
export type Room = z.infer<typeof Room>;

/** What a machine has to work with. A part that is missing says why in `problems`. */
export const Abilities = z.object({
	version: z.string(),
	build: z.string().optional(),
	piVersion: z.string().optional(),
	gitVersion: z.string().optional(),
	models: z.array(z.string()),
	problems: z.array(Failure),
	room: Room.optional(),
	coldStarts: z.object({ cause: z.string(), fix: z.string() }).optional(),
});
export type Abilities = z.infer<typeof Abilities>;

/** A machine that is not in a fleet has no role. Its abilities are known to itself and to operators. */
export const Machine = Abilities.partial().extend({
	name: z.string(),
	role: MachineRole.optional(),
	self: z.boolean(),
	reachable: z.boolean(),
	lastSeenAt: z.string().optional(),
	admin: z.boolean().optional(),
	/** Its destination, if this machine reaches it over SSH. */
	ssh: z.string().optional(),
	/** Why SSH does not reach it. */
	failure: Failure.optional(),
});
export type Machine = z.infer<typeof Machine>;

export const RadiusState = z.object({
	status: z.enum(["off", "connecting", "ok", "failing"]),
	url: z.string().optional(),
	failure: Failure.optional(),
});
export type RadiusState = z.infer<typeof RadiusState>;

/** `operators` names the other machines that can now drive this one. */
const Joined = z.object({ name: z.string(), role: MachineRole, operators: z.array(z.string()) });

export const MACHINE_API = {
	/** `need` lists tags. `leaving` is the machine that an instance is to be moved from. */
	chooseMachine: {
		retry: "bounded",
		needs: "placement",
		params: z.object({
			model: z.string().optional(),
			need: z.array(z.string()).default([]),
			leaving: z.string().optional(),
		}),
		result: z.object({ machine: z.string(), reason: z.string() }),
	},
	init: {
		retry: "never",
		params: z.object({ name: z.string(), radiusUrls: z.array(z.string()).min(1) }),
		result: Joined,
	},
	invite: {
		retry: "bounded",
		params: z.object({ role: MachineRole }),
		result: z.object({ token: z.string(), expiresAt: z.string() }),
	},
	join: { retry: "never", params: z.object({ name: z.string(), token: z.string().max(4096) }), result: Joined },
	revoke: {
		retry: "bounded",
		params: z.object({ name: z.string() }),
		result: z.object({
			scope: z.enum(["fleet", "local"]),
			acknowledged: z.array(z.string()),
			pending: z.array(z.string()),
		}),
	},
	machines: {
		retry: "bounded",
		params: nothing,
		result: z.object({ machines: z.array(Machine), radius: RadiusState }),
	},
} satisfies Api;
