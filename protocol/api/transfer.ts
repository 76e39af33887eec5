// Copying an instance or a checkout to a machine, and bringing work home.
// The machine that was asked reads from the source and writes to the target, so those two never need to reach each other.
import * as z from "zod";
import { Instance, KeptFailure, Moving, SafeId } from "../instance.ts";
import { ChildCosts, InstanceSpec, OPTION_FEATURES } from "../instance-spec.ts";
import { MovedJob, PromptContent } from "../job.ts";
import type { Api } from "../peer/methods.ts";
import {
	Destination,
	DiffStat,
	PullChoices,
	PullResult,
	RemovalBrief,
	RemovalProof,
	WorkChanges,
	WorkLine,
	WorkSearchResult,
} from "../pull.ts";
import { Holdings, Manifest, Note, ObjectId, Parcel } from "../workspace.ts";
import { NewInstance, OPTION_AND_LIMIT_FEATURES, Removed, Started, Target } from "./instances.ts";

export const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);
const nothing = z.object({});

/** Where a conversation and its files come from: an instance, or a directory on the machine that was asked. */
const Source = z.union([
	Target.extend({ at: z.string().optional() }),
	z.object({ directory: z.string(), callerCwd: z.string(), session: z.string().optional(), args: z.array(z.string()) }),
]);
export type Source = z.infer<typeof Source>;

export const TransferRequest = NewInstance.extend({
	source: Source,
	/** Defaults to the source's machine. */
	to: z.string().optional(),
	/** A directory on the target to work in, instead of a copy of the source's. */
	cwd: z.string().optional(),
	include: z.array(z.string()).default([]),
	/** The person vouches for the project's Pi settings and its set-up command. */
	trust: z.boolean().default(false),
	/** A commit to copy, instead of the files as they are. Only for a directory. */
	from: z.string().optional(),
	move: z.object({ now: z.boolean() }).optional(),
	/** The background subagents that go with the conversation of a plain Pi. */
	childCosts: ChildCosts.optional(),
});
export type TransferRequest = z.infer<typeof TransferRequest>;

/** The step at which a move has passed its checks and needs the instance to be idle. Release 0.1.0 matches this text. */
export const WAITING_FOR_TURN = "Waiting for the turn to end";

export const TransferProgress = z.object({
	/** For people. */
	step: z.string(),
	/** For programs. `waiting_for_turn` is the only one so far. */
	code: z.string().optional(),
	bytes: z.number().optional(),
	totalBytes: z.number().optional(),
});
export type TransferProgress = z.infer<typeof TransferProgress>;

/** What the source says about itself. The machine that was asked drops what a worker may not decide, such as trust. */
export const Departure = InstanceSpec.extend({
	cwd: z.string(),
	label: z.string().optional(),
	parent: z.string().optional(),
	cost: z.number(),
	tokens: z.number().optional(),
	childCosts: ChildCosts.optional(),
	args: z.array(z.string()),
	droppedFlags: z.array(z.string()),
	trusted: z.boolean(),
	/** Absent when there is no conversation yet. */
	session: z.object({ version: z.number(), file: z.string(), bytes: z.number() }).optional(),
	manifest: Manifest.optional(),
	/** Where the work began, if not on the source. */
	originMachine: z.string().optional(),
	job: MovedJob.optional(),
});
export type Departure = z.infer<typeof Departure>;

export const Arrival = NewInstance.extend({
	thinking: z.string().optional(),
	suggestedLabel: z.string().optional(),
	cost: z.number(),
	tokens: z.number().optional(),
	childCosts: ChildCosts.optional(),
	args: z.array(z.string()),
	job: MovedJob.optional(),
	place: z.union([
		z.object({ cwd: z.string() }),
		z.object({
			manifest: Manifest,
			originMachine: z.string(),
			trusted: z.boolean(),
			/** The checkout on the target whose git settings and hooks the copy gets. */
			inherits: z.enum(["source", "origin"]).optional(),
		}),
	]),
	/** For telling the model. Absent when there is no conversation yet. */
	from: z
		.object({ machine: z.string(), cwd: z.string(), version: z.number(), file: z.string(), moved: z.boolean() })
		.optional(),
});
export type Arrival = z.infer<typeof Arrival>;

/** A pack, if there is a workspace, and then the session's entries as JSON text. */
export const TransferChunk = z.union([z.object({ pack: bytes }), z.object({ entries: z.array(z.string()) })]);
export type TransferChunk = z.infer<typeof TransferChunk>;

/** A failure on its way to another machine, with the prompt's text if it can be sent again. */
export const MovedFailure = KeptFailure.extend({ id: SafeId, ...PromptContent.omit({ ifOk: true }).partial().shape });
export type MovedFailure = z.infer<typeof MovedFailure>;

export const PullRequest = Target.extend({ ...PullChoices.shape, undo: z.boolean().optional() });
export type PullRequest = z.infer<typeof PullRequest>;

const NEW_CHOICES = { again: "pull-options", into: "pull-options", withoutMine: "pull-options" } as const;
const into = PullChoices.shape.into;

