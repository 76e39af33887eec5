// A job is a prompt with all that follows it until its one outcome: runs, checks, and waits for a provider.
import * as z from "zod";
import { PromptImages } from "./image.ts";

export const DEFAULT_ROUNDS = 10;
export const DEFAULT_CHECK_SECONDS = 1800;

/** The check that must pass before a job counts as answered. */
export const Until = z.object({
	command: z.string().regex(/\S/, "is empty").max(10_000),
	rounds: z.int().positive().max(1000).default(DEFAULT_ROUNDS),
	timeoutSeconds: z.number().positive().max(86_400).default(DEFAULT_CHECK_SECONDS),
});
export type Until = z.infer<typeof Until>;

/** A check without a command is the repository's `pi-fleet.check`. */
export const UntilRequest = Until.partial({ command: true });
export type UntilRequest = z.infer<typeof UntilRequest>;

/** What a prompt says and asks for. It stays together in a queue, in a move and for a retry. */
export const PromptContent = z.object({
	text: z.string(),
	images: PromptImages.optional(),
	/** Runs only if the run before it was answered. */
	ifOk: z.boolean().optional(),
	until: Until.optional(),
});

/** How the check of a finished job went. `rounds` is how many times it ran to its end. */
export const CheckResult = z.object({
	command: z.string(),
	passed: z.boolean(),
	rounds: z.number(),
	/** The limit that ended the job: `rounds`, `budget` or `no_change`. */
	limit: z.string().optional(),
	/** The test files and scripts of the check that changed during the job. */
	changedTests: z.array(z.string()).optional(),
});
export type CheckResult = z.infer<typeof CheckResult>;

/** The check of a job that is under way. `lastFailure` says how it ended in the round before. */
export const CheckProgress = z.object({
	command: z.string(),
	round: z.number(),
	maxRounds: z.number(),
	lastFailure: z.string().optional(),
});
export type CheckProgress = z.infer<typeof CheckProgress>;

export const ChangeSize = z.object({ fileCount: z.number(), insertions: z.number(), deletions: z.number() });
export type ChangeSize = z.infer<typeof ChangeSize>;

/** What a job took. `otherModels` has the part of `cost` that went to subagents' models, or to the one before a fallback. */
export const JobUsage = z.object({
	startedAt: z.string(),
	cost: z.number(),
	model: z.string().optional(),
	otherModels: z.record(z.string(), z.number()).optional(),
	/** Only for a run that is part of no job: the first line of the message that began it. */
	cause: z.string().optional(),
});
export type JobUsage = z.infer<typeof JobUsage>;

/** The ids of the trees of a checkout and of each repository inside it. */
export const FileState = z.array(z.string().regex(/^[0-9a-f]+$/));
export type FileState = z.infer<typeof FileState>;

export const RoundsState = z.object({
	until: Until,
	finished: z.number(),
	lastFailure: z.string().optional(),
	/** How many of the latest rounds changed no file. */
	unchanged: z.number(),
	filesAtStart: FileState.optional(),
	filesAtLastCheck: FileState.optional(),
	files: FileState.optional(),
	changes: ChangeSize.optional(),
	/** The job began on another machine, so `filesAtStart` is from its arrival. */
	moved: z.boolean().optional(),
	changedTests: z.array(z.string()),
});
export type RoundsState = z.infer<typeof RoundsState>;

/** A provider's failure that is being waited out. It lasts until the model answers again. */
export const Outage = z.object({
	/** What is waited for: `quota`, `the provider` or `the network`. */
	of: z.string(),
	sinceMs: z.number(),
	waits: z.number(),
	resumeAtMs: z.number(),
});
export type Outage = z.infer<typeof Outage>;

/** All that another instance-agent needs to carry on with a job. */
export const JobState = z.object({
	commandId: z.string().regex(/^[\w-]{1,64}$/),
	startedAt: z.string(),
	costBefore: z.number(),
	costByModel: z.record(z.string(), z.number()),
	/** Present until the prompt is handed to Pi. Without it, a job in `sending` may or may not have reached the session. */
	prompt: z.string().optional(),
	images: PromptImages.optional(),
	step: z.enum(["sending", "model", "check", "wait"]),
	answer: z.string(),
	/** How many times in a row the model's run was cut off by a crash. */
	interruptions: z.number(),
	rounds: RoundsState.optional(),
	outage: Outage.optional(),
	fallback: z.object({ from: z.string(), to: z.string(), thinking: z.string().optional() }).optional(),
});
export type JobState = z.infer<typeof JobState>;

export const checkResultOf = ({ until, finished, changedTests }: RoundsState, passed = false): CheckResult => ({
	command: until.command,
	passed,
	rounds: finished,
	...(changedTests.length > 0 && { changedTests }),
});

const MovedPrompt = PromptContent.extend({ commandId: JobState.shape.commandId });

/** A job that moves to another machine with its instance. `text` and `images` are its prompt. */
export const MovedJob = PromptContent.pick({ text: true, images: true }).extend({
	state: JobState,
	queue: z.array(MovedPrompt),
});
export type MovedJob = z.infer<typeof MovedJob>;
