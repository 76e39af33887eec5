// The conflicts that a sync leaves for the instance. They are in its files, so they travel with every clone and move.
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { editTree, isFile, listEntries } from "../git/trees.ts";
import { CONFLICT_MARKER, type Merged } from "../merge/merge-trees.ts";
import type { Work } from "../snapshot/work.ts";

/** Holds the marker for the conflicts that cannot hold one themselves. */
export const CONFLICT_LIST = "PI-FLEET-CONFLICTS.txt";

const HEADING = `${CONFLICT_MARKER}
Both sides changed these files, and markers cannot show how. Each is as this workspace had it.
Make each one right, and then delete this list.
`;

function findMarkedFiles({ git }: Scratch, baseline: string, tree: string): Promise<string[]> {
	const search = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=AM", `-G^${CONFLICT_MARKER}`];
	return git.records([...search, baseline, tree]);
}

/**
 * Returns the merged tree, with a list of its conflicts that have no markers: binary files, links and deletions.
 * Without the list they would look resolved, and a landing would revert the branch's side of them.
 */
export async function listUnmarkedConflicts(scratch: Scratch, baseline: string, { tree, conflicts }: Merged) {
	if (conflicts.length === 0) return tree;
	const marked = new Set(await findMarkedFiles(scratch, baseline, tree));
	const lines = conflicts.filter((path) => !marked.has(path)).map((path) => `- ${oneLine(fromRaw(path), 4096)}\n`);
	if (lines.length === 0) return tree;
	const earlier = (await listEntries(scratch, tree)).get(CONFLICT_LIST);
	const kept = isFile(earlier) ? await scratch.git.lines(["cat-file", "blob", earlier.id]) : [];
	const listed = new Set([...kept.filter((line) => line.startsWith("- ")).map((line) => `${line}\n`), ...lines]);
	const id = await scratch.git.text(["hash-object", "-w", "--stdin"], { input: HEADING + [...listed].join("") });
	return editTree(scratch, tree, [[CONFLICT_LIST, { mode: "100644", id }]]);
}

export async function describeUnresolved({ scratch, progress, baseline, tree }: Work): Promise<string | undefined> {
	const paths = progress.syncPoint ? await findMarkedFiles(scratch, baseline, tree) : [];
	return paths.length > 0 ? `The conflicts of a sync are not resolved yet, in ${nameSome(paths)}.` : undefined;
}

export async function refuseConflictMarkers(work: Work): Promise<void> {
	const unresolved = await describeUnresolved(work);
	if (unresolved)
		throw new FleetError("land_conflict", unresolved, {
			remedy: "`pi-fleet sync --fix` asks the instance to resolve them.",
		});
}
