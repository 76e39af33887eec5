// What a client asks about the instances of one machine.

import * as z from "zod";
import { Cursor, Instance, Label, Outcome, SafeId, THINKING_LEVELS } from "../instance.ts";
import { InstanceSpec, OPTION_FEATURES } from "../instance-spec.ts";
import { UntilRequest } from "../job.ts";
import { MAX_MESSAGE_BYTES } from "../limits.ts";
import type { Api } from "../peer/methods.ts";
import { SavedWork } from "../pull.ts";
import { LIMIT_FEATURES, Limits } from "../totals.ts";
import { CONVERSATION_METHODS } from "./agent.ts";

const address = { instance: z.string() };
export const Target = z.object(address);
export const Budget = z.number().positive();

/** An instance that was just started, with anything its owner should know about how. */
export const Started = z.object({ instance: Instance, notes: z.array(z.string()), sentBytes: z.number().optional() });
export type Started = z.infer<typeof Started>;

/** The client chooses the `id`, so that a request repeated after a lost connection makes no second instance. */
export const NewInstance = InstanceSpec.extend({
	id: SafeId,
	label: Label.optional(),
	model: z.string().min(1).optional(),
	thinking: z.enum(THINKING_LEVELS).optional(),
	budget: Budget.optional(),
	...Limits.shape,
	/** The instance that asked for it. */
	parent: z.string().optional(),
});
export const OPTION_AND_LIMIT_FEATURES = { ...OPTION_FEATURES, ...LIMIT_FEATURES };

export const SpawnRequest = NewInstance.extend({
	cwd: z.string().optional(),
	/** Where the client is. Relative paths start here, and so does an instance with no other directory. */
	callerCwd: z.string(),
	session: z.string().optional(),
	args: z.array(z.string()).default([]),
});
export type SpawnRequest = z.infer<typeof SpawnRequest>;

export const BranchRequest = NewInstance.extend({ ...address, at: z.string().min(1).optional() });
export type BranchRequest = z.infer<typeof BranchRequest>;

export const Place = z.object({ entryId: z.string(), text: z.string(), at: z.string().optional() });
export type Place = z.infer<typeof Place>;

export const InstanceChanges = z.object({ instances: z.array(Instance), removed: z.array(z.string()) });
export type InstanceChanges = z.infer<typeof InstanceChanges>;

export const Removed = Instance.extend(SavedWork.shape);
export type Removed = z.infer<typeof Removed>;

/** Leaves the outcome unread. Without it, getting an outcome reads it, as release 0.1.0 expects. */
const peek = z.boolean().optional();

export const INSTANCE_API = {
	spawn: { retry: "bounded", params: SpawnRequest, result: Started, needs: OPTION_AND_LIMIT_FEATURES },
	branch: { retry: "bounded", params: BranchRequest, result: Started, needs: OPTION_AND_LIMIT_FEATURES },
	places: { retry: "bounded", params: Target, result: z.array(Place) },
	resume: {
		retry: "bounded",
		needs: OPTION_AND_LIMIT_FEATURES,
		params: Target.extend({
			...InstanceSpec.pick({ waitForQuota: true, fallbackModel: true }).shape,
			cwd: z.string().optional(),
			model: NewInstance.shape.model,
			budget: Budget.optional(),
			...Limits.shape,
			/** The ids of the totals that the caller is under, and so may not raise. */
			callerTotals: z.array(z.string()).optional(),
			force: z.boolean().optional(),
		}),
		result: Started,
	},
	stop: { retry: "bounded", params: Target, result: Instance },
	remove: { retry: "bounded", params: Target.extend({ force: z.boolean().default(false) }), result: Removed },

	/** With `afterRemoval`, a removal that is under way ends first, so the answer says whether the instance outlived it. */
	status: { retry: "bounded", params: Target.extend({ afterRemoval: z.boolean().optional() }), result: Instance },
	/** Waits until the instance has nothing left to run, or no process and no restart ahead. */
	wait: {
		retry: "unbounded",
		needs: { peek: "read-marks" },
		params: Target.extend({
			peek,
			/** Returns the oldest unread outcome at once, if there is one. Release 0.1.0 knows only the last, and returns that. */
			oldestUnread: z.boolean().optional(),
		}),
		result: z.object({ instance: Instance, outcome: Outcome.optional() }),
	},
	/** Marks the outcome that ended at `at` as read. Without `at`, it marks the last outcome and every failure. */
	markRead: {
		retry: "bounded",
		needs: "read-marks",
		params: Target.extend({ at: z.string().optional() }),
		result: z.object({}),
	},
	/** Submits a failed prompt's text under the new `commandId`. `failed` is the start of its id, and defaults to the latest. */
	retry: {
		retry: "unbounded",
		needs: "retry",
		params: Target.extend({ commandId: SafeId, failed: z.string().min(1).optional() }),
		result: z.object({ ahead: z.number(), task: z.string().optional() }),
	},
	/** The instance now and after each change, until it is removed. */
	track: { retry: "unbounded", params: Target, item: Instance },
	/** The active branch of the session as JSON text. The last item of a running instance has the cursor to follow from. */
	history: {
		retry: "unbounded",
		params: Target.extend({
			markRead: z.boolean().default(true),
			/** Asks for only about this much, from the end. It needs no feature: an older peer sends all, and no `earlier`. */
			pageBytes: z.int().positive().max(MAX_MESSAGE_BYTES).optional(),
			/** The `earlier` of the page that follows the one that is wanted. */
			before: z
				.string()
				.regex(/^\d{1,15}:./, "is not the `earlier` of a page")
				.optional(),
		}),
		item: z.object({ entries: z.array(z.string()), cursor: Cursor.optional(), earlier: z.string().optional() }),
	},

	submit: {
		...CONVERSATION_METHODS.submit,
		params: CONVERSATION_METHODS.submit.params.extend({
			...address,
			until: UntilRequest.optional(),
		}),
	},
	outcome: {
		...CONVERSATION_METHODS.outcome,
		needs: { peek: "read-marks" },
		params: CONVERSATION_METHODS.outcome.params.extend({ ...address, peek }),
	},
	abort: { ...CONVERSATION_METHODS.abort, params: CONVERSATION_METHODS.abort.params.extend(address) },
	answer: { ...CONVERSATION_METHODS.answer, params: CONVERSATION_METHODS.answer.params.extend(address) },
	rpc: { ...CONVERSATION_METHODS.rpc, params: CONVERSATION_METHODS.rpc.params.extend(address) },
	post: { ...CONVERSATION_METHODS.post, params: CONVERSATION_METHODS.post.params.extend(address) },
	events: { ...CONVERSATION_METHODS.events, params: CONVERSATION_METHODS.events.params.extend(address) },
} satisfies Api;
export type InstanceApi = typeof INSTANCE_API;
