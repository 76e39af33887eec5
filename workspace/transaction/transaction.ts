// Every change to a user's checkout goes through here, and so happens whole or not at all.

import { FleetError, messageOf } from "../../protocol/errors.ts";
import type { ChangeResult } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Checkout, requireRepository } from "../git/checkout.ts";
import { nameSome } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { listChanges, pathsOf, sidesOf, type TreeChange } from "../git/trees.ts";
import { takeNotices } from "../store/notices.ts";
import { moveBranch } from "./branch.ts";
import { changeIndex, lockIndex, unlockIndex } from "./index-file.ts";
import { findBlocked } from "./obstacles.ts";
import {
	type Cause,
	findByCommand,
	finishRecord,
	type Modes,
	openRecord,
	recordsOf,
	type TransactionRecord,
	updateStore,
} from "./record.ts";
import { rollBack, withCheckoutToItself } from "./rollback.ts";
import { lockSubmodules, moveSubmodules, openMoves, unlockSubmodules } from "./submodules.ts";
import { changedMeanwhile, type Replacement, readFiles, readModes, replaceFiles } from "./write-files.ts";

export const MAX_NAMED_CONFLICTS = 50;

export type Plan = Pick<TransactionRecord, "branch" | "head" | "origin" | "progress" | "result"> & {
	changes?: TreeChange[];
	/** Raw paths of the checkout's submodules, which no new file may enter. */
	submodules?: string[];
	/** Raw paths of the submodules whose files are part of the work. */
	entered?: string[];
	submoduleMoves?: TransactionRecord["submodules"];
	/** For paths that do not exist yet. */
	modes?: Modes;
	/** Where the objects of `changes` are, if not in the caller's scratch repository. */
	scratch?: Scratch;
};

async function prepareFiles(
	scratch: Scratch,
	root: string,
	{ changes = [], submodules, entered, modes = new Map() }: Plan,
) {
	if (changes.length === 0) return undefined;
	const blocked = await findBlocked(root, changes, { submodules, entered }, scratch.git.signal);
	if (blocked.length > 0)
		throw new FleetError(
			"pull_conflict",
			`An ignored file, a link or another repository is in the way of ${nameSome(blocked, MAX_NAMED_CONFLICTS)}.`,
		);
	const sides = await sidesOf(scratch, changes);
	const read = await readFiles(scratch, root, pathsOf(changes.filter(({ from }) => from)));
	const touched = await listChanges(scratch.git, sides.before, read.tree);
	if (touched.length > 0) throw changedMeanwhile(pathsOf(touched));
	const found = readModes(root, pathsOf(changes), read);
	const replacement: Replacement = { changes, read, modes: new Map([...modes, ...found]), keepsFolders: false };
	return { replacement, recorded: { ...sides, modes: [...found], entered } };
}

async function moveHead(checkout: Checkout, scratch: Scratch, head: NonNullable<Plan["head"]>, { kind }: Cause) {
	const repository = requireRepository(checkout);
	await changeIndex({ ...checkout, repository }, scratch, head.index, "fail");
	const args = ["update-ref", "-m", `pi-fleet ${kind}`, "HEAD", head.after, head.before ?? ""];
	await checkout.git.uninterruptible().text(args);
	await unlockIndex(repository);
}

async function carryOut(store: string, checkout: Checkout, scratch: Scratch, cause: Cause, plan: Plan): Promise<void> {
	const { root } = checkout;
	const { branch, head, origin, progress, result, submoduleMoves } = plan;
	const moves = await openMoves(store, checkout, submoduleMoves, "fail");
	const files = await prepareFiles(scratch, root, plan);
	// Even an undo that changes nothing is recorded, so that the next one goes further back.
	if (!files && !branch && !head && !progress && moves.length === 0 && cause.kind !== "undo")
		return updateStore(store, plan, "after");

	const records = recordsOf(store, root);
	const { objectFormat } = scratch;
	await openRecord(records, scratch, {
		version: 1,
		root,
		objectFormat,
		files: files?.recorded,
		branch,
		submodules: submoduleMoves,
		head,
		origin,
		progress,
		cause,
		result,
	});
	try {
		if (head) await lockIndex(requireRepository(checkout));
		await lockSubmodules(moves);
		// Finishing is quicker than going back, so a client that leaves no longer stops it.
		if (files) await replaceFiles({ ...scratch, git: scratch.git.uninterruptible() }, root, files.replacement);
		await moveSubmodules(moves, scratch, cause);
		if (branch) await moveBranch(checkout.git.uninterruptible(), branch.name, branch.before, branch.after);
		if (head) await moveHead(checkout, scratch, head, cause);
		await unlockSubmodules(moves);
		await updateStore(store, plan, "after");
		await finishRecord(records, cause);
	} catch (error) {
		if ((await rollBack(store, records, { quietly: true })) === "finished") return;
		if (error instanceof FleetError) throw error;
		throw new FleetError("checkout_unwritable", `Could not write in ${oneLine(root)}: ${oneLine(messageOf(error))}`);
	}
}

/**
 * Makes a plan and carries it out, with no other change to that checkout under way.
 *
 * Contract:
 * - If it throws, the checkout is as it was. If this process dies, `rollBackInterrupted` or the next call makes it so.
 *   The exception is a change whose HEAD has moved already. That one is finished instead.
 * - A repeated `cause.commandId` returns the first result and changes nothing.
 */
export function transact(
	store: string,
	{ checkout, scratch }: { checkout: Checkout; scratch: Scratch },
	cause: Cause,
	makePlan: () => Promise<Plan>,
): Promise<ChangeResult> {
	const records = recordsOf(store, checkout.root);
	return withCheckoutToItself(store, records, scratch.git.signal, async () => {
		const earlier = await findByCommand(records, cause.commandId);
		if (earlier) return earlier.result;
		const plan = await makePlan();
		await carryOut(store, checkout, plan.scratch ?? scratch, cause, plan);
		const notices = takeNotices(store).map((message) => ({ kind: "rolled-back", message }));
		return { ...plan.result, notes: [...notices, ...plan.result.notes] };
	});
}
