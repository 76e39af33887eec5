import { FleetError } from "../../protocol/errors.ts";
import type { SubmoduleChanges } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { resolveCommit } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { checkComplete, checkFiles, present, revisions } from "../git/pack.ts";
import { nameSome } from "../git/paths.ts";
import { emptyId, listChanges, listEntries, pathsOf } from "../git/trees.ts";
import { baselineOf } from "../merge/baseline.ts";
import { diffStat, withSubmodules } from "../merge/diff.ts";
import { note } from "../notes.ts";
import { inPart, ownerOf, partOf } from "../submodules/parts.ts";
import { refuseCheckedOut } from "../transaction/branch.ts";
import type { Plan } from "../transaction/transaction.ts";
import { listCommits } from "./commits.ts";
import { filterLastCommit, refuseUnfiltered } from "./filtering.ts";
import { storeLfsObjects } from "./lfs.ts";
import { findStart, type Incoming, lineOf } from "./origin.ts";
import { findOwnEdits } from "./own-edits.ts";

type BranchRequest = { name: string; withoutMine: boolean | undefined; limitBytes: number };

/** The changed files that `git add -A` did not take, such as an ignored one that was included. */
async function findLeftOut({ scratch, changes }: Incoming, baseline: string, tip: string): Promise<string[]> {
	const work = await listChanges(scratch.git, baseline, changes.files);
	const committed = await listEntries(scratch, tip);
	const overlooked = new Set(changes.overlooked);
	return pathsOf(work.filter(({ path, to }) => overlooked.has(path) || (to && !committed.has(path))));
}

/** `made` is where an earlier pull of this line of work left the branch. The trees are one repository's part. */
type Start = { head: string | undefined; base: string; baseline: string; made: string | undefined };

/** Puts the objects of one repository's branch in that repository. */
async function prepareBranch(incoming: Incoming, { head, base, baseline, made }: Start, request: BranchRequest) {
	const { name, withoutMine, limitBytes } = request;
	const { checkout, scratch, changes } = incoming;
	const { git } = scratch;
	const { git: user } = checkout;
	if (!checkout.repository || !changes.branchTip)
		throw new FleetError("bad_branch", "A branch needs a repository at both ends.", {
			remedy: "Pull without --branch, or save the output of `pi-fleet diff` and apply it.",
		});
	const held = head ? [head] : [];
	await together([checkComplete(git, [changes.branchTip], held), checkFiles(git, changes.branchTip, limitBytes, true)]);

	const others = [...held, ...(await present(git, changes.fetched ? [changes.fetched] : []))];
	const published = await user.lines(["for-each-ref", "--format=%(objectname)", "refs/remotes"]);
	const whole = await filterLastCommit(incoming, changes.branchTip);
	const commits = await listCommits(git, whole, [...others, ...published]);
	await refuseUnfiltered(incoming, commits, whole);
	const mine = await findOwnEdits(incoming, commits, head, base);
	const tip = withoutMine ? await mine.leaveOut(whole) : whole;

	const before = await resolveCommit(user, `refs/heads/${name}`);
	const lackingLfs: string[] = [];
	if (before !== tip) {
		if (before && before !== made)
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

	const leftOut = await findLeftOut(incoming, baseline, whole);
	const fork = others.length > 0 && (await git.text(["merge-base", tip, ...others], { allow: [1] }));
	const stat = await diffStat(git, fork || emptyId(scratch.objectFormat, "tree"), tip);
	return {
		tip,
		move: before === tip ? undefined : { name, before, after: tip },
		leftOut,
		mine: mine.paths,
		lackingLfs,
		stat,
	};
}

function refuseSubmodule(path: string, cause: string): never {
	throw new FleetError(
		"bad_branch",
		`No branch can hold the work in the submodule ${nameSome([path])}, because ${cause}.`,
		{
			remedy: "No branch was made. Pull without --branch, or land the work.",
		},
	);
}

/**
 * Plans a pull that makes a branch, or updates one that this line of work made. The working files are left alone.
 * Each submodule that has work in it gets a branch of the same name.
 */
export async function planIntoBranch(incoming: Incoming, request: BranchRequest): Promise<Plan> {
	const { checkout, scratch, changes, originId, parts, entered } = incoming;
	const { name, withoutMine } = request;
	const record = await incoming.readRecord();
	const start = await findStart(incoming, record);
	const baseline = await baselineOf(scratch.git, changes.files, record.base);
	const line = lineOf(changes);
	const made = record.branches.find((branch) => branch.name === name && branch.line === line);
	async function prepare(path: string, part: Incoming, head: string | undefined, tip: string | undefined) {
		const cut = (tree: string) => partOf(scratch, tree, path, parts);
		const own = { ...part, changes: { ...part.changes, files: await cut(changes.files) } };
		const trees = { base: await cut(start.base), baseline: await cut(baseline) };
		return { path, ...(await prepareBranch(own, { ...trees, head, made: tip }, request)) };
	}

	const work = parts.length > 0 ? await listChanges(scratch.git, baseline, changes.files) : [];
	const changed = new Set(work.map(({ path }) => ownerOf(path, parts)));
	const inner = [];
	for (const path of parts) {
		const sent: Partial<SubmoduleChanges> = changes.submodules?.find((one) => one.path === path) ?? {};
		const { branchTip, unfiltered, overlooked, lfsObjects } = sent;
		if (!branchTip && !changed.has(path)) continue;
		const here = entered.find((one) => one.path === path) ?? refuseSubmodule(path, "it is not checked out here");
		if (!branchTip)
			refuseSubmodule(path, "the copy no longer has it, or pi-fleet on the machine that was asked is too old");
		const [head] = await present(here.checkout.git, sent.head ? [`${sent.head}^{commit}`] : []);
		const own = { ...changes, branchTip, unfiltered, overlooked, lfsObjects, fetched: undefined };
		const earlier = made?.submodules?.find((one) => one.path === path)?.tip;
		const branch = await prepare(path, { ...incoming, checkout: here.checkout, changes: own }, head, earlier);
		// The commits around it name this one by its id.
		if (branch.tip !== branchTip) refuseSubmodule(path, "a filter or --without-mine would change its commits");
		inner.push(branch);
	}
	const { tip, move, stat, ...outermost } = await prepare("", incoming, start.head, made?.tip);

	const all = [outermost, ...inner];
	const joined = (kind: "leftOut" | "mine" | "lackingLfs") =>
		all.flatMap((one) => one[kind].map((path) => inPart(one.path, path)));
	const leftOut = joined("leftOut");
	const notes = [
		...changes.notes,
		...note("submodule-branches", pathsOf(inner)),
		...note("left-out", leftOut),
		...note(withoutMine ? "mine-left-out" : "mine", joined("mine")),
		...note("lfs-lacking", joined("lackingLfs")),
	];
	const branches = record.branches.filter((branch) => branch.name !== name);
	const submodules = inner.map((one) => ({ path: one.path, tip: one.tip }));
	const after = { ...record, branches: [...branches, { name, line, tip, files: changes.files, leftOut, submodules }] };
	return {
		branch: move,
		submoduleMoves: inner.flatMap(({ path, move: branch }) => (branch ? { path, branch } : [])),
		origin: { id: originId, before: record, after },
		result: { root: checkout.root, pulled: changes.files, branch: name, stat: withSubmodules(stat, inner), notes },
	};
}
