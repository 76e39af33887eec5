// A workspace that a sandboxed agent has had is untrusted for as long as it exists. A folder beside its root says so.
import { existsSync } from "node:fs";
import { join } from "node:path";

export const SANDBOX_FOLDER = ".sandbox";

/**
 * The root of the sandboxed workspace that an absolute path is in, in any store. The outermost one counts.
 * The sandbox can write in its own folder too, so that counts as a root. No other root starts with a dot.
 */
export function sandboxedRootOf(path: string): string | undefined {
	if (!path.includes("/worktrees/")) return undefined;
	for (const { index, 1: home = "", 2: name = "" } of path.matchAll(
		/(?=(\/worktrees\/[^/]+)\/([^/.][^/]*|\.sandbox(?![^/])))/g,
	)) {
		const folder = path.slice(0, index) + home;
		if (existsSync(join(folder, SANDBOX_FOLDER))) return `${folder}/${name}`;
	}
	return undefined;
}
