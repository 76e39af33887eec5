// On a disk that ignores case, `a.txt` and `A.txt` both find the one file that is there.
import { readdirSync } from "node:fs";
import { reachSync } from "../../system/sandbox/reach.ts";
import { fromRaw, onDisk, parentOf, parentsOf } from "./paths.ts";

/** Raw paths that fold to the same text are one name on such a disk. */
export const folded = (path: string): string => fromRaw(path).normalize().toLowerCase();

/** Returns a test of whether a path that exists is spelt as the disk has it. */
export function spellingChecker(root: string): (path: string) => boolean {
	const listings = new Map<string, Set<string>>();
	function isListed(path: string): boolean {
		const parent = parentOf(path);
		const names =
			listings.get(parent) ?? new Set(reachSync(onDisk(root, parent), (folder) => readdirSync(folder, "latin1")));
		listings.set(parent, names);
		return names.has(path.slice(path.lastIndexOf("/") + 1));
	}
	return (path) => [...parentsOf(path), path].every(isListed);
}

/** Of paths that all exist, those that are only another spelling of one of the others. */
export function findAliases(root: string, paths: Iterable<string>): string[] {
	const isExact = spellingChecker(root);
	return [...Map.groupBy(paths, folded).values()].flatMap((spellings) => {
		if (spellings.length === 1) return [];
		const aliases = spellings.filter((path) => !isExact(path));
		return aliases.length < spellings.length ? aliases : aliases.slice(1);
	});
}
