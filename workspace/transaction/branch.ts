import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Git } from "../git/git.ts";

/** Fails unless the branch is at `from`. Undefined stands for no branch. */
export async function moveBranch(git: Git, name: string, from: string | undefined, to: string | undefined) {
	const ref = `refs/heads/${name}`;
	const change = to ? [ref, to, from ?? ""] : ["-d", ref, from ?? ""];
	await git.text(["update-ref", "-m", "pi-fleet pull", ...change], { failure: "bad_branch" });
}

/** Moving a branch that is checked out would make its working files look edited. It may have no commit yet. */
export async function refuseCheckedOut(git: Git, name: string): Promise<void> {
	if (!(await git.lines(["worktree", "list", "--porcelain"])).includes(`branch refs/heads/${name}`)) return;
	throw new FleetError("bad_branch", `The branch ${oneLine(name)} is checked out.`, {
		remedy: "Switch to another branch first, or choose another name with --branch.",
	});
}
