import * as z from "zod";
import { InstanceSpec } from "./instance-spec.ts";
import { ChangeSize, CheckProgress, CheckResult, JobUsage } from "./job.ts";
import { MAX_LABEL_LENGTH } from "./limits.ts";
import { oneLine, plural } from "./text.ts";
import { isReached, raiseCommand, Total, UNITS } from "./totals.ts";

export const Status = z.enum(["starting", "online", "stopping", "stopped", "error"]);
export type Status = z.infer<typeof Status>;

/**
 * Why an instance has no process. Code names a reason by its key. The values are what records, the wire and `--json`
 * hold, so they never change. A schema takes any string, so that a later release can add one.
 */
export const REASON = {
	byRequest: "by request",
	asleep: "asleep",
	moving: "moving",
	moved: "moved",
	inTerminal: "opened in a terminal",
	piQuit: "Pi quit",
	hostRestarted: "host restarted",
	imported: "imported",
	crashed: "crashed",
	failedToStart: "failed to start",
} as const;
export type Reason = (typeof REASON)[keyof typeof REASON];

const WAKING_REASONS: readonly (string | undefined)[] = [REASON.asleep, REASON.hostRestarted, REASON.imported];

/** Nobody chose to stop such an instance, so using it starts it again. */
export const wakesOnUse = ({ status, reason }: { status: Status; reason?: string }): boolean =>
	status === "stopped" && WAKING_REASONS.includes(reason);

export const Activity = z.enum(["idle", "working", "waiting"]);
export type Activity = z.infer<typeof Activity>;

export { THINKING_LEVELS } from "./instance-spec.ts";

/** Ids and command ids name files, so they hold nothing that means something in a path. */
export const SafeId = z.string().regex(/^[\w-]{1,64}$/, "must be 1 to 64 letters, digits, - or _");

const ADDRESS = /^([a-z0-9][a-z0-9._-]*):(\S.*)$/is;

/** Splits `machine:instance`. A label such as "fix: login" is not an address. */
export function parseAddress(address: string): { machine?: string; instance: string } {
	const [, machine, instance] = address.match(ADDRESS) ?? [];
	return machine && instance ? { machine, instance } : { instance: address };
}

export const Label = z
	.string()
	.max(MAX_LABEL_LENGTH, `is over the limit of ${MAX_LABEL_LENGTH} characters`)
	.regex(/\S/, "is empty")
	.refine((label) => !ADDRESS.test(label), "would be read as machine:instance; put a space after the colon");

/** How a prompt ended. `text` is the final answer, or as much of it as there was. */
export const Outcome = z.object({
	kind: z.enum(["answered", "failed", "aborted", "interrupted"]),
	text: z.string(),
	error: z.string().optional(),
	at: z.string(),
	check: CheckResult.optional(),
	/** The model that took over from the instance's own. */
	fallbackModel: z.string().optional(),
	/** Absent for a prompt that never began. */
	usage: JobUsage.optional(),
	/** What a job with a check changed. */
	changes: ChangeSize.optional(),
	/** The prompt never ran, and is kept for `retry`. */
	skipped: z.boolean().optional(),
});
export type Outcome = z.infer<typeof Outcome>;

export const endedAs = (kind: Outcome["kind"], error?: string, text = ""): Outcome => ({
	kind,
	text,
	error,
	at: new Date().toISOString(),
});

/** A dialog that an extension opened. It waits until someone answers it. */
export const Question = z.object({
	id: z.string(),
	instanceId: z.string(),
	method: z.string(),
	title: z.string(),
	message: z.string().optional(),
	options: z.array(z.string()).optional(),
	prefill: z.string().optional(),
	askedAt: z.string(),
});
export type Question = z.infer<typeof Question>;

export const Answer = z.union([
	z.object({ cancelled: z.literal(true) }),
	z.object({ confirmed: z.boolean() }),
	z.object({ value: z.string() }),
]);
export type Answer = z.infer<typeof Answer>;

/** A place in the events of one Pi process. */
export const Cursor = z.object({ run: z.string(), seq: z.number() });
export type Cursor = z.infer<typeof Cursor>;

/** Events stay JSON text from Pi to the client, so nothing in between parses or alters them. */
export const EventBatch = z.object({
	cursor: Cursor,
	events: z.array(z.object({ seq: z.number(), json: z.string(), response: z.boolean().optional() })),
});
export type EventBatch = z.infer<typeof EventBatch>;

export const PiCommand = z.looseObject({ type: z.string() });
export type PiCommand = z.infer<typeof PiCommand>;

export const PiResponse = z.looseObject({
	type: z.literal("response"),
	command: z.string(),
	success: z.boolean(),
	data: z.unknown().optional(),
	error: z.string().optional(),
});
export type PiResponse = z.infer<typeof PiResponse>;

/** Pi's `get_*` commands change nothing, so repeating one is harmless. */
export const isQuery = (command: PiCommand): boolean => command.type.startsWith("get_");

/** A move whose end is not known yet. `id` is what the instance is called on the machine `to`, and `by` carries it out. */
export const Moving = z.object({ id: SafeId, to: z.string(), by: z.string() });

const text = z.string().optional();
const number = z.number().optional();

/** A prompt that ended without an answer, or a move that failed with nobody waiting. `id` is the prompt's command id. */
export const FailedWork = z.object({
	id: z.string(),
	task: z.string(),
	kind: Outcome.shape.kind,
	error: text,
	at: z.string(),
	/** Whether `retry` can send it again. */
	retryable: z.boolean(),
	/** The prompt never ran. */
	skipped: z.boolean().optional(),
});
export type FailedWork = z.infer<typeof FailedWork>;

