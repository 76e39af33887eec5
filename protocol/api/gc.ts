// Removing what a machine no longer needs. docs/workspaces.md has the rules.
import * as z from "zod";
import type { Api } from "../peer/methods.ts";
import { RemovalProof } from "../pull.ts";
import { Target } from "./instances.ts";

const method = { retry: "bounded", needs: "gc" } as const;
const nothing = z.object({});

export const Garbage = z.object({
	/** `workspace`, `cache`, `origin`, `patch`, `undo`, `ledger` or `temporary`. A later release may add others. */
	kind: z.string(),
	/** Not yet safe for a terminal. */
	name: z.string(),
	/** What removing it frees. A file that has other hard links counts as nothing. */
	bytes: z.number(),
	/** Why it stays, if it does. */
	kept: z.string().optional(),
});
export type Garbage = z.infer<typeof Garbage>;

/** The ids that instances still refer to. */
const References = z.object({ origins: z.array(z.string()), totals: z.array(z.string()) });
export type References = z.infer<typeof References>;

const Choices = z.object({
	dryRun: z.boolean().optional(),
	/** The age from which what `rm` saved, and the records for `pull --undo`, go. 30 days by default. */
	olderThanMs: z.number().nonnegative().optional(),
});

export const GcRequest = Choices.extend({ machine: z.string().optional(), allMachines: z.boolean().optional() });
export type GcRequest = z.infer<typeof GcRequest>;

/** `bytes` is the sum of the items that are not kept. */
export const GcResult = z.object({
	items: z.array(Garbage.extend({ machine: z.string() })),
	bytes: z.number(),
	warnings: z.array(z.string()),
});
export type GcResult = z.infer<typeof GcResult>;

export const GC_API = { gc: { ...method, params: GcRequest, result: GcResult } } satisfies Api;

export const GC_STEPS = {
	/** Each workspace's instances, with their size. Those without `kept` look finished, which `rm` has yet to prove. */
	listWorkspaces: { ...method, params: nothing, result: z.array(Garbage.extend({ instance: z.string().optional() })) },
	/** Throws what `removeProven` would refuse with, and changes nothing. */
	checkRemoval: {
		...method,
		params: Target.extend({ proof: RemovalProof.optional(), dependents: z.array(z.string()) }),
		result: nothing,
	},
	/** `except` are instances to take as removed. */
	references: { ...method, params: z.object({ except: z.array(z.string()) }), result: References },
	/** `references` are those of the whole fleet. Without them, no origin and no ledger goes. */
	collectGarbage: {
		...method,
		params: Choices.extend({ references: References.optional(), except: z.array(z.string()) }),
		result: z.array(Garbage),
	},
} satisfies Api;
