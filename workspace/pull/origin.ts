// The checkout that work is pulled into, and the checks that the work passes before anything looks at it.

import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import type { WorkChanges, WorkLine } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import {
	DEFAULT_TRANSFER_LIMIT_BYTES,
	type Holdings,
	MAX_HELD_COMMITS,
	type Origin,
	type Parcel,
} from "../../protocol/workspace.ts";
import { makeFolders } from "../../system/sandbox/files.ts";
import { realpathInside } from "../../system/sandbox/reach.ts";
import { type Checkout, checkoutAt, exists, findCheckout } from "../git/checkout.ts";
import { type Chunks, together } from "../git/git.ts";
import { checkComplete, checkFiles, present, unpack } from "../git/pack.ts";
import { unlessMissing } from "../git/paths.ts";
import { type Scratch, withScratch } from "../git/scratch.ts";
import type { Limited } from "../limit.ts";
import { baselineOf } from "../merge/baseline.ts";
import { readAncestry } from "../merge/sync-points.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import { type OriginRecord, readOrigin } from "../store/origins.ts";
import { outboxKey } from "../store/outbox.ts";
import { inStore, keyOf, namesIn, useObjects } from "../store/store.ts";
import { findSubmodules, objectsOfAll, type Submodule } from "../submodules/find.ts";

/** `id` names the record of what this checkout has been given. There is none before a first pull with `into`. */
type Target = { checkout: Checkout; id: string; record: OriginRecord | undefined };

export type Incoming = {
	checkout: Checkout;
	scratch: Scratch;
	changes: WorkChanges;
	/** Every submodule that the checkout has checked out, and those of them whose files are part of the work. */
	submodules: Submodule[];
	entered: Submodule[];
	/** The raw paths of the submodules that the snapshots hold, whether or not they are checked out here. */
	parts: string[];
	/** The snapshot that was sent, and those before it, newest first. */
	ancestry: string[];
	/** The newest of those that a sync made. */
	syncPoint: string | undefined;
	originId: string;
	/** Another pull may change the record until this one has the checkout to itself. */
	readRecord(): Promise<OriginRecord>;
};

/** Work from a release that had no lines counts as one line for each origin. */
export const lineOf = ({ line, origin }: WorkLine): string => line ?? origin.id;

export async function findTarget(
	store: string,
	origin: Origin,
	into: string | undefined,
	signal: AbortSignal,
): Promise<Target> {
	const sent = await readOrigin(store, origin.id);
	const isGone = sent && !(await exists(sent.root));
	if (into === undefined) {
		if (!sent)
			throw new FleetError("unknown_origin", `This machine did not send that copy of ${oneLine(origin.root, 200)}.`);
		if (isGone) throw new FleetError("unknown_origin", `${oneLine(sent.root)} no longer exists.`);
		return { checkout: await checkoutAt(store, sent.root, signal), id: origin.id, record: sent };
	}
	// A folder that was empty at its first pull is a checkout of its own, even inside a repository.
	const folder = await unlessMissing(realpathInside(into));
	const isOwn = folder && ((await namesIn(folder)).length === 0 || (await readOrigin(store, keyOf(origin.id, folder))));
	const checkout = await (isOwn ? checkoutAt : findCheckout)(store, into, signal);
	const { root } = checkout;
	if (root === sent?.root) return { checkout, id: origin.id, record: sent };
	const id = keyOf(origin.id, root);
	// The origin may have been renamed, with the earlier pulls in it. If not, each line's first pull brings them.
	const fresh = sent && {
		...sent,
		root,
		lines: [],
		...(!isGone && { merged: [sent.base], created: [], branches: [], landings: [] }),
	};
	return { checkout, id, record: (await readOrigin(store, id)) ?? fresh };
}

/** The commit of the origin's that the work rests on, if it still has it, and the files that the work started from. */
export async function findStart({ checkout, changes, syncPoint }: Incoming, record: OriginRecord) {
	const began = syncPoint ? changes.originHead : record.head;
	const [head] = await present(checkout.git, began ? [`${began}^{commit}`] : []);
	return { head, base: syncPoint ?? record.base };
}

