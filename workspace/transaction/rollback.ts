import { basename } from "node:path";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Checkout, checkoutAt, exists, resolveCommit } from "../git/checkout.ts";
import { nameSome, parentsOf } from "../git/paths.ts";
import { type Scratch, withScratch } from "../git/scratch.ts";
import { listChanges, pathsOf } from "../git/trees.ts";
import { mergeTrees } from "../merge/merge-trees.ts";
import { leaveNotice } from "../store/notices.ts";
import { discard, inStore, namesIn, withLock } from "../store/store.ts";
import { moveBranch } from "./branch.ts";
import { changeIndex, unlockIndex } from "./index-file.ts";
import { findBlocked } from "./obstacles.ts";
import { finishRecord, objectsOf, openRecordIn, readRecord, type TransactionRecord, updateStore } from "./record.ts";
import { openMoves, restoreSubmodules, unlockSubmodules } from "./submodules.ts";
import { isFolderMode, readFiles, removeEmptyFolders, removeStaging, replaceFiles } from "./write-files.ts";

type RecordedFiles = NonNullable<TransactionRecord["files"]>;

/** What would take a recorded change back out of the files as they are now, and keep the edits made since. */
export async function planReversal(scratch: Scratch, root: string, { before, after }: RecordedFiles) {
	const paths = pathsOf(await listChanges(scratch.git, before, after));
	const read = await readFiles(scratch, root, paths);
	const { tree, conflicts } = await mergeTrees(scratch, { base: after, ours: read.tree, theirs: before });
	return { paths, read, conflicts, restored: tree, changes: await listChanges(scratch.git, read.tree, tree) };
}

/** Returns the paths that were left as they are, because an edit made meanwhile is in the way. */
async function restoreFiles(scratch: Scratch, root: string, files: RecordedFiles): Promise<string[]> {
	await removeStaging(root);
	const { paths, read, conflicts, changes } = await planReversal(scratch, root, files);
	const blocked = new Set(await findBlocked(root, changes, files, scratch.git.signal));
	const possible = changes.filter(({ path }) => !blocked.has(path));
	const modes = new Map(files.modes);
	if (possible.length > 0) await replaceFiles(scratch, root, { changes: possible, read, modes, keepsFolders: true });
	removeEmptyFolders(
		root,
		[...new Set(paths.flatMap(parentsOf))].filter((folder) => !isFolderMode(modes.get(folder))),
	);
	return [...conflicts, ...blocked];
}

async function hasHeadMoved({ git }: Checkout, { head }: TransactionRecord): Promise<boolean> {
	const now = head && (await resolveCommit(git, "HEAD"));
	if (!now || now === head.before) return false;
	return (await git.text(["merge-base", head.after, now], { allow: [1, 128] })) === head.after;
}

/** Returns the paths that could not be restored, or undefined if the change counts and has been finished instead. */
async function restore(store: string, records: string, record: TransactionRecord): Promise<string[] | undefined> {
	const { root, objectFormat, files, branch, head, cause } = record;
	const { signal } = new AbortController();
	const checkout = await checkoutAt(store, root, signal);
	const { git, repository } = checkout;
	const moves = await openMoves(store, checkout, record.submodules, "skip");
	if (repository && cause && (await hasHeadMoved(checkout, record))) {
		await unlockIndex(repository);
		await unlockSubmodules(moves);
		await updateStore(store, record, "after");
		return void (await finishRecord(records, cause));
	}
	const source = { objectFormat, borrow: [objectsOf(openRecordIn(records))] };
	const left = await withScratch(store, source, signal, async (scratch) => {
		const unrestored = files ? await restoreFiles(scratch, root, files) : [];
		const reversed = head?.index.map(({ path, from, to }) => ({ path, from: to, to: from })) ?? [];
		if (repository) await changeIndex({ ...checkout, repository }, scratch, reversed, "skip");
		await restoreSubmodules(moves, scratch);
		return unrestored;
	});
	if (repository && head) await unlockIndex(repository);
	if (branch && (await resolveCommit(git, `refs/heads/${branch.name}`)) === branch.after)
		await moveBranch(git, branch.name, branch.after, branch.before);
	await updateStore(store, record, "before");
	return left;
}

const SUBJECTS = { pull: "A pull into", undo: "A pull into", land: "A landing in", sync: "A sync of" };

/**
 * Takes back the change that is open in `records`, if there is one. It may itself be cut off, and run again.
 * `quietly` is for a caller that reports the failure itself.
 */
export async function rollBack(
	store: string,
	records: string,
	{ quietly = false } = {},
): Promise<"finished" | undefined> {
	const directory = openRecordIn(records);
	const record = await readRecord(directory);
	if (!record) return undefined;
	const subject = `${SUBJECTS[record.cause?.kind ?? "pull"]} ${oneLine(record.root, 1000)}`;
	const left = await restore(store, records, record).catch((error) => {
		const message = `${subject} was cut off, and could not be rolled back yet: ${oneLine(messageOf(error))}`;
		throw new FleetError("checkout_unwritable", message, {
			cause: error,
			remedy: "Nothing is lost. Remove the cause and run the command again, which rolls back first.",
		});
	});
	if (!left) return "finished";
	const exceptions = left.length > 0 ? ` These were edited meanwhile, and may hold part of it: ${nameSome(left)}.` : "";
	if (!quietly || exceptions) await leaveNotice(store, `${subject} was cut off, and was rolled back.${exceptions}`);
	return void (await discard(store, directory));
}

/** Runs `work` while nothing else changes the checkout that `records` are of, and no change to it is half made. */
export function withCheckoutToItself<T>(store: string, records: string, signal: AbortSignal, work: () => Promise<T>) {
	return withLock(store, `pull-${basename(records)}`, signal, async () => {
		await rollBack(store, records);
		return work();
	});
}

/** Rolls back every change that a dead process left half made. One that cannot be rolled back leaves a notice. */
export async function rollBackInterrupted(store: string, signal: AbortSignal): Promise<void> {
	for (const key of await namesIn(inStore(store, "pulls"))) {
		const records = inStore(store, "pulls", key);
		if (!(await exists(openRecordIn(records)))) continue;
		await withCheckoutToItself(store, records, signal, async () => {}).catch((error) => {
			const { message, remedy } = FleetError.from(error);
			return leaveNotice(store, `${message} ${remedy}`);
		});
	}
}
