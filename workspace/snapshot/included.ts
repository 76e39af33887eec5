import { type Git, together } from "../git/git.ts";
import { nulTerminated } from "../git/paths.ts";

/** Those of the raw paths that git ignores. A tracked file is never ignored, except with `--no-index`. */
export async function findIgnored(git: Git, paths: string[], ...flags: string[]): Promise<string[]> {
	if (paths.length === 0) return [];
	const input = nulTerminated(paths.map((path) => `./${path}`));
	const ignored = await git.records(["check-ignore", ...flags, "-z", "--stdin"], { input, allow: [1, 128] });
	return ignored.map((path) => path.slice("./".length));
}

/** What goes with a clean commit: the untracked files that `globs` match, and those of `known` that are ignored. */
export async function listIncluded(git: Git, globs: string[], known: string[]): Promise<string[]> {
	const found = await together([
		findIgnored(git, known),
		...globs.map((glob) => git.records(["ls-files", "-z", "--others", "--", `:(glob)${glob}`])),
	]);
	return [...new Set(found.flat())].filter((path) => !path.endsWith("/"));
}
