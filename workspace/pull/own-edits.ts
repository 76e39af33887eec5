// The user's uncommitted edits travel with a copy, and so end up in the commits that are made there.
import { FleetError } from "../../protocol/errors.ts";
import { nameSome } from "../git/paths.ts";
import { OUR_EMAIL } from "../git/scratch.ts";
import { emptyId, listChanges, pathsOf, SUBMODULE, sidesOf, type TreeChange } from "../git/trees.ts";
import { mergeTrees } from "../merge/merge-trees.ts";
import { changesIn, readCommit } from "./commits.ts";
import { storedForm } from "./filtering.ts";
import type { Incoming } from "./origin.ts";

/** The user's edits from `head` to the first snapshot `base`, as git stores them, in the paths that `commits` change. */
async function listOwnEdits(incoming: Incoming, commits: string[], head: string | undefined, base: string) {
	const { git, objectFormat } = incoming.scratch;
	const committed = Map.groupBy(await changesIn(git, commits), ({ path }) => path);
	const edits: TreeChange[] = [];
	for (const { path, from, to } of await listChanges(git, head ?? emptyId(objectFormat, "tree"), base)) {
		const versions = committed.get(path)?.map((change) => change.to?.id);
		if (!versions || from?.mode === SUBMODULE) continue;
		const isAsCommitted = versions.includes(to?.id);
		// A sparse checkout lacks files that nobody deleted.
		if (!to && !isAsCommitted) continue;
		const stored = to && !isAsCommitted ? await storedForm(incoming, path, to) : to;
		if (stored?.id !== from?.id) edits.push({ path, from, to: stored });
	}
	return edits;
}

/** `paths` are the files in which the commits hold the user's edits. `commits` lists parents first. */
export async function findOwnEdits(incoming: Incoming, commits: string[], head: string | undefined, base: string) {
	const { scratch } = incoming;
	const edits = await listOwnEdits(incoming, commits, head, base);
	const { before, after } = await sidesOf(scratch, edits);
	const paths = new Set<string>();
	const inseparable = new Set<string>();
	const strippedTrees = new Map<string, string>();
	for (const commit of edits.length > 0 ? commits : []) {
		const { tree, conflicts } = await mergeTrees(scratch, { base: after, ours: commit, theirs: before });
		strippedTrees.set(commit, tree);
		for (const path of conflicts) inseparable.add(path);
		for (const path of [...conflicts, ...pathsOf(await listChanges(scratch.git, commit, tree))]) paths.add(path);
	}

	/** Makes the commits again without those edits, and returns what `tip` has become. */
	async function leaveOut(tip: string): Promise<string> {
		if (inseparable.size > 0)
			throw new FleetError("pull_conflict", `The work builds on your own edits, in ${nameSome([...inseparable])}.`, {
				remedy: "No branch was made. Pull without --without-mine, or without --branch.",
			});
		const rewritten = new Map<string, string>();
		for (const [id, tree] of strippedTrees) {
			const commit = await readCommit(scratch.git, id);
			const parents = commit.parents.map((parent) => rewritten.get(parent) ?? parent);
			const [parent] = parents;
			if (parent && commit.email === OUR_EMAIL && tree === (await readCommit(scratch.git, parent)).tree)
				rewritten.set(id, parent);
			else if (tree !== commit.tree || parents.join() !== commit.parents.join())
				rewritten.set(id, await commit.rewrite(tree, parents));
		}
		return rewritten.get(tip) ?? tip;
	}
	/** The files of one of the commits without those edits. Any other commit stands for itself. */
	const without = (commit: string): string => strippedTrees.get(commit) ?? commit;
	return { paths: [...paths], inseparable: [...inseparable], without, leaveOut };
}
