// The submodules' share of a transaction. Their indexes stay locked until the whole change counts or has been taken
// back, so nobody can build on a commit that may yet go.
import { FleetError } from "../../protocol/errors.ts";
import { type Checkout, resolveCommit } from "../git/checkout.ts";
import { nameSome } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { openSubmodule, type Submodule } from "../submodules/find.ts";
import { moveBranch } from "./branch.ts";
import { changeIndex, lockIndex, unlockIndex } from "./index-file.ts";
import type { Cause, SubmoduleMove } from "./record.ts";

type Opened = SubmoduleMove & Pick<Submodule, "checkout">;

/** One that is no longer checked out has nothing to take back, and fails a change that has yet to be made. */
export async function openMoves(store: string, outer: Checkout, moves: SubmoduleMove[] = [], ifGone: "fail" | "skip") {
	const opened: Opened[] = [];
	for (const move of moves) {
		const checkout = await openSubmodule(store, outer, move.path);
		if (checkout) opened.push({ ...move, checkout: { ...checkout, git: checkout.git.uninterruptible() } });
		else if (ifGone === "fail")
			throw new FleetError("submodule_out_of_step", `The submodule ${nameSome([move.path])} is not checked out.`);
	}
	return opened;
}

export async function lockSubmodules(moves: Opened[]): Promise<void> {
	for (const { checkout, head } of moves) if (head) await lockIndex(checkout.repository);
}

export async function unlockSubmodules(moves: Opened[]): Promise<void> {
	for (const { checkout, head } of moves) if (head) await unlockIndex(checkout.repository);
}

export async function moveSubmodules(moves: Opened[], scratch: Scratch, { kind }: Cause): Promise<void> {
	for (const { checkout, branch, head, keeps } of moves) {
		const { git } = checkout;
		if (branch) await moveBranch(git, branch.name, branch.before, branch.after);
		if (!head) continue;
		await changeIndex(checkout, scratch, head.index, "fail");
		if (keeps) await git.text(["update-ref", keeps, head.after]);
		const detaching = head.leaves ? ["--no-deref"] : [];
		await git.text(["update-ref", "-m", `pi-fleet ${kind}`, ...detaching, "HEAD", head.after, head.before]);
	}
}

export async function restoreSubmodules(moves: Opened[], scratch: Scratch): Promise<void> {
	for (const { checkout, branch, head, keeps } of moves) {
		const { git } = checkout;
		if (branch && (await resolveCommit(git, `refs/heads/${branch.name}`)) === branch.after)
			await moveBranch(git, branch.name, branch.after, branch.before);
		if (!head) continue;
		const reversed = head.index.map(({ path, from, to }) => ({ path, from: to, to: from }));
		await changeIndex(checkout, scratch, reversed, "skip");
		if ((await resolveCommit(git, "HEAD")) === head.after)
			await git.text(
				head.leaves
					? ["symbolic-ref", "HEAD", `refs/heads/${head.leaves}`]
					: ["update-ref", "HEAD", head.before, head.after],
			);
		if (keeps && (await resolveCommit(git, keeps))) await git.text(["update-ref", "-d", keeps]);
	}
	await unlockSubmodules(moves);
}
