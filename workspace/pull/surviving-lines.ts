import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { checkOutNumbered, isFile, listEntries, makeScratchFolder } from "../git/trees.ts";
import { baselineOf } from "../merge/baseline.ts";
import type { Incoming } from "./origin.ts";

/**
 * For each of `paths`, the share of the lines that the work added which `tree` still has. It is 0 for a file that
 * `tree` lacks. A merge cannot tell a touched-up file from one that was thrown away and written anew; this can.
 */
export async function survivingShares({ scratch, changes, ancestry }: Incoming, tree: string, paths: string[]) {
	const shares = new Map<string, number>();
	if (paths.length === 0) return shares;
	const baseline = await baselineOf(scratch.git, changes.files, ancestry.at(-1) ?? changes.files);
	async function linesIn(source: string): Promise<(path: string) => Promise<Set<string> | undefined>> {
		const entries = await listEntries(scratch, source);
		const files = paths.flatMap((path) => (isFile(entries.get(path)) ? path : []));
		const folder = await makeScratchFolder(scratch);
		await checkOutNumbered(
			scratch,
			files.flatMap((path) => entries.get(path) ?? []),
			folder,
		);
		const numbers = new Map(files.map((path, at) => [path, at]));
		return async (path) => {
			if (!numbers.has(path)) return undefined;
			const lines = (await readFile(join(folder, `${numbers.get(path)}`), "latin1")).split("\n");
			return new Set(lines.map((line) => line.trim()).filter(Boolean));
		};
	}
	const [before, after, here] = [await linesIn(baseline), await linesIn(changes.files), await linesIn(tree)];
	for (const path of paths) {
		const added = ((await after(path)) ?? new Set()).difference((await before(path)) ?? new Set());
		const found = await here(path);
		shares.set(path, found ? (added.size > 0 ? added.intersection(found).size / added.size : 1) : 0);
	}
	return shares;
}
