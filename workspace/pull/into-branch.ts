import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { resolveCommit } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { checkComplete, checkFiles, present, revisions } from "../git/pack.ts";
import { emptyId, listChanges, listEntries, pathsOf } from "../git/trees.ts";
import { baselineOf } from "../merge/baseline.ts";
import { diffStat } from "../merge/diff.ts";
import { note } from "../notes.ts";
import { refuseCheckedOut } from "../transaction/branch.ts";
import type { Plan } from "../transaction/transaction.ts";
import { listCommits } from "./commits.ts";
import { filterLastCommit, refuseUnfiltered } from "./filtering.ts";
import { storeLfsObjects } from "./lfs.ts";
import { findStart, type Incoming, lineOf } from "./origin.ts";
import { findOwnEdits } from "./own-edits.ts";

type BranchRequest = { name: string; withoutMine: boolean | undefined; limitBytes: number };

/** The changed files that `git add -A` did not take, such as an ignored one that was included. */
async function findLeftOut({ scratch, changes }: Incoming, base: string, tip: string): Promise<string[]> {
	const work = await listChanges(scratch.git, await baselineOf(scratch.git, changes.files, base), changes.files);
	const committed = await listEntries(scratch, tip);
	const overlooked = new Set(changes.overlooked);
	return pathsOf(work.filter(({ path, to }) => overlooked.has(path) || (to && !committed.has(path))));
}

/** Plans a pull that makes a branch, or updates one that this line of work made. The working files are left alone. */
export async function planIntoBranch(
	incoming: Incoming,
	{ name, withoutMine, limitBytes }: BranchRequest,
): Promise<Plan> {
	const { checkout, scratch, changes, originId } = incoming;
	const { git } = scratch;
	const { git: user, root } = checkout;
	if (!checkout.repository || !changes.branchTip)
		throw new FleetError("bad_branch", "A branch needs a repository at both ends.", {
			remedy: "Pull without --branch, or save the output of `pi-fleet diff` and apply it.",
		});
	const record = await incoming.readRecord();
	const { head, base } = await findStart(incoming, record);
	const held = head ? [head] : [];
	await together([checkComplete(git, [changes.branchTip], held), checkFiles(git, changes.branchTip, limitBytes, true)]);

	const others = [...held, ...(await present(git, changes.fetched ? [changes.fetched] : []))];
	const published = await user.lines(["for-each-ref", "--format=%(objectname)", "refs/remotes"]);
	const whole = await filterLastCommit(incoming, changes.branchTip);
	const commits = await listCommits(git, whole, [...others, ...published]);
	await refuseUnfiltered(incoming, commits, whole);
	const mine = await findOwnEdits(incoming, commits, head, base);
	const tip = withoutMine ? await mine.leaveOut(whole) : whole;

	const line = lineOf(changes);
	const before = await resolveCommit(user, `refs/heads/${name}`);
	const lackingLfs: string[] = [];
	if (before !== tip) {
		const made = record.branches.find((branch) => branch.name === name && branch.line === line);
		if (before && before !== made?.tip)
			throw new FleetError(
				"bad_branch",
				`The branch ${oneLine(name)} ${made ? "has changed since it was pulled" : "already exists"}.`,
			);
		await refuseCheckedOut(checkout, name);
		const input = git.stream(["pack-objects", "--revs", "--quiet", "--stdout"], { input: revisions([tip], held) });
		// These objects join the user's history, so they get all of git's checks.
		await user.text(["index-pack", "--stdin", "--strict"], { input, failure: "bad_transfer" });
		lackingLfs.push(...(await storeLfsObjects(incoming, commits)));
	}

	const leftOut = await findLeftOut(incoming, record.base, whole);
	const fork = others.length > 0 && (await git.text(["merge-base", tip, ...others], { allow: [1] }));
	const stat = await diffStat(git, fork || emptyId(scratch.objectFormat, "tree"), tip);
	const notes = [
		...changes.notes,
		...note("left-out", leftOut),
		...note(withoutMine ? "mine-left-out" : "mine", mine.paths),
		...note("lfs-lacking", lackingLfs),
	];
	const branches = record.branches.filter((branch) => branch.name !== name);
	const after = { ...record, branches: [...branches, { name, line, tip, files: changes.files, leftOut }] };
	return {
		branch: before === tip ? undefined : { name, before, after: tip },
		origin: { id: originId, before: record, after },
		result: { root, pulled: changes.files, branch: name, stat, notes },
	};
}