/** The `task` of a landing that failed with nobody waiting. */
export const LANDING_TASK = "land";
export const isFailedLanding = ({ task, retryable }: FailedWork): boolean => task === LANDING_TASK && !retryable;

/** A failure that has been read can still be retried. */
export const KeptFailure = FailedWork.extend({ read: z.boolean().optional() });
export type KeptFailure = z.infer<typeof KeptFailure>;

/** The size of the work in an instance's workspace when it was last measured, and whether a pull took all of that. */
export const WorkSummary = ChangeSize.extend({
	pulled: z.boolean(),
	/** Whether pulled work is still at the origin. Only `checkWork` looks, and it clears `pulled` if not. */
	found: z.boolean().optional(),
});
export type WorkSummary = z.infer<typeof WorkSummary>;

/** Whose variables an instance was last started with. `directory` is where that shell was. */
export const EnvironmentOrigin = z.object({
	/** `command` for spawn, clone and resume, `wake` for the client that woke it, or `supervisor`. */
	from: z.string(),
	directory: text,
	at: z.string(),
});
export type EnvironmentOrigin = z.infer<typeof EnvironmentOrigin>;

/** A foreground subagent that is queued or running. */
export const RunningTask = z.object({
	agent: z.string(),
	task: z.string(),
	status: z.string(),
	model: text,
	machine: text,
	doing: text,
	cost: z.number(),
	startedAt: z.string(),
});
export type RunningTask = z.infer<typeof RunningTask>;

/** What clients see of an instance. docs/sdk.md describes each field. */
export const Instance = z.object({
	id: SafeId,
	label: z.string(),
	machine: z.string(),
	address: z.string(),
	unreachableSince: text,
	status: Status,
	reason: text,
	detail: text,
	exitCode: number,
	restartAt: text,
	activity: Activity.optional(),
	doing: text,
	waitingOn: text,
	lastEventAt: text,
	checking: CheckProgress.optional(),
	resumeAt: text,
	queued: number,
	questions: z.array(Question).optional(),
	keptAwakeBy: z.array(z.string()).optional(),
	lastOutcome: Outcome.shape.kind.optional(),
	lastOutcomeAt: text,
	lastError: text,
	lastCheck: CheckResult.optional(),
	unread: z.boolean().optional(),
	task: text,
	lastTask: text,
	lastAnswer: text,
	work: WorkSummary.optional(),
	summarizing: z.boolean().optional(),
	failures: z.array(FailedWork).optional(),
	environment: EnvironmentOrigin.optional(),
	cwd: z.string(),
	sessionId: text,
	sessionFile: text,
	sessionName: text,
	...InstanceSpec.shape,
	contextPercent: number,
	cost: z.number(),
	tokens: number,
	totals: z.array(Total).optional(),
	awaitsAllowance: z.boolean().optional(),
	subscription: z.boolean().optional(),
	parent: text,
	tasks: z.array(RunningTask).optional(),
	backgroundTasks: z.array(z.string()).optional(),
	childCost: number,
	origin: text,
	moving: Moving.optional(),
	movedTo: text,
	movedToId: text,
	createdAt: z.string(),
	pid: number,
	agentPid: number,
	radiusPiId: text,
});
export type Instance = z.infer<typeof Instance>;

function pullInWords({ pulled, found }: WorkSummary): string {
	if (found === undefined) return pulled ? "was pulled" : "not pulled";
	return found ? "pulled and still there" : "was pulled, but is no longer there";
}

/** Such as "2 files +10 -3, not pulled". Empty when nothing has changed. */
export const workInWords = (work: WorkSummary | undefined): string =>
	work?.fileCount
		? `${plural(work.fileCount, "file")} +${work.insertions} -${work.deletions}, ${pullInWords(work)}`
		: "";

export const isOverBudget = ({ cost, budget }: { cost: number; budget?: number }): boolean =>
	budget !== undefined && cost >= budget;

export const isPausedAtTotal = ({ awaitsAllowance, totals }: Instance): boolean =>
	Boolean(awaitsAllowance && totals?.some(isReached));

/** The machines that hold a part of the instance's totals, and are out of reach. */
export const heldBy = ({ totals = [] }: Instance): string[] => [
	...new Set(totals.flatMap((total) => total.heldBy ?? [])),
];

/** It waits for more than the moment that an allowance usually takes. */
export const isPaused = (instance: Instance): boolean =>
	isPausedAtTotal(instance) || (Boolean(instance.awaitsAllowance) && heldBy(instance).length > 0);

export const reachedTotal = ({ totals }: Instance): Total | undefined => totals?.findLast(isReached);

/** How a total holds the instance up, on one line. `name` is its address. */
export function whyPaused(instance: Instance, name: string): string | undefined {
	const total = reachedTotal(instance);
	if (total) return `${UNITS[total.unit].name} reached: ${raiseCommand(total, name)}`;
	if (isPaused(instance)) return oneLine(`the rest of its total is on ${heldBy(instance).join(", ")}, out of reach`);
	return undefined;
}

/** When a run that should be making progress last did. One that waits for a person, a quota or a higher total is silent for a reason. */
export const silentSince = (instance: Instance): string | undefined => {
	const { activity, resumeAt, unreachableSince, lastEventAt } = instance;
	return activity === "working" && !resumeAt && !unreachableSince && !isPausedAtTotal(instance)
		? lastEventAt
		: undefined;
};

/** The address that a person would type. */
export const nameOf = ({ id, address, machine, label }: Instance): string =>
	address === id ? label : `${machine}:${label}`;
