// At the origin: works out a workspace's new baseline, and what of its work that baseline holds already.

import { FleetError } from "../../protocol/errors.ts";
import type { SyncPlan } from "../../protocol/land.ts";
import type { WorkChanges } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { readHead, refuseOperationInProgress, requireRepository } from "../git/checkout.ts";
import { asCheckedOut, type Converter, checkedOutForms } from "../git/conversions.ts";
import { type Chunks, together } from "../git/git.ts";
import { copyObjects, present } from "../git/pack.ts";
import { nameSome } from "../git/paths.ts";
import { commitTree, treeOf, withScratch } from "../git/scratch.ts";
import { type GitSettings, isPartialClone, readSettings } from "../git/settings.ts";
import { editTree, emptyId, listChanges, type TreeEdit } from "../git/trees.ts";
import { findCommittedWork, findSharedFiles } from "../land/committed-work.ts";
import type { Limited } from "../limit.ts";
import { baselineOf } from "../merge/baseline.ts";
import { matchLineEnds } from "../merge/line-ends.ts";
import { mergeFollowingRenames } from "../merge/merge-trees.ts";
import { type Incoming, withIncoming } from "../pull/origin.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import { openOutbox, outboxKey } from "../store/outbox.ts";
import { objectsOfAll } from "../submodules/find.ts";
import { bundleCommits, fromPart, joinParts, linkIn, ownerOf, partOf } from "../submodules/parts.ts";
import { recordsOf } from "../transaction/record.ts";
import { withCheckoutToItself } from "../transaction/rollback.ts";

/** Adds the new commits to a baseline. The user's edits that travelled stay in it, unless the commits overrule them. */
async function advance(converter: Converter, baseline: string, previousHead: string | undefined, head: string) {
	const { checkout, scratch } = converter;
	const [from = emptyId(scratch.objectFormat, "tree")] = await present(
		scratch.git,
		previousHead ? [`${previousHead}^{tree}`] : [],
	);
	const to = await treeOf(scratch.git, head);
	const changes = await listChanges(scratch.git, from, to);
	const side = (name: "from" | "to") => changes.map((change): TreeEdit => [change.path, change[name]]);
	const checkedOut = await checkedOutForms(converter, to, side("to"));
	const restyled = (tree: string) => matchLineEnds({ checkout, scratch, head }, tree, baseline);
	const base = await restyled(await asCheckedOut(converter, from, side("from")));
	const ours = await restyled(await editTree(scratch, to, checkedOut));
	const { tree } = await mergeFollowingRenames(scratch, { base, ours, theirs: baseline }, { favourOurs: true });

	const storedIds = new Map(changes.map(({ path, to }) => [path, to?.id]));
	const converted = checkedOut.flatMap(([path, entry]) => {
		const stored = storedIds.get(path);
		return entry && stored ? { plain: entry.id, stored } : [];
	});
	return { tree, converted };
}

/** Does the same for every repository of the work. A submodule moves as the commits around it record. */
async function advanceAll(
	incoming: Incoming,
	settings: GitSettings,
	baseline: string,
	previous: string | undefined,
	next: string,
) {
	const { checkout, scratch, parts, entered } = incoming;
	const outermost = await advance(
		{ checkout, scratch, settings },
		await partOf(scratch, baseline, "", parts),
		previous,
		next,
	);
	const moves = new Map([["", { previousHead: previous, head: next }]]);
	const [trees, submodules] = [[], []] as [{ path: string; tree: string }[], NonNullable<SyncPlan["submodules"]>];
	const { converted } = outermost;
	for (const path of parts) {
		const [owner, files] = [ownerOf(path, parts), await partOf(scratch, baseline, path, parts)];
		const link = (side: "previousHead" | "head") =>
			linkIn(scratch.git, moves.get(owner)?.[side], fromPart(owner, path));
		const [previousHead, head] = [await link("previousHead"), await link("head")];
		if (!head || head === previousHead) {
			trees.push({ path, tree: files });
			continue;
		}
		const inner = entered.find((one) => one.path === path)?.checkout;
		const needed = [head, ...(previousHead ? [previousHead] : [])];
		if (!inner || (await present(scratch.git, needed)).length < needed.length)
			throw new FleetError(
				"submodule_out_of_step",
				`The new commits move the submodule ${nameSome([path])}, and your checkout lacks its commits.`,
			);
		const advanced = await advance(
			{ checkout: inner, scratch, settings: await readSettings(inner) },
			files,
			previousHead,
			head,
		);
		moves.set(path, { previousHead, head });
		trees.push({ path, tree: advanced.tree });
		converted.push(...advanced.converted);
		submodules.push({ path, previousHead, head, shallow: await shallowCommits(inner.repository) });
	}
	return { tree: await joinParts(scratch, outermost.tree, trees), converted, submodules };
}

async function plan(store: string, incoming: Incoming): Promise<SyncPlan> {
	const { checkout, scratch, changes } = incoming;
	const { git, objectFormat } = scratch;
	const repository = requireRepository(checkout);
	const [{ head, branch }, settings, record] = await together([
		readHead(checkout.git),
		readSettings(checkout),
		incoming.readRecord(),
		refuseOperationInProgress(checkout),
	]);
	if (!head)
		throw new FleetError("bad_branch", `${oneLine(checkout.root)} has no commit yet.`, {
			remedy: "Commit there first.",
		});
	const previousHead = changes.originHead ?? record.head;
	const oldBaseline = await baselineOf(git, changes.files, record.base);
	const { tree, converted, submodules } = await advanceAll(incoming, settings, oldBaseline, previousHead, head);
	const committed = await findCommittedWork(incoming, record, head);
	const baseline = await commitTree(git, tree, [], "Baseline");
	const shared = await commitTree(git, await treeOf(git, await findSharedFiles(incoming, committed, baseline)));

	const outbox = outboxKey(checkout);
	const source = { objectFormat, borrow: [repository.objects, ...objectsOfAll(incoming.submodules)] };
	const objects = await openOutbox(store, outbox, source.borrow);
	const bundle = await withScratch(store, { ...source, objects }, git.signal, async (sender) => {
		await copyObjects(git, sender.git, [baseline, shared], [`${head}^{tree}`]);
		return bundleCommits(
			sender,
			submodules.map((one) => one.head),
		);
	});
	const shallow = [...new Set([...(await shallowCommits(repository)), ...submodules.flatMap((one) => one.shallow)])];
	const moved = incoming.entered.filter(({ path }) => submodules.some((one) => one.path === path));
	const partial = [settings, ...(await together(moved.map((one) => readSettings(one.checkout))))].some(isPartialClone);
	const parcel = { outbox, objectFormat, commits: [head, baseline, shared].concat(bundle ?? []), shallow, partial };
	const landedCommits = committed.landings.flatMap(({ commits }) => commits);
	return { parcel, previousHead, head, branch, shared, baseline, landedCommits, converted, submodules };
}

/** Nothing in the checkout changes. The plan's commits wait in this store, for `pack`. */
export function planSync(store: string, changes: WorkChanges, chunks: Chunks, options: Limited): Promise<SyncPlan> {
	return withIncoming(store, changes, chunks, options, (incoming) =>
		withCheckoutToItself(store, recordsOf(store, incoming.checkout.root), options.signal, () => plan(store, incoming)),
	);
}
