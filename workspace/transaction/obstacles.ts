import { readdirSync } from "node:fs";
import { reachSync } from "../../system/sandbox/reach.ts";
import { inspector, onDisk, paced, parentsOf } from "../git/paths.ts";
import { folded, spellingChecker } from "../git/spelling.ts";
import type { TreeChange } from "../git/trees.ts";

function* walk(root: string, folder: string): Generator<{ path: string; isFolder: boolean }> {
	const options = { withFileTypes: true, encoding: "latin1" } as const;
	for (const entry of reachSync(onDisk(root, folder), (found) => readdirSync(found, options))) {
		const path = `${folder}/${entry.name}`;
		yield { path, isFolder: entry.isDirectory() };
		if (entry.isDirectory()) yield* walk(root, path);
	}
}

/** `folder` and the folders below it. */
export const foldersIn = (root: string, folder: string): string[] => [
	folder,
	...walk(root, folder).flatMap(({ path, isFolder }) => (isFolder ? [path] : [])),
];

/**
 * The new paths that cannot be made without destroying something that the changes do not know of.
 * `submodules` are closed to new files, and so is every other repository but those in `entered`.
 */
export async function findBlocked(
	root: string,
	changes: TreeChange[],
	{ submodules = [], entered = [] }: { submodules?: string[]; entered?: string[] },
	signal: AbortSignal,
): Promise<string[]> {
	const inspect = inspector(root);
	const isExact = spellingChecker(root);
	const deleted = new Set(changes.flatMap(({ path, to }) => (to ? [] : path)));
	const deletedFolded = new Set(deleted.values().map(folded));
	const goes = (path: string) => deleted.has(path) || (deletedFolded.has(folded(path)) && !isExact(path));
	const isObstacle = (parent: string) => {
		const stats = inspect(parent);
		if (!stats?.isDirectory()) return stats !== undefined && !goes(parent);
		return submodules.includes(parent) || (!entered.includes(parent) && inspect(`${parent}/.git`) !== undefined);
	};
	const isTaken = (path: string) => {
		const stats = inspect(path);
		if (!stats?.isDirectory()) return stats !== undefined && !goes(path);
		return submodules.includes(path) || walk(root, path).some((found) => !found.isFolder && !goes(found.path));
	};
	const blocked: string[] = [];
	await paced(changes, signal, ({ path, from }) => {
		if (!from && (parentsOf(path).some(isObstacle) || isTaken(path))) blocked.push(path);
	});
	return blocked;
}
