import { FleetError } from "../../protocol/errors.ts";
import type { PullChoices, PullResult, WorkLine } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Checkout, refuseOperationInProgress, resolveCommit } from "../git/checkout.ts";
import { nameSome } from "../git/paths.ts";
import { alsoReading, type Scratch } from "../git/scratch.ts";
import { diffStat } from "../merge/diff.ts";
import { type OriginRecord, readOrigin } from "../store/origins.ts";
import { refuseCheckedOut } from "../transaction/branch.ts";
import { findUndoable, objectsOf, readRecord, recordsOf, type TransactionRecord } from "../transaction/record.ts";
import { planReversal } from "../transaction/rollback.ts";
import { openMoves } from "../transaction/submodules.ts";
import { MAX_NAMED_CONFLICTS, type Plan, transact } from "../transaction/transaction.ts";
import { findTarget, lineOf, withTargetScratch } from "./origin.ts";

/** Takes out of `now` what one pull added, and keeps what other lines' pulls have added since. */
function withoutPull(now: OriginRecord, { origin, branch }: TransactionRecord): OriginRecord {
	if (!origin) return now;
	const { before, after } = origin;
	const without = (list: "merged" | "lines") => {
		const added = new Set(after[list]).difference(new Set(before[list]));
		return now[list].filter((item) => !added.has(item));
	};
	const branches = [
		...now.branches.filter(({ name }) => name !== branch?.name),
		...before.branches.filter(({ name }) => name === branch?.name),
	];
	return { ...now, merged: without("merged"), lines: without("lines"), branches };
}

async function planFiles(checkout: Checkout, scratch: Scratch, files: NonNullable<TransactionRecord["files"]>) {
	await refuseOperationInProgress(checkout);
	const { read, restored, changes, conflicts } = await planReversal(scratch, checkout.root, files);
	if (conflicts.length > 0)
		throw new FleetError(
			"pull_conflict",
			`What that pull wrote has been edited since, in ${nameSome(conflicts, MAX_NAMED_CONFLICTS)}.`,
			{ remedy: "Nothing was changed. Take those edits back first, or take the work out by hand." },
		);
	const message = "No file changed, because none of that pull's work is in the working files. Commits of it stay.";
	const notes = changes.length > 0 ? [] : [{ kind: "undone", message }];
	return {
		changes,
		notes,
		entered: files.entered,
		modes: new Map(files.modes),
		stat: await diffStat(scratch.git, read.tree, restored),
	};
}

/** A branch that the user has deleted stays deleted. */
async function reverseBranch(checkout: Checkout, move: TransactionRecord["branch"]) {
	if (!move) return undefined;
	const { name, before, after } = move;
	const now = await resolveCommit(checkout.git, `refs/heads/${name}`);
	if (now && now !== after)
		throw new FleetError("bad_branch", `The branch ${oneLine(name)} has changed since it was pulled.`, {
			remedy: `Nothing was changed. Reset or delete the branch with git, in ${oneLine(checkout.root)}.`,
		});
	await refuseCheckedOut(checkout, name);
	return now ? { name, before: now, after: before } : undefined;
}

async function planBranch(store: string, checkout: Checkout, scratch: Scratch, pull: TransactionRecord) {
	const { name = "", before } = pull.branch ?? {};
	const branch = await reverseBranch(checkout, pull.branch);
	const now = branch?.before;
	const submoduleMoves = [];
	for (const inner of await openMoves(store, checkout, pull.submodules, "skip"))
		submoduleMoves.push({ path: inner.path, branch: await reverseBranch(inner.checkout, inner.branch) });
	const fate = now ? (before ? "is back where it was" : "is deleted") : "was deleted already";
	const notes = [{ kind: "undone", message: oneLine(`The branch ${name} ${fate}.`) }];
	if (now && before) return { branch, submoduleMoves, notes, stat: await diffStat(scratch.git, now, before) };
	return { branch, submoduleMoves, notes, stat: { files: [], fileCount: 0, insertions: 0, deletions: 0 } };
}

/** At the origin: takes back a line's latest pull, and keeps the edits made since. The work counts as unpulled again. */
export async function undoPull(
	store: string,
	work: WorkLine,
	{ into, commandId, signal }: Pick<PullChoices, "into" | "commandId"> & { signal: AbortSignal },
): Promise<PullResult> {
	const target = await findTarget(store, work.origin, into, signal);
	const { checkout, id, record } = target;
	const { root } = checkout;
	const line = lineOf(work);
	const nothing = new FleetError("nothing_to_undo", `No pull of that work into ${oneLine(root)} is left to undo.`);
	if (!record) throw nothing;
	return withTargetScratch(store, target, record, (bare) =>
		transact(store, { checkout, scratch: bare }, { kind: "undo", line, commandId }, async (): Promise<Plan> => {
			const directory = await findUndoable(recordsOf(store, root), line);
			const pull = directory && (await readRecord(directory));
			if (!pull) throw nothing;
			const scratch = alsoReading(bare, objectsOf(directory));
			const { stat, notes, ...plan } = pull.files
				? await planFiles(checkout, scratch, pull.files)
				: await planBranch(store, checkout, scratch, pull);
			const now = (await readOrigin(store, id)) ?? record;
			const result = { root, pulled: record.base, branch: pull.branch?.name, stat, notes };
			return { ...plan, scratch, origin: { id, before: now, after: withoutPull(now, pull) }, result };
		}),
	);
}
