import * as z from "zod";
import { Conversation } from "../protocol/api/agent.ts";
import { EnvironmentOrigin, KeptFailure, Moving, SafeId, Status, WorkSummary } from "../protocol/instance.ts";
import { ChildCosts, InstanceSpec } from "../protocol/instance-spec.ts";
import { Workspace } from "../protocol/workspace.ts";

/** One agent with its Pi. Every process that Pi starts carries `tag`. */
const RunId = z.object({
	tag: z.string(),
	agent: z.object({ pid: z.number(), started: z.string() }),
	bootId: z.string(),
});
export type RunId = z.infer<typeof RunId>;

/**
 * One entry of instances.json. The records of Pi's retired orchestrator are these without `formatVersion`.
 * Fields that we do not know are kept.
 */
export const InstanceRecord = z.looseObject({
	id: SafeId,
	status: Status,
	createdAt: z.string(),
	lastSeenAt: z.string().optional(),
	label: z.string().default(""),
	radiusPiId: z.string().optional(),
	formatVersion: z.number().optional(),
	...InstanceSpec.shape,
	...Conversation.shape,

	/** Pi's flags, passed again at each start. */
	args: z.array(z.string()).default([]),
	parent: z.string().optional(),
	/** Its keys are also what shows that a background task is this instance's, and not a clone's. */
	childCosts: ChildCosts.optional(),
	/** The copy of a checkout that it works in. The work began on `originMachine`, or here if there is none. */
	workspace: Workspace.optional(),
	originMachine: z.string().optional(),
	/** `before` is why it was stopped already, if it was. */
	moving: Moving.extend({
		before: z.object({ reason: z.string().optional(), detail: z.string().optional() }).optional(),
	}).optional(),
	movedTo: z.string().optional(),
	/** Its id there, which unlike its label cannot pass to another instance. */
	movedToId: z.string().optional(),
	/** The command ids of the job and the queue that went with it. */
	movedPrompts: z.array(z.string()).optional(),
	/** Until it has been online once. If its start fails before then, it is removed. */
	provisional: z.boolean().optional(),
	/** The `at` of the last outcome that someone has read. */
	readAt: z.string().optional(),
	/** The prompts whose runs ended after `readAt`, oldest first. Reading one leaves it here until the next run ends. */
	unreadRuns: z.array(z.object({ commandId: SafeId, at: z.string() })).optional(),
	/** The first line of the last prompt that ended, or that went to Pi directly. */
	task: z.string().optional(),
	/** First lines for the outcome that ended at `at`. */
	lastRun: z.object({ at: z.string(), task: z.string().optional(), answer: z.string().optional() }).optional(),
	work: WorkSummary.optional(),
	/** Oldest first. */
	failures: z.array(KeptFailure).optional(),
	environment: EnvironmentOrigin.optional(),

	run: RunId.optional(),
	reason: z.string().optional(),
	detail: z.string().optional(),
	exitCode: z.number().optional(),
	crashesMs: z.array(z.number()).optional(),
	restartAt: z.string().optional(),
});
export type InstanceRecord = z.infer<typeof InstanceRecord>;
