import { join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Checkout } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { readText } from "../git/settings.ts";
import { namesIn } from "../store/store.ts";

/** Fails unless the branch is at `from`. Undefined stands for no branch. */
export async function moveBranch(git: Git, name: string, from: string | undefined, to: string | undefined) {
	const ref = `refs/heads/${name}`;
	const change = to ? [ref, to, from ?? ""] : ["-d", ref, from ?? ""];
	await git.text(["update-ref", "-m", "pi-fleet pull", ...change], { failure: "bad_branch" });
}

/** The branches that a rebase in any worktree has detached from, and will return to. */
async function branchesInRebase({ repository }: Checkout): Promise<string[]> {
	if (!repository) return [];
	const linked = join(repository.commonDirectory, "worktrees");
	const directories = [repository.commonDirectory, ...(await namesIn(linked)).map((name) => join(linked, name))];
	const files = directories.flatMap((directory) =>
		["rebase-merge", "rebase-apply"].map((kind) => join(directory, kind, "head-name")),
	);
	return (await Promise.all(files.map(readText))).map((text) => text.trim());
}

/** Moving a branch that is checked out would make its working files look edited. It may have no commit yet. */
export async function refuseCheckedOut(checkout: Checkout, name: string): Promise<void> {
	const ref = `refs/heads/${name}`;
	if ((await branchesInRebase(checkout)).includes(ref))
		throw new FleetError("operation_in_progress", `A rebase of the branch ${oneLine(name)} is in progress.`);
	if (!(await checkout.git.lines(["worktree", "list", "--porcelain"])).includes(`branch ${ref}`)) return;
	throw new FleetError("bad_branch", `The branch ${oneLine(name)} is checked out.`, {
		remedy: "Switch to another branch first, or choose another name with --branch.",
	});
}
