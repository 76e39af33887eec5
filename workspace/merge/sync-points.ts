// A sync adds a snapshot that holds the new baseline and no work. It marks the place in the line of work from which
// the work is counted anew, and it travels with every clone and move.
import type { Git } from "../git/git.ts";

export const SYNC_POINT_MESSAGE = "Synced";

/** `ancestry` is the snapshot and those before it, newest first. `syncPoint` is the newest that a sync made. */
export async function readAncestry(git: Git, snapshot: string): Promise<{ ancestry: string[]; syncPoint?: string }> {
	const lines = await git.lines(["log", "--first-parent", "--format=%H %s", snapshot, "--"]);
	const idIn = (line: string) => line.slice(0, line.indexOf(" "));
	const synced = lines.find((line) => line.endsWith(` ${SYNC_POINT_MESSAGE}`));
	return { ancestry: lines.map(idIn), syncPoint: synced && idIn(synced) };
}
