import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import {
	type Changes,
	DEFAULT_TRANSFER_LIMIT_BYTES,
	type Holdings,
	type PullResult,
	RefName,
	type Workspace,
} from "../../protocol/workspace.ts";
import { type Checkout, checkoutAt, exists, refuseOperationInProgress, resolveCommit } from "../git/checkout.ts";
import { type Chunks, together } from "../git/git.ts";
import { checkComplete, checkFiles, pack, present, revisions, unpack } from "../git/pack.ts";
import { pathsIn, type Scratch, withScratch } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { type OriginRecord, readOrigin, writeOrigin } from "../store/origins.ts";
import { outboxKey } from "../store/outbox.ts";
import { inStore, keyOf, useObjects, withLock } from "../store/store.ts";
import { collectChanges, markPulled } from "./changes.ts";
import { diffStat } from "./diff.ts";
import { mergeInto } from "./merge.ts";

export type PullOptions = Limited & {
	/** Makes this branch, and leaves the working files alone. */
	branch?: string;
};

/** Runs `work` at the origin, with a scratch repository that can read what the origin's snapshots were made of. */
async function atOrigin<T>(
	store: string,
	record: OriginRecord,
	signal: AbortSignal,
	work: (checkout: Checkout, scratch: Scratch) => Promise<T>,
): Promise<T> {
	const { root, objectFormat, shallow } = record;
	if (!(await exists(root))) throw new FleetError("unknown_origin", `${oneLine(root)} no longer exists.`);
	const checkout = await checkoutAt(store, root, signal);
	const borrow = [await useObjects(inStore(store, "outboxes", outboxKey(checkout))), checkout.repository?.objects];
	return withScratch(store, { objectFormat, shallow, borrow }, signal, (scratch) => work(checkout, scratch));
}

/** At the origin: what it still has of the snapshot that the work began from. */
export async function originHoldings(store: string, changes: Changes, signal: AbortSignal): Promise<Holdings> {
	const record = await readOrigin(store, changes.origin);
	return atOrigin(store, record, signal, async (_, { git }) => {
		const held = await present(git, record.head ? [`${record.head}^{commit}`] : []);
		try {
			await checkComplete(git, [record.base], []);
			return [record.base, ...held];
		} catch (error) {
			// The snapshot has expired here, or the user's repository has dropped a part of it. The sender has it all.
			if (hasCode(error, "bad_transfer")) return held;
			throw error;
		}
	});
}

/**
 * At the origin: merges the work into the checkout that this store gave it out from, or makes a branch of it.
 * What an earlier pull merged is not merged again, whether or not its reply arrived.
 */
export async function applyChanges(
	store: string,
	changes: Changes,
	chunks: Chunks,
	options: PullOptions,
): Promise<PullResult> {
	const { signal, branch, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { origin, files, notes } = changes;
	if (branch !== undefined && !RefName.safeParse(branch).success)
		throw new FleetError("bad_branch", `git does not allow "${oneLine(branch, 200)}" as a branch name.`);
	const sent = await readOrigin(store, origin);
	return atOrigin(store, sent, signal, async (checkout, scratch) => {
		const { git } = scratch;
		const { root } = checkout;
		await unpack(git, chunks, limitBytes);
		await together([checkComplete(git, [files], []), checkFiles(git, files, limitBytes)]);
		const line = await git.lines(["rev-list", "--first-parent", files]);
		if (!line.includes(sent.base)) throw new FleetError("bad_transfer", "The work did not begin from this checkout.");

		if (branch !== undefined) {
			await makeBranch(checkout, scratch, sent, { name: branch, tip: changes.branchTip, limitBytes });
			return { root, pulled: files, branch, stat: await diffStat(git, sent.base, files), notes };
		}
		return withLock(store, keyOf("pull", root), signal, async () => {
			await refuseOperationInProgress(checkout);
			const record = await readOrigin(store, origin);
			const merged = new Set(record.merged);
			const base = line.find((id) => merged.has(id)) ?? record.base;
			const known = (await pathsIn(git, record.base)).concat(record.created);
			const { stat, added } = await mergeInto(checkout, scratch, { base, theirs: files, known });
			await writeOrigin(store, origin.id, {
				...record,
				merged: [...merged.union(new Set(line))],
				created: [...new Set(record.created.concat(added))],
			});
			return { root, pulled: files, stat, notes };
		});
	});
}

async function makeBranch(
	{ git: user, repository }: Checkout,
	{ git }: Scratch,
	{ head }: OriginRecord,
	{ name, tip, limitBytes }: { name: string; tip: string | undefined; limitBytes: number },
): Promise<void> {
	if (!repository || !tip)
		throw new FleetError("bad_branch", "A branch needs a repository at both ends.", {
			remedy: "Pull without --branch, or save the output of `pi-fleet diff` and apply it.",
		});
	const ref = `refs/heads/${name}`;
	const existing = await resolveCommit(user, ref);
	if (existing === tip) return;
	// Before the first commit, the current branch has a name and no ref.
	if (existing || ref === (await user.text(["symbolic-ref", "--quiet", "HEAD"], { allow: [1] })))
		throw new FleetError("bad_branch", `The branch ${oneLine(name)} already exists.`);

	const held = await present(user, head ? [`${head}^{commit}`] : []);
	await together([checkComplete(git, [tip], held), checkFiles(git, tip, limitBytes, true)]);
	const input = git.stream(["pack-objects", "--revs", "--quiet", "--stdout"], { input: revisions([tip], held) });
	// These objects join the user's history, so they get all of git's checks.
	await user.text(["index-pack", "--stdin", "--strict"], { input, failure: "bad_transfer" });
	await user.text(["update-ref", "-m", "pi-fleet pull", ref, tip, ""], { failure: "bad_branch" });
}

/** A whole pull, when the workspace and its origin share a store. */
export async function pullLocally(store: string, workspace: Workspace, options: PullOptions): Promise<PullResult> {
	const { signal, branch } = options;
	const changes = await collectChanges(store, workspace, { ...options, forBranch: branch !== undefined });
	const { chunks } = await pack(store, changes.parcel, await originHoldings(store, changes, signal), options);
	const result = await applyChanges(store, changes, chunks, options);
	await markPulled(store, workspace, result.pulled, signal);
	return result;
}
