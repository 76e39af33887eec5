// A workspace that a sandboxed agent has had is untrusted for as long as it exists. A folder beside its root says so.
// Every Pi loads this file at its start, so it imports nothing of ours.
import { accessSync, constants, existsSync } from "node:fs";
import { join } from "node:path";

export const SANDBOX_FOLDER = ".sandbox";
/** pi-fleet's own file beside a root. It is replaced while others read it, which `reach` would take for a way out. */
export const PROGRESS_FILE = ".progress.json";
/** Set inside a sandbox, where no supervisor can be reached. */
export const SANDBOX_VARIABLE = "PI_FLEET_SANDBOXED";

/** A stray variable must not turn the guards off, so /proc has to be read-only too, as it is in a sandbox. */
function isInsideSandbox(): boolean {
	try {
		if (process.env[SANDBOX_VARIABLE]) accessSync("/proc/self/oom_score_adj", constants.W_OK);
		return false;
	} catch (error) {
		return Object(error).code === "EROFS";
	}
}

/**
 * The root of the sandboxed workspace that an absolute path is in, in any store. The outermost one counts.
 * The sandbox can write in its own folder too, so that counts as a root.
 * Inside a sandbox no path has one: all is confined there already, and bubblewrap could not start again.
 */
export function sandboxedRootOf(path: string): string | undefined {
	if (!path.includes("/worktrees/") || isInsideSandbox()) return undefined;
	for (const { index, 1: home = "", 2: name = "" } of path.matchAll(/(?=(\/worktrees\/[^/]+)\/([^/]+))/g)) {
		if (name === PROGRESS_FILE) continue;
		const folder = path.slice(0, index) + home;
		if (existsSync(join(folder, SANDBOX_FOLDER))) return `${folder}/${name}`;
	}
	return undefined;
}
