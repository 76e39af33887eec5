// Bringing a workspace's work home, and showing that it is there before the workspace goes.
import * as z from "zod";
import { Failure } from "./errors.ts";
import { CarriedSubmodule, Key, MAX_SUBMODULES, Note, ObjectId, Origin, Parcel, RawPath } from "./workspace.ts";

/** Which work is meant: where it began, and which of the clones that began there has it. */
export const WorkLine = z.object({ origin: Origin, line: Key.optional() });
export type WorkLine = z.infer<typeof WorkLine>;

/** What one repository brings to a pull to a branch. */
const BranchWork = z.object({
	/** Its commits, and one more for what it has not committed. */
	branchTip: ObjectId.optional(),
	/** Changed files that `branchTip` lacks because their filter is missing there. The origin adds them. */
	unfiltered: z.array(RawPath).optional(),
	/** Changed files that `branchTip` lacks because git is told to overlook them. */
	overlooked: z.array(RawPath).optional(),
	/** A commit whose files are the Git LFS objects that the branch adds. */
	lfsObjects: ObjectId.optional(),
});

export const SubmoduleChanges = CarriedSubmodule.extend(BranchWork.shape);
export type SubmoduleChanges = z.infer<typeof SubmoduleChanges>;

/** A workspace's work, on its way to the origin. */
export const WorkChanges = WorkLine.extend({
	version: z.literal(1),
	parcel: Parcel,
	originHead: ObjectId.optional(),
	files: ObjectId,
	...BranchWork.shape,
	/** The newest of other people's commits that the instance has pulled from a remote. */
	fetched: ObjectId.optional(),
	submodules: z.array(SubmoduleChanges).max(MAX_SUBMODULES).optional(),
	notes: z.array(Note),
});
export type WorkChanges = z.infer<typeof WorkChanges>;

/** docs/workspaces.md describes each. */
export const PullChoices = z.object({
	branch: z.string().optional(),
	withoutMine: z.boolean().optional(),
	again: z.boolean().optional(),
	/** An absolute path on the machine that is pulled to. */
	into: z.string().optional(),
	/** A pull that is asked for again with the same id reports what it did the first time. */
	commandId: z.string().optional(),
});
export type PullChoices = z.infer<typeof PullChoices>;

const Count = z.int().nonnegative();

export const DiffStat = z.object({
	/** The first thousand. Paths are as they are on disk, and not yet safe for a terminal. */
	files: z.array(z.object({ path: z.string(), insertions: Count, deletions: Count, binary: z.boolean() })),
	fileCount: Count,
	insertions: Count,
	deletions: Count,
});
export type DiffStat = z.infer<typeof DiffStat>;

export const PullResult = z.object({
	root: z.string(),
	/** The snapshot that is now safe at the origin. */
	pulled: ObjectId,
	branch: z.string().optional(),
	/** What changed in the working files, or what the branch brings. */
	stat: DiffStat,
	notes: z.array(Note),
});
export type PullResult = z.infer<typeof PullResult>;

/** A checkout other than the origin that work was pulled into. */
export const Destination = z.object({ machine: z.string(), root: z.string() });
export type Destination = z.infer<typeof Destination>;

/** The changed files that a checkout lacks, and those that it got and has edited since. */
export const WorkSearchResult = z.object({ missing: z.array(RawPath), edited: z.array(RawPath) });
export type WorkSearchResult = z.infer<typeof WorkSearchResult>;

/** What has to be found elsewhere before a workspace can go. Without `changes`, its files are gone already. */
export const RemovalBrief = z.object({
	changes: WorkChanges.optional(),
	/** Whether the instance has changed no file. */
	isUnchanged: z.boolean().optional(),
	/** Whether the files are still those that went to another machine when the instance moved. */
	leftWithInstance: z.boolean().optional(),
	pulledInto: z.array(Destination),
});
export type RemovalBrief = z.infer<typeof RemovalBrief>;

/** What that search found: the snapshot `files` is elsewhere, but for `missing`. Or why there could be no search. */
export const RemovalProof = z.object({
	files: ObjectId.optional(),
	missing: z.array(RawPath).optional(),
	failure: Failure.optional(),
	/** The checkout no longer exists, so even a workspace that nobody has changed may be the last copy. */
	isOriginGone: z.boolean().optional(),
});
export type RemovalProof = z.infer<typeof RemovalProof>;

/** What is saved of a removed workspace, as paths on its machine. */
export const SavedWork = z.object({
	patch: z.string().optional(),
	kept: z.string().optional(),
	notes: z.array(z.string()).default([]),
});
export type SavedWork = z.infer<typeof SavedWork>;
