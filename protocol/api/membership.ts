// Changing who is in a fleet, how its machines are reached, who signs its roster, and which build they run.
import * as z from "zod";
import type { Api } from "../peer/methods.ts";

const nothing = z.object({});
const common = { retry: "never", needs: "membership" } as const;
const archive = z.instanceof(Uint8Array);

const SignedRoster = z.object({ adminKey: z.string(), text: z.string(), signature: z.string() });
const RadiusAccess = z.object({ radiusUrls: z.array(z.string()), grant: z.string() });
export type RadiusAccess = z.infer<typeof RadiusAccess>;

/** All that a machine needs, besides its own key, to be a member. None of it is secret. */
export const Enrolment = RadiusAccess.extend({ roster: SignedRoster });
export type Enrolment = z.infer<typeof Enrolment>;

/** `freshId` is a key that it has just made. `current` is its place in the fleet that it is in now. */
const KeyOffer = z.object({
	freshId: z.string(),
	current: z.object({ id: z.string(), name: z.string(), fleet: z.string(), isAdmin: z.boolean() }).optional(),
});
export type KeyOffer = z.infer<typeof KeyOffer>;

export const Build = z.object({ version: z.string(), build: z.string() });
export type Build = z.infer<typeof Build>;

/** The names of the other machines that took a change, and of those that did not. */
const Spread = z.object({ acknowledged: z.array(z.string()), pending: z.array(z.string()) });
export type Spread = z.infer<typeof Spread>;

/** A fleet under a new admin key. `token` is for `acceptToken` on the machines that do not have it yet. */
const NewAdmin = z.object({
	admin: z.string(),
	members: z.array(z.string()),
	operators: z.array(z.string()),
	token: z.string(),
});
export type NewAdmin = z.infer<typeof NewAdmin>;

export const SshDestination = z
	.string()
	.regex(/^[^\s\p{C}-][^\s\p{C}]{0,254}$/u, "must be one word that ssh takes as a destination");

export const MEMBERSHIP_API = {
	/** `self` names this machine if it is not in a fleet yet. `force` takes the other machine out of its present fleet. */
	addMachine: {
		...common,
		params: z.object({
			name: z.string(),
			destination: SshDestination,
			self: z.string(),
			force: z.boolean().optional(),
		}),
		result: z.object({ name: z.string(), role: z.string(), self: z.string() }),
	},
	/** `addMachine` asks these two of the other machine's supervisor, as a client that has come in over SSH. */
	offerKey: { ...common, params: nothing, result: KeyOffer },
	enrol: { ...common, params: Enrolment, result: nothing },
	leave: {
		...common,
		params: z.object({ force: z.boolean().optional() }),
		result: z.object({ name: z.string(), admin: z.string().optional() }),
	},
	useRadius: { ...common, params: z.object({ radiusUrls: z.array(z.string()) }), result: Spread },
	handOver: { ...common, params: z.object({ to: z.string() }), result: NewAdmin.extend(Spread.shape) },
	recoverFleet: { ...common, params: z.object({ without: z.array(z.string()) }), result: NewAdmin },
	adminToken: { ...common, retry: "bounded", params: nothing, result: NewAdmin },
	acceptToken: { ...common, params: z.object({ token: z.string() }), result: NewAdmin },
	upgrade: {
		...common,
		params: Build.extend({ machine: z.string() }),
		input: archive,
		result: z.object({ before: Build }),
	},
} satisfies Api;

export const MEMBERSHIP_STEPS = {
	takeRadius: { ...common, params: RadiusAccess, result: nothing },
	/** Makes an admin key, and returns the roster signed with it. Only the admin may ask this and the next. */
	offerAdminKey: { ...common, params: nothing, result: SignedRoster },
	takeEnrolment: { ...common, params: Enrolment, result: nothing },
	runningBuild: { ...common, retry: "bounded", params: nothing, result: Build },
	/** Replaces the package folder. The supervisor then restarts from it. */
	installBuild: { ...common, params: nothing, input: archive, result: nothing },
} satisfies Api;
