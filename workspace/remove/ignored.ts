// Ignored files are in no snapshot, yet one may be a plan or a result. They are saved when their workspace goes.
import { dirname, join } from "node:path";
import { MIB } from "../../protocol/limits.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { exists } from "../git/checkout.ts";
import { fromRaw, onDisk } from "../git/paths.ts";
import { listIgnored } from "../snapshot/files.ts";
import type { Work } from "../snapshot/work.ts";
import { measure } from "../store/measure.ts";
import { listSubagentWork } from "../store/sandboxed.ts";

export const MAX_SAVED_MIB = 100;

const CACHE_NAMES = new Set(
	`node_modules __pycache__ .pnpm-store .gradle .tox .nox .mypy_cache .ruff_cache .pytest_cache .cache .next .nuxt
	.turbo .parcel-cache .svelte-kit .terraform .dart_tool Pods DerivedData .DS_Store`.split(/\s+/),
);
/** Files that mark the folder they are in as made by a tool. See https://bford.info/cachedir/ for the first. */
const CACHE_MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];

async function isCache(root: string, path: string): Promise<boolean> {
	if (path.split("/").some((name) => CACHE_NAMES.has(name))) return true;
	const marked = path.endsWith("/") ? CACHE_MARKERS.map((name) => exists(join(root, fromRaw(path), name))) : [];
	return (await Promise.all(marked)).includes(true);
}

/** Raw paths from the root. `dropped` can be made again: caches, and what is as the set-up command made it. */
export type Sorted = { saved: string[]; dropped: string[]; tooLarge: string[] };

/** Decides which of the ignored files, of `others` and of a sandbox's subagent work are saved. The smallest go first. */
export async function sortUntracked(
	{ checkout, scratch, listing, progress }: Work,
	others: string[] = [],
): Promise<Sorted> {
	const ignored = new Set(
		(await listIgnored(checkout, scratch, listing.parts)).filter((path) => !listing.sizes.has(path)),
	);
	const { made = [], endedAtMs = 0 } = progress.setup ?? {};
	const sorted: Sorted = { saved: [], dropped: [], tooLarge: [] };
	const weighed: { path: string; bytes: number }[] = [];
	let room = MAX_SAVED_MIB * MIB;
	const inSandbox = sandboxedRootOf(checkout.root) ? await listSubagentWork(checkout.root) : [];
	for (const path of ignored.union(new Set([...others, ...inSandbox]))) {
		if (ignored.has(path) && (await isCache(checkout.root, path))) {
			sorted.dropped.push(path);
			continue;
		}
		const isFromSetup = made.includes(path);
		const { bytes, changedAtMs } = await measure(
			path.startsWith("../") ? onDisk(dirname(checkout.root), path.slice("../".length)) : onDisk(checkout.root, path),
			isFromSetup ? Number.POSITIVE_INFINITY : room,
		);
		if (isFromSetup && changedAtMs <= endedAtMs) sorted.dropped.push(path);
		// A folder with no file in it has no date.
		else if (changedAtMs > 0) weighed.push({ path, bytes });
	}
	for (const { path, bytes } of weighed.sort((a, b) => a.bytes - b.bytes)) {
		room -= bytes;
		sorted[room >= 0 ? "saved" : "tooLarge"].push(path);
	}
	return sorted;
}
