// What a supervisor asks of an instance-agent. A newer supervisor adopts an older agent, so this only ever grows.

import * as z from "zod";
import { Failure } from "../errors.ts";
import {
	Activity,
	Answer,
	Cursor,
	EventBatch,
	Outcome,
	PiCommand,
	PiResponse,
	Question,
	RunningTask,
	SafeId,
} from "../instance.ts";
import { InstanceSpec } from "../instance-spec.ts";
import { CheckProgress, JobUsage, PromptContent } from "../job.ts";
import type { Api } from "../peer/methods.ts";
import { SandboxPlan } from "../sandbox.ts";
import { TotalRef } from "../totals.ts";

export const Environment = z.record(z.string(), z.string());

/** What an instance keeps from one Pi process to the next. */
export const Conversation = z.object({
	cwd: z.string(),
	sessionId: z.string().optional(),
	sessionFile: z.string().optional(),
	/** Pi writes a new session's file only at its first message. */
	sessionSaved: z.boolean().optional(),
	sessionName: z.string().optional(),
	model: z.string().optional(),
	thinking: z.string().optional(),
	contextPercent: z.number().optional(),
	cost: z.number().default(0),
	tokens: z.number().optional(),
	/** The model is paid for by a subscription, so `cost` is at list prices and is not money spent. */
	subscription: z.literal(true).optional(),
	outcome: Outcome.omit({ text: true }).optional(),
	/** The next instance-agent carries on with the job, so an `outcome` of `interrupted` is not final. */
	hasOpenJob: z.literal(true).optional(),
});
export type Conversation = z.infer<typeof Conversation>;

/** Tells a spare which Pi to load ahead of its Launch. */
export const Preload = z.object({ pi: z.object({ path: z.string(), version: z.string() }), env: Environment });
export type Preload = z.infer<typeof Preload>;

/** Sent on the agent's stdin, because `env` must not reach the disk or the process list. */
export const Launch = Preload.extend({
	...InstanceSpec.shape,
	instanceId: z.string(),
	label: z.string(),
	args: z.array(z.string()),
	childCost: z.number().optional(),
	sandboxPlan: SandboxPlan.optional(),
	conversation: Conversation.required({ sessionFile: true }),
});
export type Launch = z.infer<typeof Launch>;

export const Exit = z.object({
	code: z.number().optional(),
	/** How the process ended, with the tail of its stderr. */
	detail: z.string().optional(),
	/** Set when Pi never came online. */
	failure: Failure.optional(),
	/** Set when the agent retired, as it was asked to. */
	reason: z.string().optional(),
});
export type Exit = z.infer<typeof Exit>;

export const AgentState = z.object({
	revision: z.number(),
	phase: z.enum(["starting", "ready", "ending"]),
	pid: z.number().optional(),
	conversation: Conversation,
	priced: z.boolean(),
	/** Pi runs the model's id without having it in its list. */
	unlisted: z.boolean().optional(),
	activity: Activity,
	doing: z.string().optional(),
	/** The tool call, request or check that has to end before anything else happens. */
	waitingOn: z.string().optional(),
	checking: CheckProgress.optional(),
	resumeAt: z.string().optional(),
	/** What the job that is under way has taken so far. */
	usage: JobUsage.optional(),
	lastEventAt: z.string(),
	/** When a client last used it or a run last ended, in milliseconds since the epoch. */
	usedAt: z.number(),
	queued: z.number(),
	questions: z.array(Question),
	/** The `upTo` of each allowance, by the id of its total. */
	allowances: z.record(z.string(), z.number()).optional(),
	awaitsAllowance: z.boolean().optional(),
	tasks: z.array(RunningTask).optional(),
});
export type AgentState = z.infer<typeof AgentState>;

/** A command that runs once however often it is sent. `ageMs` is the time since the first attempt. */
export const Once = z.object({ commandId: SafeId, ageMs: z.number().default(0) });
export type Once = z.infer<typeof Once>;

const nothing = z.object({});

/** Clients reach these through the supervisor, which adds only the instance's address. */
export const CONVERSATION_METHODS = {
	submit: {
		retry: "unbounded",
		params: PromptContent.extend({
			commandId: SafeId,
			text: z.string().regex(/\S/, "is empty"),
			steer: z.boolean().default(false),
		}),
		needs: { ifOk: "if-ok", until: "jobs", images: "images" },
		result: z.object({ ahead: z.number() }),
	},
	outcome: { retry: "unbounded", params: z.object({ commandId: SafeId }), result: Outcome },
	abort: { retry: "bounded", params: Once, result: z.object({ wasBusy: z.boolean(), dropped: z.array(z.string()) }) },
	answer: { retry: "bounded", params: Once.extend({ questionId: z.string(), answer: Answer }), result: nothing },
	rpc: { retry: "bounded", params: Once.extend({ command: PiCommand }), result: PiResponse },
	/** As `rpc`, but the response arrives among the events of the watcher named `mailbox`, in Pi's own order. */
	post: { retry: "bounded", params: Once.extend({ command: PiCommand, mailbox: SafeId }), result: nothing },
	/** Ends when Pi does. Without a cursor it starts now, with the open dialogs. An attached watcher prevents sleep. */
	events: {
		retry: "unbounded",
		params: z.object({ cursor: Cursor.optional(), mailbox: SafeId.optional(), attached: z.boolean().default(false) }),
		item: EventBatch,
	},
} satisfies Api;

export const AGENT_API = {
	...CONVERSATION_METHODS,
	/** Waits for a revision later than `after`. */
	state: { retry: "unbounded", params: z.object({ after: z.number() }), result: AgentState },
	environment: { retry: "bounded", params: nothing, result: Environment },
	/**
	 * Waits until there is nothing left to run. With `leaveJob`, a job that is between two runs ends the wait too:
	 * the agent then ends, and leaves the job and the queue in the journal. An older agent has no such jobs.
	 */
	settle: {
		retry: "unbounded",
		params: z.object({ leaveJob: z.boolean().optional() }),
		result: z.object({ outcome: Outcome.optional(), leftJob: z.boolean().optional() }),
	},
	/** The session entries after `since`, the live leaf, and the cursor of the first event that they do not cover. */
	position: {
		retry: "bounded",
		params: z.object({ since: z.string().optional() }),
		result: z.object({ entries: z.array(z.string()), leafId: z.string().nullable(), cursor: Cursor }),
	},
	/** `childCost` is what its background subagents have spent of the budget. */
	setBudget: {
		retry: "bounded",
		params: z.object({ budget: z.number(), childCost: z.number().optional() }),
		result: nothing,
	},
	/** Lets the instance send requests while its own count is below `upTo`, and returns that count. Both are in steps. */
	allow: {
		retry: "bounded",
		needs: "totals",
		params: TotalRef.extend({ upTo: z.number() }),
		result: z.object({ spent: z.number() }),
	},
	/** Changes the options that are set. A job that waits for its provider then tries at once, on `model` if that is set. */
	tryAgain: {
		retry: "bounded",
		needs: "jobs",
		params: InstanceSpec.pick({ model: true, waitForQuota: true, fallbackModel: true }),
		result: nothing,
	},
	keptAwakeBy: { retry: "bounded", params: nothing, result: z.array(z.string()) },
	/** Ends the agent unless work would be lost, and returns what prevented it. Only sleep yields to clients and jobs. */
	retire: { retry: "bounded", params: z.object({ reason: z.string() }), result: z.array(z.string()) },
} satisfies Api;
export type AgentApi = typeof AGENT_API;
