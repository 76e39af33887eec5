// PATH, VIRTUAL_ENV and their kin often point into the checkout. Left so, a check in the copy runs the original's code.
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Workspace } from "../../protocol/workspace.ts";
import { below } from "../git/checkout.ts";

type Variables = Record<string, string>;
type Copy = Pick<Workspace, "root" | "copiedFrom"> & { origin: { root: string } };

/** These say where the user, Pi or the calling shell is, and would be wrong anywhere else. */
const LEFT_ALONE = /^(?:HOME|TMPDIR|SHELL|OLDPWD|INIT_CWD|_|(?:PI|XDG|GIT|DIRENV|npm)_.*)$/;

/** Where `path` is below the original, if it is. */
function locate(path: string, { root, copiedFrom, origin }: Copy): string | undefined {
	if (!copiedFrom || !path.startsWith("/") || below(root, path) !== undefined) return undefined;
	const spellings = existsSync(path) ? [path, realpathSync(path)] : [path];
	const found = spellings.flatMap((spelling) => [copiedFrom, origin.root].map((original) => below(original, spelling)));
	return found.find((down) => down !== undefined);
}

/**
 * Points variables into the copy wherever it has the same path, or with `always` even where it does not yet.
 * `stale` names those that still lead to something in the original.
 */
export function pointIntoCopy(env: Variables, workspace: Copy, { always = false } = {}) {
	const stale = new Set<string>();
	function redirect(name: string, path: string): string {
		const down = LEFT_ALONE.test(name) ? undefined : locate(path, workspace);
		if (down === undefined) return path;
		const counterpart = join(workspace.root, down);
		if (always || existsSync(counterpart) || !existsSync(path)) return counterpart;
		stale.add(name);
		return path;
	}
	const entries = Object.entries(env).map(([name, value]) => [
		name,
		value
			.split(":")
			.map((path) => redirect(name, path))
			.join(":"),
	]);
	return { env: Object.fromEntries(entries) as Variables, stale: [...stale] };
}
