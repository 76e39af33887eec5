// Changes a checkout's index by one rename. git's own lock is held from before the first file is replaced until HEAD
// has moved, so that nobody can commit a half-made change.
import { constants, writeFileSync } from "node:fs";
import { copyFile, stat, unlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { renameEntry } from "../../system/sandbox/files.ts";
import { reach, reachEntry, reachEntrySync } from "../../system/sandbox/reach.ts";
import type { Checkout, Repository } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { nulTerminated, unlessMissing } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { readSettings, readText } from "../git/settings.ts";
import { editIndex, isSameEntry, pathsOf, type TreeChange } from "../git/trees.ts";
import { withoutFilters } from "../receive/missing-filter.ts";
import { copyIndex } from "../snapshot/unchanged.ts";
import { changedMeanwhile, flush } from "./write-files.ts";

/** Tells our lock from one of git's, which a rollback must leave alone. */
const LOCK_TEXT = "pi-fleet is changing this checkout. If it was cut off, any pi-fleet command cleans up.\n";
/** An editor's `git status` holds the lock for a moment. */
const LOCK_TRIES = 40;
const LOCK_POLL_MS = 50;

const lockOf = ({ gitDirectory }: Repository): string => join(gitDirectory, "index.lock");
const draftOf = ({ gitDirectory }: Repository): string => join(gitDirectory, "index.pi-fleet");
const removeFile = (path: string) => unlessMissing(reachEntry(path, (entry) => unlink(entry)));
const holdsLock = async (repository: Repository) => (await readText(lockOf(repository))) === LOCK_TEXT;

export async function lockIndex(repository: Repository): Promise<void> {
	for (let tries = 1; !(await holdsLock(repository)); tries++) {
		try {
			return reachEntrySync(lockOf(repository), (lock) => writeFileSync(lock, LOCK_TEXT, { flag: "wx" }));
		} catch (error) {
			if (!hasCode(error, "EEXIST")) throw error;
		}
		if (tries === LOCK_TRIES)
			throw new FleetError("operation_in_progress", `Another git command holds ${oneLine(lockOf(repository))}.`, {
				remedy: "Nothing was changed. Try again when it has ended, or delete that file if no git is running.",
			});
		await sleep(LOCK_POLL_MS);
	}
}

export async function unlockIndex(repository: Repository): Promise<void> {
	await removeFile(draftOf(repository));
	if (await holdsLock(repository)) await removeFile(lockOf(repository));
}

export const entriesByPath = (index: IndexEntry[]): Map<string, IndexEntry> =>
	new Map(index.map((entry) => [entry.path, entry]));

/**
 * A filter may be a script in the checkout, which the incoming work has just replaced. Only Git LFS and git-crypt run.
 * The next `git status` refreshes the files of the others.
 */
async function withoutOwnFilters(git: Git): Promise<Git> {
	const names = [...(await readSettings({ git })).keys()].flatMap((key) => /^filter\.(.+)\.\w+$/s.exec(key)?.[1] ?? []);
	return withoutFilters(
		git,
		[...new Set(names)].filter((name) => !/^(?:lfs|git-crypt(?:-.*)?)$/.test(name)),
	);
}

/** Makes the changes, and keeps each entry's flags. An entry that is not as its change expects fails it, or is skipped. */
export async function changeIndex(
	{ git: user, repository }: Checkout & { repository: Repository },
	scratch: Scratch,
	changes: TreeChange[],
	ifEdited: "fail" | "skip",
): Promise<void> {
	if (changes.length === 0) return;
	const copy = await copyIndex(repository, scratch);
	const git = (await withoutOwnFilters(user.uninterruptible())).with({ GIT_INDEX_FILE: copy });
	const staged = entriesByPath(await IndexEntry.list(git));
	const { expected = [], edited = [] } = Object.groupBy(changes, ({ path, from }) =>
		isSameEntry(staged.get(path), from) ? "expected" : "edited",
	);
	if (edited.length > 0 && ifEdited === "fail") throw changedMeanwhile(pathsOf(edited));
	if (expected.length === 0) return;
	await lockIndex(repository);
	await editIndex(
		git,
		repository.objectFormat,
		expected.map(({ path, to }) => [path, to]),
	);
	for (const [flag, tags] of Object.entries({ "--skip-worktree": /s/i, "--assume-unchanged": /[a-z]/ })) {
		const paths = pathsOf(expected.filter(({ path, to }) => to && tags.test(staged.get(path)?.tag ?? "")));
		if (paths.length > 0) await git.text(["update-index", flag, "-z", "--stdin"], { input: nulTerminated(paths) });
	}
	// Without the files' dates, `git diff-index` would call every new entry edited.
	await git.text(["update-index", "-q", "--ignore-submodules", "--refresh"], { allow: [1, 128] });

	const [draft, { atime, mtime }] = [draftOf(repository), await stat(copy)];
	await removeFile(draft);
	await reachEntry(draft, (entry) => copyFile(copy, entry, constants.COPYFILE_EXCL));
	await reach(draft, (file) => utimes(file, atime, mtime));
	await flush(draft);
	await renameEntry(draft, join(repository.gitDirectory, "index"));
}
