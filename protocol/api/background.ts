// Subagents that outlive their tool call. The supervisor that took the call is the task's keeper: it runs the task in
// an instance, and stores the result until the parent's session has it.
import * as z from "zod";
import { Label, Question, SafeId, THINKING_LEVELS } from "../instance.ts";
import { SubagentSpec } from "../instance-spec.ts";
import { CheckResult, UntilRequest } from "../job.ts";
import type { Api } from "../peer/methods.ts";
import { Usage } from "./tasks.ts";
import { bytes } from "./transfer.ts";

const nothing = z.object({});

/** A conversation that starts tasks. `instance` is set when that Pi is an instance of the machine that is asked. */
export const ParentRef = z.object({ sessionId: z.string(), instance: SafeId.optional() });
export type ParentRef = z.infer<typeof ParentRef>;

/** All that it takes to run a task. `id` is also that of its instance. */
export const BackgroundPlan = z.object({
	id: SafeId,
	name: Label,
	cwd: z.string(),
	isolate: z.boolean(),
	sandbox: z.boolean().optional(),
	machine: z.string().optional(),
	model: z.string(),
	thinking: z.enum(THINKING_LEVELS),
	args: z.array(z.string()),
	subagent: SubagentSpec,
	packet: z.string(),
	check: UntilRequest.optional(),
	timeoutSeconds: z.number().positive().optional(),
	/** The finished task whose conversation and patch this one starts from. */
	follows: SafeId.optional(),
});
export type BackgroundPlan = z.infer<typeof BackgroundPlan>;

export const BackgroundResult = z.object({
	status: z.enum(["done", "failed", "aborted"]),
	text: z.string(),
	/** The answer that the child was asked to repair, if it was. */
	firstAnswer: z.string().optional(),
	error: z.string().optional(),
	check: CheckResult.optional(),
	usage: z.object(Usage.shape).optional(),
	/** Set for a task that worked in a copy. `problem` says why its patch could not be had. */
	changes: z.object({ hasPatch: z.boolean(), problem: z.string().optional() }).optional(),
	notes: z.array(z.string()),
});
export type BackgroundResult = z.infer<typeof BackgroundResult>;

export const BackgroundProgress = z.object({
	/** Of its instance, once it has one. */
	address: z.string().optional(),
	doing: z.string().optional(),
	cost: z.number().nonnegative().default(0),
	questions: z.array(Question).optional(),
	/** Its instance has the task, and so can be steered. */
	isPrompted: z.boolean().optional(),
	/** Its run is over, and its result is being gathered. */
	isEnding: z.boolean().optional(),
	result: BackgroundResult.optional(),
});
export type BackgroundProgress = z.infer<typeof BackgroundProgress>;

/** What a parent sees of a task. */
export const BackgroundView = BackgroundProgress.extend({
	id: SafeId,
	/** The task belongs to another conversation, or this machine has no record of it. */
	isForeign: z.boolean().optional(),
	/** The parent has moved since it started the task. */
	isElsewhere: z.boolean().optional(),
	/** The supervisor counts the cost in the parent's, since the parent is an instance. */
	isCharged: z.boolean().optional(),
	patchFile: z.string().optional(),
});
export type BackgroundView = z.infer<typeof BackgroundView>;

const Ids = z.object({ parent: ParentRef, ids: z.array(SafeId) });
const Place = z.object({ machine: z.string(), instance: SafeId });

/** What a parent asks. */
export const BACKGROUND_API = {
	/** Returns once the tasks are on disk. `conversation` holds session entries as JSON text, for those in `forks`. */
	startBackground: {
		retry: "bounded",
		needs: { plans: "background", hasSandboxed: "option:sandbox" },
		params: z.object({
			parent: ParentRef,
			plans: z.array(BackgroundPlan),
			/** Some plan has `sandbox`, which an older supervisor would drop. */
			hasSandboxed: z.boolean().optional(),
			forks: z.array(SafeId).default([]),
			conversation: z.array(z.string()).default([]),
			/** The call is still streaming. The instance starts, and waits for the same id to be sent with its packet. */
			isGuess: z.boolean().optional(),
		}),
		result: nothing,
	},
	/** Each of the tasks, and then those that change. */
	watchBackground: { retry: "unbounded", needs: "background", params: Ids, item: z.array(BackgroundView) },
	/** The parent's session has these results. */
	confirmDelivered: { retry: "bounded", needs: "background", params: Ids, result: nothing },
	/** With `abandon`, nobody will read the results. */
	stopBackground: {
		retry: "bounded",
		needs: "background",
		params: Ids.extend({ reason: z.string(), abandon: z.boolean().optional() }),
		result: nothing,
	},
	/** The conversation of a plain Pi has become the instance `to`. */
	handOverBackground: { retry: "bounded", needs: "background", params: Ids.extend({ to: Place }), result: nothing },
} satisfies Api;

/** What the machine of a moved parent has to say about a task. */
export const ParentNews = z.object({
	movedTo: Place.optional(),
	stopReason: z.string().optional(),
	/** The result has been delivered, or the parent is gone. */
	isOver: z.boolean().optional(),
	hasResult: z.boolean().optional(),
});
export type ParentNews = z.infer<typeof ParentNews>;

/** The steps by which an operator carries news between a keeper and a parent that has moved away from it. */
export const BACKGROUND_STEPS = {
	/** Waits until there is such a task. A result is left out once the parent's machine has it. */
	awayTasks: {
		retry: "unbounded",
		needs: "background",
		params: nothing,
		result: z.array(z.object({ id: SafeId, parentAt: Place, progress: BackgroundProgress })),
	},
	readTaskPatch: { retry: "bounded", needs: "background", params: z.object({ id: SafeId }), item: bytes },
	/** The input is the patch of a result that has one. */
	mirrorTask: {
		retry: "bounded",
		needs: "background",
		params: z.object({ id: SafeId, instance: SafeId, progress: BackgroundProgress }),
		input: bytes,
		result: ParentNews,
	},
	/** `from` is the address that the news is about. */
	takeParentNews: {
		retry: "bounded",
		needs: "background",
		params: z.object({ id: SafeId, from: Place, news: ParentNews }),
		result: nothing,
	},
} satisfies Api;
