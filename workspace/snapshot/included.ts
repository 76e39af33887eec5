import { type Git, together } from "../git/git.ts";
import { nulTerminated } from "../git/paths.ts";
import type { Submodule } from "../submodules/find.ts";
import { inPart, pathsByPart } from "../submodules/parts.ts";
import { globInPart } from "./files.ts";

/** Those of the raw paths that git ignores. A tracked file is never ignored, except with `--no-index`. */
export async function findIgnored(git: Git, paths: string[], ...flags: string[]): Promise<string[]> {
	if (paths.length === 0) return [];
	const input = nulTerminated(paths.map((path) => `./${path}`));
	const ignored = await git.records(["check-ignore", ...flags, "-z", "--stdin"], { input, allow: [1, 128] });
	return ignored.map((path) => path.slice("./".length));
}

/** What goes with a clean commit: the untracked files that `globs` match, and those of `known` that are ignored. */
export async function listIncluded(
	outer: Git,
	globs: string[],
	known: string[],
	submodules: Submodule[],
): Promise<string[]> {
	const knownIn = pathsByPart(
		known,
		submodules.map(({ path }) => path),
	);
	const included = new Set<string>();
	for (const { path: part, checkout } of [{ path: "", checkout: { git: outer } }, ...submodules]) {
		const found = await together([
			findIgnored(checkout.git, knownIn(part)),
			...globs
				.flatMap((glob) => globInPart(part, glob) ?? [])
				.map((glob) => checkout.git.records(["ls-files", "-z", "--others", "--", `:(glob)${glob}`])),
		]);
		for (const path of found.flat()) if (!path.endsWith("/")) included.add(inPart(part, path));
	}
	return [...included];
}
