import type { Git } from "../git/git.ts";
import { revisions } from "../git/pack.ts";
import { readChanges, type TreeChange } from "../git/trees.ts";

/** The commits of `tip` that none of `known` has, parents first. */
export const listCommits = (git: Git, tip: string, known: string[]): Promise<string[]> =>
	git.lines(["rev-list", "--topo-order", "--reverse", "--stdin"], { input: revisions([tip], known) });

/** Every change that any of the commits makes. */
export const changesIn = (git: Git, commits: string[]): Promise<TreeChange[]> =>
	readChanges(
		git,
		["diff-tree", "--stdin", "-r", "-z", "--raw", "-m", "--root", "--no-commit-id"],
		revisions(commits, []),
	);

export async function readCommit(git: Git, id: string) {
	const raw = Buffer.concat(await Array.fromAsync(git.stream(["cat-file", "commit", id]))).toString("latin1");
	const end = raw.indexOf("\n\n");
	const headers = raw.slice(0, end).split(/\n(?! )/);
	const values = (name: string) =>
		headers.flatMap((line) => (line.startsWith(`${name} `) ? line.slice(name.length + 1) : []));
	const [tree = "", author = ""] = [...values("tree"), ...values("author")];
	return {
		tree,
		parents: values("parent"),
		email: /<(.*)>/.exec(author)?.[1],
		/** Makes the same commit with other files and parents. Its signature would no longer hold, and is dropped. */
		rewrite(newTree: string, parents: string[]): Promise<string> {
			const kept = headers.filter((line) => !/^(?:tree|parent|gpgsig(?:-sha256)?|mergetag) /.test(line));
			const text = [`tree ${newTree}`, ...parents.map((parent) => `parent ${parent}`), ...kept].join("\n");
			const input = Buffer.from(text + raw.slice(end), "latin1");
			return git.text(["hash-object", "-w", "-t", "commit", "--stdin"], { input });
		},
	};
}