export async function makeDestination(into: string): Promise<void> {
	await makeFolders(into).catch((error) => {
		throw new FleetError("checkout_unwritable", `Could not make ${oneLine(into)}: ${oneLine(messageOf(error))}`);
	});
}

/** Runs `work` with a scratch repository that can read what the checkout's snapshots were made of. */
export async function withTargetScratch<T>(
	store: string,
	{ checkout, record }: Target,
	sender: Pick<Parcel, "objectFormat" | "shallow">,
	work: (scratch: Scratch, submodules: Submodule[]) => Promise<T>,
): Promise<T> {
	const { objectFormat, ...history } = record ?? sender;
	const submodules = await findSubmodules(store, checkout);
	// `git submodule update --depth` cuts a submodule's history anew each time.
	const cuts = await together(submodules.map((one) => shallowCommits(one.checkout.repository)));
	const shallow = [...new Set([...history.shallow, ...cuts.flat()])];
	const borrow = [
		await useObjects(inStore(store, "outboxes", outboxKey(checkout))),
		checkout.repository?.objects,
		...objectsOfAll(submodules),
	];
	return withScratch(store, { objectFormat, shallow, borrow }, checkout.git.signal, (scratch) =>
		work(scratch, submodules),
	);
}

/** At the origin: what it still has of the snapshot that the work began from. */
export async function originHoldings(
	store: string,
	changes: WorkChanges,
	signal: AbortSignal,
	into?: string,
): Promise<Holdings> {
	if (into !== undefined && !(await exists(into))) return [];
	const target = await findTarget(store, changes.origin, into, signal);
	return withTargetScratch(store, target, changes.parcel, async ({ git }) => {
		const { head, base } = target.record ?? {};
		const heads = [
			...new Set([head, changes.originHead, ...(changes.submodules ?? []).map((one) => one.head)]),
		].flatMap((id) => (id ? `${id}^{commit}` : []));
		const held = await present(git, heads.slice(0, MAX_HELD_COMMITS - 1));
		if (!base) return held;
		try {
			await checkComplete(git, [base], []);
			return [base, ...held];
		} catch (error) {
			// The snapshot has expired here, or the user's repository has dropped a part of it. The sender has it all.
			if (hasCode(error, "bad_transfer")) return held;
			throw error;
		}
	});
}

/** At the origin: takes in a pack of work, and runs `use` once it is known to be whole, safe and begun from here. */
export async function withIncoming<T>(
	store: string,
	changes: WorkChanges,
	chunks: Chunks,
	{ into, signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES }: Limited & { into?: string },
	use: (incoming: Incoming) => Promise<T>,
): Promise<T> {
	const target = await findTarget(store, changes.origin, into, signal);
	const { checkout, id } = target;
	const { files, parcel } = changes;
	return withTargetScratch(store, target, parcel, async (scratch, submodules) => {
		const { git } = scratch;
		await unpack(git, chunks, limitBytes);
		await together([checkComplete(git, [files], []), checkFiles(git, files, limitBytes)]);
		const { ancestry, syncPoint } = await readAncestry(git, files);
		const base = ancestry.at(-1) ?? files;
		const record: OriginRecord = target.record ?? {
			version: 1,
			root: checkout.root,
			objectFormat: parcel.objectFormat,
			head: changes.originHead,
			shallow: parcel.shallow,
			base,
			submodules: changes.submodules?.map(({ path }) => path),
			merged: [base],
			created: [],
			lines: [],
			branches: [],
			landings: [],
			isForeign: true,
		};
		if (record.base !== base) throw new FleetError("bad_transfer", "The work did not begin from this checkout.");
		const baseline = await baselineOf(git, files, base);
		if (baseline !== base || record.isForeign) await checkFiles(git, baseline, Number.POSITIVE_INFINITY);
		const readRecord = async () => (await readOrigin(store, id)) ?? record;
		const parts = record.submodules ?? [];
		const entered = submodules.filter(({ path }) => parts.includes(path));
		return use({
			checkout,
			scratch,
			changes,
			submodules,
			entered,
			parts,
			ancestry,
			syncPoint,
			originId: id,
			readRecord,
		});
	});
}
