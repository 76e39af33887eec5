import * as z from "zod";
import { Until } from "./job.ts";
import { GIB, KIB, MIB } from "./limits.ts";
import { Allowed } from "./sandbox.ts";

export const DEFAULT_TRANSFER_LIMIT_BYTES = 2 * GIB;
export const MAX_CARRIED_REFS = 10_000;
export const MAX_SUBMODULES = 1000;
export const MAX_HELD_COMMITS = 256;

/** Pi takes its instructions from the first of these in each folder, from the working directory upwards. */
export const INSTRUCTION_FILES = ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

export const ObjectId = z.string().regex(/^(?:[0-9a-f]{40}|[0-9a-f]{64})$/);
export const ObjectFormat = z.enum(["sha1", "sha256"]);
export type ObjectFormat = z.infer<typeof ObjectFormat>;

/** Names a directory or a file in a store. */
export const Key = z.string().regex(/^[0-9a-f]{16}$/);
const Line = z
	.string()
	.max(4 * KIB)
	.regex(/^\P{Cc}*$/u);

/** Whether a relative path stays below its root and out of `.git`, under any spelling that macOS folds to it. */
export const isSafePath = (path: string): boolean =>
	!/\0|(?:^|\/)(?:\.{0,2}|\.git)(?:\/|$)/i.test(path.replace(/\p{Cf}/gu, ""));

/** A path's bytes, one to a character, because file names need not be UTF-8. */
export const RawPath = z
	.string()
	.refine((path) => !/[\u0100-\uffff]/.test(path) && isSafePath(Buffer.from(path, "latin1").toString()), "unsafe path");