/** What a client asks. */
export const TRANSFER_API = {
	transfer: {
		retry: "bounded",
		params: TransferRequest,
		needs: { ...OPTION_AND_LIMIT_FEATURES, from: "land", childCosts: "background" },
		item: z.union([z.object({ progress: TransferProgress }), z.object({ done: Started })]),
	},
	pull: {
		retry: "bounded",
		params: PullRequest,
		needs: { ...NEW_CHOICES, undo: "pull-options" },
		result: PullResult.extend({ machine: z.string() }),
	},
	/** The instance, with its `work` measured now. The machine that a client asks also looks for pulled work at the origin. */
	checkWork: { retry: "bounded", params: Target, result: Instance, needs: "work-check" },
	diff: {
		retry: "never",
		params: Target,
		item: z.union([z.object({ stat: DiffStat, notes: z.array(Note) }), z.object({ patch: bytes })]),
	},
} satisfies Api;

/** The steps that it takes. */
export const TRANSFER_STEPS = {
	preflight: {
		retry: "bounded",
		params: InstanceSpec.extend({ label: z.string().optional(), cwd: z.string().optional() }),
		needs: OPTION_FEATURES,
		result: nothing,
	},
	/** The Departure, then the session's entries as they were just before the snapshot. */
	depart: {
		retry: "bounded",
		bulk: true,
		params: z.object({
			source: Source,
			workspace: z.boolean(),
			include: z.array(z.string()),
			crossing: z.boolean(),
			/** The files will be received with `inherits: "source"`. */
			sameMachine: z.boolean().optional(),
			/** The target, and the machine that was asked, can carry submodules. */
			submodules: z.boolean().optional(),
			from: TransferRequest.shape.from,
		}),
		item: z.union([z.object({ departure: Departure }), z.object({ entries: z.array(z.string()) })]),
	},
	holdings: {
		retry: "bounded",
		params: z.object({ manifest: Manifest, sameMachine: z.boolean().optional() }),
		result: Holdings,
	},
	pack: {
		retry: "bounded",
		bulk: true,
		params: z.object({ parcel: Parcel, holdings: Holdings }),
		item: z.object({ pack: bytes, estimatedBytes: z.number() }),
	},
	arrive: {
		retry: "bounded",
		bulk: true,
		params: Arrival,
		needs: OPTION_AND_LIMIT_FEATURES,
		input: TransferChunk,
		result: Started,
	},

	/** Stops the instance at the end of its turn. Nothing starts it again until `endMove`. */
	beginMove: {
		retry: "bounded",
		params: Target.extend({
			...Moving.shape,
			now: z.boolean(),
			/** It was running when the move was asked for, so a stop since then calls the move off. */
			wasRunning: z.boolean().optional(),
			/** The target will carry on with a job, so the move need not wait for its end. */
			takesJob: z.boolean().optional(),
		}),
		result: Instance.extend({ endedJobs: z.array(z.string()).optional(), dropped: z.array(z.string()).optional() }),
	},
	/** The instance that arrived with this id. If there is none, there never will be. */
	settleArrival: { retry: "bounded", params: z.object({ id: SafeId }), result: Instance.optional() },
	failures: { retry: "bounded", params: Target, item: MovedFailure, needs: "retry" },
	adoptFailures: { retry: "bounded", params: Target, input: MovedFailure, result: nothing, needs: "retry" },
	/** With `movedTo` the instance is gone for good. Without, it carries on here, and shows any `failure`. */
	endMove: {
		retry: "bounded",
		params: Target.extend({
			id: SafeId,
			movedTo: z.string().optional(),
			failure: z.string().optional(),
			/** The target has adopted the instance's failures. */
			failuresMoved: z.boolean().optional(),
		}),
		result: nothing,
	},

	changes: {
		retry: "bounded",
		params: Target.extend({ forBranch: z.boolean(), resolved: z.boolean().optional() }),
		result: z.object({ changes: WorkChanges, originMachine: z.string().optional() }),
	},
	originHoldings: {
		retry: "bounded",
		params: z.object({ changes: WorkChanges, into }),
		result: Holdings,
		needs: NEW_CHOICES,
	},
	applyChanges: {
		retry: "bounded",
		params: PullChoices.extend({ changes: WorkChanges }),
		input: bytes,
		result: PullResult,
		needs: NEW_CHOICES,
	},
	markPulled: {
		retry: "bounded",
		params: Target.extend({ pulled: ObjectId, into: Destination.optional(), landed: z.boolean().optional() }),
		result: nothing,
		needs: NEW_CHOICES,
	},

	/** Which work an instance's workspace holds. It reads no file. */
	workLine: {
		retry: "bounded",
		params: Target,
		result: z.object({ work: WorkLine, root: z.string(), originMachine: z.string().optional() }),
		needs: "pull-options",
	},
	undoPull: {
		retry: "bounded",
		params: PullChoices.pick({ into: true, commandId: true }).extend({ work: WorkLine }),
		result: PullResult,
		needs: "pull-options",
	},

	briefRemoval: { retry: "bounded", params: Target, result: RemovalBrief, needs: "proven-removal" },
	findWork: {
		retry: "bounded",
		params: z.object({ changes: WorkChanges, into }),
		input: bytes,
		result: WorkSearchResult,
		needs: "proven-removal",
	},
	/** As `remove`, with what the caller has found out on other machines. */
	removeProven: {
		retry: "bounded",
		params: Target.extend({ proof: RemovalProof.optional(), dependents: z.array(z.string()) }),
		result: Removed,
		needs: "proven-removal",
	},
} satisfies Api;
