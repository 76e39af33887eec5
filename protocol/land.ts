// Putting a workspace's work on the origin's branch, and bringing that branch's new commits into the workspace.
import * as z from "zod";
import { KIB } from "./limits.ts";
import { PullResult, SubmoduleChanges, WorkChanges } from "./pull.ts";
import { MAX_SUBMODULES, ObjectId, Parcel, RawPath } from "./workspace.ts";

export const MAX_OWN_COMMITS = 1000;
export const MAX_MESSAGE_LENGTH = 64 * KIB;

const Message = z.string().max(MAX_MESSAGE_LENGTH);
const OwnCommits = z.array(z.object({ id: ObjectId, message: Message })).max(MAX_OWN_COMMITS);

/** A workspace's work, with the commits that the instance made, oldest first. */
export const WorkToLand = WorkChanges.extend({
	commits: OwnCommits,
	/** `published` is a commit from one of its remotes that the instance has moved the submodule to. */
	submodules: z
		.array(SubmoduleChanges.extend({ commits: OwnCommits.optional(), published: ObjectId.optional() }))
		.max(MAX_SUBMODULES)
		.optional(),
});
export type WorkToLand = z.infer<typeof WorkToLand>;

/** docs/landing.md describes each. */
export const LandChoices = z.object({
	/** `true` insists on the repository's own check. */
	check: z.union([z.literal(true), z.string().regex(/\S/, "is empty")]).optional(),
	message: Message.regex(/\S/, "is empty").optional(),
	keepCommits: z.boolean().optional(),
	trust: z.boolean().optional(),
	/** Refuses to land on any other. */
	branch: z.string().optional(),
	/** A request that is sent again with the same id reports what it did the first time. */
	commandId: z.string().optional(),
});
export type LandChoices = z.infer<typeof LandChoices>;

/** The subject is as it was written, and not yet safe for a terminal. */
export const CommitSummary = z.object({ id: ObjectId, subject: z.string() });
export type CommitSummary = z.infer<typeof CommitSummary>;

/** What a pull, a landing or a sync did to a checkout. */
export const ChangeResult = PullResult.extend({
	/** The commits that the checkout gained, oldest first. A sync lists the last hundred. */
	commits: z.array(CommitSummary).optional(),
	/** The check that the landed files passed. */
	check: z.string().optional(),
	/** The files that a sync left for the instance to resolve. */
	conflicts: z.array(z.string()).optional(),
});
export type ChangeResult = z.infer<typeof ChangeResult>;

/** The origin's side of a sync. The workspace merges the change from `shared` to `baseline` into its files. */
export const SyncPlan = z.object({
	parcel: Parcel,
	/** The origin's commit that the work rested on, and the one that it will. */
	previousHead: ObjectId.optional(),
	head: ObjectId,
	branch: z.string().optional(),
	/** A commit of the old baseline, with all of the work that `head` has. */
	shared: ObjectId,
	baseline: ObjectId,
	/** The instance's commits whose changes have landed. */
	landedCommits: z.array(ObjectId),
	/** The submodules that the new commits move. */
	submodules: z
		.array(z.object({ path: RawPath, previousHead: ObjectId.optional(), head: ObjectId, shallow: z.array(ObjectId) }))
		.max(MAX_SUBMODULES)
		.optional(),
	/** Files that a filter converts, as they are on disk and as git stores them. */
	converted: z.array(z.object({ plain: ObjectId, stored: ObjectId })),
});
export type SyncPlan = z.infer<typeof SyncPlan>;

/** The kind of the note that says where a sync has saved the work. It is shown only if a repair follows. */
export const BEFORE_REPAIR = "before-repair";
