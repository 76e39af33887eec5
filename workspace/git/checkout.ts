import { access } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { ObjectFormat } from "../../protocol/workspace.ts";
import { reach, realpathInside } from "../../system/sandbox/reach.ts";
import { mayName } from "../store/sandboxed.ts";
import { inStore } from "../store/store.ts";
import { Git, together } from "./git.ts";
import { unlessMissing } from "./paths.ts";

export type Repository = {
	gitDirectory: string;
	/** Differs from `gitDirectory` in a linked worktree. */
	commonDirectory: string;
	objects: string;
	objectFormat: ObjectFormat;
};

/** A user's files. `git` runs at the root, with the user's settings, and must only read. */
export type Checkout = { root: string; git: Git; repository?: Repository };

export const exists = async (path: string): Promise<boolean> =>
	(await unlessMissing(reach(path, (found) => access(found)).then(() => true))) ?? false;

/** Finds the repository around `cwd`. Outside any, `cwd` is the root. */
export async function findCheckout(store: string, cwd: string, signal: AbortSignal): Promise<Checkout> {
	const directory = await unlessMissing(realpathInside(`${cwd}/`));
	if (!directory) throw new FleetError("cwd_missing", `${oneLine(cwd)} is not a directory.`);
	const git = new Git(directory, signal, { GIT_CEILING_DIRECTORIES: inStore(store, "worktrees") });
	let complaint = "";
	const [format, up, gitDirectory, common] = (
		await git.text(["rev-parse", "--show-object-format", "--show-cdup", "--git-dir", "--git-common-dir"], {
			allow: [128],
			onWarning: (stderr) => {
				complaint = stderr;
			},
		})
	).split("\n");
	if (complaint.includes("not a git repository (or any")) return { root: directory, git };
	if (up === undefined || !gitDirectory || !common)
		throw new FleetError("git_failed", `git finds no working tree at ${oneLine(cwd)}. ${oneLine(complaint)}`.trim());
	const root = resolve(directory, up);
	const commonDirectory = resolve(directory, common);
	if (![root, gitDirectory, commonDirectory].every((path) => mayName(directory, path)))
		throw new FleetError("git_failed", `The repository at ${oneLine(cwd)} leads out of its sandboxed workspace.`);
	return {
		root,
		git: new Git(root, signal),
		repository: {
			gitDirectory: resolve(directory, gitDirectory),
			commonDirectory,
			objects: join(commonDirectory, "objects"),
			objectFormat: ObjectFormat.parse(format),
		},
	};
}

/** The checkout whose root is known. It never turns out to be a repository further up. */
export async function checkoutAt(store: string, root: string, signal: AbortSignal): Promise<Checkout> {
	if (await exists(join(root, ".git"))) return findCheckout(store, root, signal);
	const directory = await unlessMissing(realpathInside(root));
	if (!directory) throw new FleetError("workspace_missing", `${oneLine(root)} no longer exists.`);
	return { root: directory, git: new Git(directory, signal, { GIT_CEILING_DIRECTORIES: dirname(directory) }) };
}

/** The path from `root` down to `path`, or undefined if it is not below. */
export function below(root: string, path: string): string | undefined {
	const down = relative(root, path);
	return down.split("/")[0] === ".." ? undefined : down;
}

const OPERATIONS = {
	"rebase-merge": "A rebase",
	"rebase-apply": "A rebase or `git am`",
	MERGE_HEAD: "A merge",
	CHERRY_PICK_HEAD: "A cherry-pick",
	REVERT_HEAD: "A revert",
	sequencer: "A cherry-pick or revert",
};

export async function refuseOperationInProgress({ root, repository }: Checkout): Promise<void> {
	if (!repository) return;
	for (const [marker, operation] of Object.entries(OPERATIONS)) {
		if (await exists(join(repository.gitDirectory, marker)))
			throw new FleetError("operation_in_progress", `${operation} is in progress in ${oneLine(root)}.`);
	}
}

export const resolveCommit = async (git: Git, name: string): Promise<string | undefined> =>
	(await git.text(["rev-parse", "--quiet", "--verify", `${name}^{commit}`], { allow: [1] })) || undefined;

export function requireRepository({ root, repository }: Checkout): Repository {
	if (repository) return repository;
	throw new FleetError("bad_branch", `${oneLine(root)} is not a git repository, so it has no branch.`, {
		remedy: "Bring the work home with `pi-fleet pull`.",
	});
}

/** `head` is absent before the first commit, and `branch` when HEAD is detached. */
export async function readHead(git: Git): Promise<{ head?: string; branch?: string }> {
	const [head, ref] = await together([
		resolveCommit(git, "HEAD"),
		git.text(["symbolic-ref", "--quiet", "HEAD"], { allow: [1] }),
	]);
	return { head, branch: ref.replace(/^refs\/heads\//, "") || undefined };
}
