// Reads a checkout's files between the rounds of a check, to tell whether they changed and which did.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { FileState } from "../../protocol/job.ts";
import { MIB } from "../../protocol/limits.ts";
import type { DiffStat } from "../../protocol/pull.ts";
import { below, type Checkout, checkoutAt, findCheckout } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import { type Scratch, withScratch } from "../git/scratch.ts";
import { diffStat } from "../merge/diff.ts";
import { hashFiles, listFiles } from "../snapshot/files.ts";
import { findUnchanged } from "../snapshot/unchanged.ts";

/** Outside a repository every file has to be read and stored. */
const MAX_UNVERSIONED_BYTES = 256 * MIB;

/** `objects` is a directory that keeps the files' contents from one reading to the next. */
export type FileReading = { store: string; cwd: string; objects: string; signal: AbortSignal };

async function inScratch<T>(
	{ store, objects, signal }: FileReading,
	{ repository }: Checkout,
	use: (scratch: Scratch) => Promise<T>,
) {
	await mkdir(objects, { recursive: true });
	const objectFormat = repository?.objectFormat ?? "sha1";
	return withScratch(store, { objectFormat, objects, borrow: [repository?.objects] }, signal, use);
}

function treesOf(reading: FileReading, checkout: Checkout): Promise<FileState> {
	return inScratch(reading, checkout, async (scratch) => {
		const [listing, unchanged] = await together([
			listFiles(checkout, scratch, checkout.repository ? {} : { limitBytes: MAX_UNVERSIONED_BYTES }),
			findUnchanged(checkout, scratch),
		]);
		const trees = [(await hashFiles(scratch, checkout.root, listing, unchanged)).tree];
		for (const path of [...listing.submodules, ...listing.nested]) {
			const inner = await checkoutAt(reading.store, join(checkout.root, fromRaw(path)), reading.signal);
			trees.push(...(await treesOf(reading, inner)));
		}
		return trees;
	});
}

/** Leaves out ignored files. */
export const readFileState = async (reading: FileReading): Promise<FileState> =>
	treesOf(reading, await findCheckout(reading.store, reading.cwd, reading.signal));

/** What changed in the checkout itself. `directory` is the path from its root to `cwd`. */
export async function compareFileStates(
	reading: FileReading,
	[from = ""]: FileState,
	[to = ""]: FileState,
): Promise<DiffStat & { directory: string }> {
	const checkout = await findCheckout(reading.store, reading.cwd, reading.signal);
	const stat = await inScratch(reading, checkout, ({ git }) => diffStat(git, from, to));
	return { ...stat, directory: below(checkout.root, reading.cwd) ?? "" };
}
