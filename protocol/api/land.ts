// Landing an instance's work on its origin's branch, and syncing its workspace with that branch.
import * as z from "zod";
import { SafeId } from "../instance.ts";
import { ChangeResult, LandChoices, SyncPlan, WorkToLand } from "../land.ts";
import type { Api } from "../peer/methods.ts";
import { WorkChanges } from "../pull.ts";
import { Holdings, Manifest } from "../workspace.ts";
import { Target } from "./instances.ts";
import { bytes, TransferProgress } from "./transfer.ts";

const nothing = z.object({});
const method = { retry: "bounded", needs: "land" } as const;

/** With `fix`, the instance is asked to repair what is in the way. The ids of those prompts are made of `commandId`. */
export const SyncRequest = Target.extend({ commandId: SafeId, fix: z.boolean().optional() });
export type SyncRequest = z.infer<typeof SyncRequest>;

export const LandRequest = LandChoices.extend({
	...SyncRequest.shape,
	/** Runs the check in the instance's own subdirectory, as `--until` does, and not at the root. */
	inSubdirectory: z.boolean().optional(),
});
export type LandRequest = z.infer<typeof LandRequest>;

/** A landing that waits for the prompt `after` to be answered. */
export const PlannedLanding = LandRequest.extend({ after: SafeId });
export type PlannedLanding = z.infer<typeof PlannedLanding>;

/** `repairs` is how many times the instance was asked to repair its work. */
export const Finished = ChangeResult.extend({ machine: z.string(), repairs: z.number() });
export type Finished = z.infer<typeof Finished>;

/** The code of the progress that says that the work has left the queue until its instance is ready. */
export const WAITING_FOR_INSTANCE = "waiting_for_instance";

const item = z.union([z.object({ progress: TransferProgress }), z.object({ done: Finished })]);

/** What a client asks. */
export const LAND_API = {
	land: { ...method, params: LandRequest, item },
	sync: { ...method, params: SyncRequest, item },
	/** Returns once the intent is on disk. */
	planLanding: { ...method, params: PlannedLanding, result: nothing },
	/** Waits for the landings that this supervisor has planned for an instance. `waited` is false if there were none. */
	landingsEnded: {
		...method,
		retry: "unbounded",
		params: z.object({ instanceId: SafeId }),
		result: z.object({ waited: z.boolean() }),
	},
} satisfies Api;

const { subdirectory } = Manifest.shape;

/** The steps that it takes. */
export const LAND_STEPS = {
	workToLand: {
		...method,
		params: Target.extend({ keepCommits: z.boolean().optional() }),
		result: z.object({ changes: WorkToLand, subdirectory, originMachine: z.string().optional() }),
	},
	landChanges: {
		...method,
		/** With `isSandboxed` the check runs in a sandbox, if this machine has one, even with `trust`. */
		params: LandChoices.extend({
			changes: WorkToLand,
			task: z.string(),
			subdirectory: subdirectory.optional(),
			isSandboxed: z.boolean().optional(),
		}),
		input: bytes,
		result: ChangeResult,
	},
	/** Shows a landing that failed with nobody waiting among the instance's failures. */
	landingFailed: { ...method, params: Target.extend({ id: SafeId, error: z.string() }), result: nothing },

	syncHoldings: { ...method, params: Target, result: Holdings },
	planSync: { ...method, params: z.object({ changes: WorkChanges }), input: bytes, result: SyncPlan },
	applySync: {
		...method,
		params: Target.extend({ plan: SyncPlan, markConflicts: z.boolean().optional(), commandId: z.string() }),
		input: bytes,
		result: ChangeResult,
	},
} satisfies Api;