/** The rules of git-check-ref-format(1). */
export const RefName = Line.min(1).refine(
	(name) => !/[ ~^:?*[\\]|\.\.|@\{|\/\/|^[-/]|[/.]$|(?:^|\/)\.|\.lock(?:\/|$)|^(?:@|HEAD)$/.test(name),
	"not a name that git allows",
);

/** Only git's own transports: any other scheme names a program for git to run. */
export const RemoteUrl = Line.regex(/^(?:(?:https?|ssh|git|file):\/\/(?!-)|\/|(?!-)[^/:]+:(?!:|\/\/))/);

/** The git settings that travel. None of them can make git run a program. */
export const CarriedConfig = z
	.object({
		"core.autocrlf": z.enum(["true", "false", "input"]),
		"core.eol": z.enum(["lf", "crlf", "native"]),
		"core.filemode": z.literal("false"),
		"core.symlinks": z.literal("false"),
		"user.name": Line,
		"user.email": Line,
		"pi-fleet.check": Until.shape.command,
	})
	.partial();
export type CarriedConfig = z.infer<typeof CarriedConfig>;

const DATA_SETTINGS = [
	/core\.(?:whitespace|safecrlf|quotepath|abbrev|commentchar|sparsecheckout(?:cone)?)/,
	/(?:pull\.(?:rebase|ff)|fetch\.prune|push\.(?:default|followtags|autosetupremote)|remote\.pushdefault)/,
	/(?:merge\.(?:ff|conflictstyle|renames|renormalize)|rebase\.(?:autosquash|autostash|updaterefs))/,
	/(?:diff\.(?:algorithm|renames|context)|apply\.whitespace|rerere\.(?:enabled|autoupdate))/,
	/(?:commit\.cleanup|init\.defaultbranch|i18n\.(?:commit|logoutput)encoding|branch\.autosetup(?:merge|rebase))/,
	/remote\..+\.(?:push|promisor|partialclonefilter)|branch\..+\.(?:pushremote|rebase)/,
];
const DATA_SETTING = new RegExp(`^(?:${DATA_SETTINGS.map(({ source }) => source).join("|")})$`);

/** More settings that are only data. One that names a remote must name it, and not give its URL. */
export const isDataSetting = ([key, value]: readonly [string, string]): boolean =>
	DATA_SETTING.test(key) && (!/\.push(?:default|remote)$/.test(key) || RefName.safeParse(value).success);

/** Something that the user should hear about. `message` is a whole sentence, safe for a terminal. */
export const Note = z.object({ kind: z.string(), message: Line });
export type Note = z.infer<typeof Note>;

/** The checkout where a line of work began. Only `id` counts in a pull: that machine looks the rest up itself. */
export const Origin = z.object({ id: Key, root: z.string() });
export type Origin = z.infer<typeof Origin>;

/** Commits that wait in the sender's store. */
export const Parcel = z.object({
	outbox: Key,
	objectFormat: ObjectFormat,
	commits: z.array(ObjectId).min(1).max(16),
	/** Commits whose parents are left out. */
	shallow: z.array(ObjectId),
	/** Tag objects that travel with the commits. */
	tags: z.array(ObjectId).max(MAX_CARRIED_REFS).optional(),
	/** Whether the sender is a partial clone, which lacks some of what its commits refer to. */
	partial: z.boolean().optional(),
	/** Whether it stays on the sender's machine, where making the pack small would take longer than sending it. */
	isLocal: z.boolean().optional(),
});
export type Parcel = z.infer<typeof Parcel>;

/** Commits that the receiver holds, with all that they refer to. */
export const Holdings = z.array(ObjectId).max(MAX_HELD_COMMITS);
export type Holdings = z.infer<typeof Holdings>;

export const IndexState = z.object({
	/** A commit of the staged entries. */
	staged: ObjectId,
	/** A commit of the entries made by `git add -N`, which git leaves out of trees. */
	intended: ObjectId.optional(),
	skipWorktree: z.array(RawPath),
	assumeUnchanged: z.array(RawPath),
});
export type IndexState = z.infer<typeof IndexState>;

const CarriedRef = RefName.regex(/^refs\/(?:heads|remotes|tags)\//);

export const RepositoryState = z.object({
	/** Absent before the first commit. */
	head: ObjectId.optional(),
	/** Absent when HEAD is detached. */
	branch: RefName.optional(),
	upstream: z.object({ remote: RefName, branch: RefName, commit: ObjectId }).optional(),
	remotes: z.array(z.object({ name: RefName, url: RemoteUrl, pushUrl: RemoteUrl.optional() })),
	config: CarriedConfig,
	exclude: z.string().max(MIB),
	attributes: z.string().max(MIB),
	index: IndexState,
	submodules: z.array(RawPath),
	/** A later release may send settings that this one does not know to be harmless. They are left out. */
	settings: z
		.array(z.tuple([Line, Line]))
		.transform((settings) => settings.filter(isDataSetting))
		.optional(),
	/** The default branch and the tags. `target` makes a symbolic ref. */
	refs: z
		.array(z.object({ name: CarriedRef, id: ObjectId, target: CarriedRef.optional() }))
		.max(MAX_CARRIED_REFS + 16)
		.optional(),
	sparsePatterns: z.string().max(MIB).optional(),
	/** Its own share of the parcel's `shallow`, where submodules travel. */
	shallow: z.array(ObjectId).optional(),
	/** The filters that git requires. `unchanged` are the files of theirs that are known to match the index. */
	filters: z.object({ names: z.array(RefName), paths: z.array(RawPath), unchanged: z.array(RawPath) }).optional(),
});
export type RepositoryState = z.infer<typeof RepositoryState>;

/** A submodule whose files are part of the work. Lists of them have each one before those that it holds. */
export const CarriedSubmodule = z.object({
	/** From the outermost root. */
	path: RawPath,
	/** What the settings of the repository around it call it. */
	name: Line,
	/** The commit that it had at the origin when the work began. */
	head: ObjectId.optional(),
});
export type CarriedSubmodule = z.infer<typeof CarriedSubmodule>;

/** The text of an instruction file that Pi read from above the root. */
export const Instructions = z.array(z.object({ path: z.string(), text: z.string().max(MIB) })).max(256);
export type Instructions = z.infer<typeof Instructions>;

const history = {
	/** Names one instance's work across its moves. A clone starts another line. */
	line: Key.optional(),
	/** The origin's HEAD when the work began. */
	originHead: ObjectId.optional(),
};

export const Manifest = z.object({
	version: z.literal(1),
	parcel: Parcel,
	/** The same for every checkout of one repository. */
	project: Key,
	/** The root on the sending machine, for showing and for deciding on trust. */
	root: z.string(),
	/** The working directory, below the root. Empty at the root. */
	subdirectory: z.string().refine((path) => path === "" || isSafePath(path), "unsafe path"),
	/** A commit of the bytes on disk. Its ancestors are the earlier snapshots of this line of work, back to `base`. */
	files: ObjectId,
	fileCount: z.int().nonnegative(),
	fileBytes: z.int().nonnegative(),
	/** Absent for a directory that is not a repository. */
	repository: RepositoryState.optional(),
	/** `files` holds their files as ordinary ones. One that is no longer checked out has no `repository`. */
	submodules: z
		.array(CarriedSubmodule.extend({ repository: RepositoryState.optional() }))
		.max(MAX_SUBMODULES)
		.optional(),
	/** A commit whose parents are all the submodules' commits that travel. */
	submoduleHistory: ObjectId.optional(),
	/** Included folders that a copy on the same machine clones from its source. */
	folders: z.array(RawPath).optional(),
	origin: Origin,
	base: ObjectId,
	/** The latest snapshot that is known to be safe at the origin. */
	pulled: ObjectId,
	...history,
	setup: z.string().optional(),
	allowed: Allowed.optional(),
	instructions: Instructions.optional(),
	notes: z.array(Note),
});
export type Manifest = z.infer<typeof Manifest>;

/** A worktree in a store. The record never changes. */
export const Workspace = z.object({
	version: z.literal(1),
	id: Key,
	root: z.string(),
	cwd: z.string(),
	cache: Key,
	objectFormat: ObjectFormat,
	origin: Origin,
	base: ObjectId,
	/** HEAD on arrival. */
	head: ObjectId.optional(),
	...history,
	/** The checkout that it was copied from, if that is on this machine. */
	copiedFrom: z.string().optional(),
	submodules: z.array(CarriedSubmodule).optional(),
	setup: z.string().optional(),
	/** What the origin allowed its sandboxes when the files left. */
	allowed: Allowed.optional(),
});
export type Workspace = z.infer<typeof Workspace>;
