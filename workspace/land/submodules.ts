// Work in a submodule lands as a commit there, on top of the commit that the branch records for it. The repository
// around it then records the new one, and so on outwards.
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { LandChoices } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import { readHead, refuseOperationInProgress } from "../git/checkout.ts";
import { findVerbatim } from "../git/conversions.ts";
import { checkComplete, checkFiles, copyObjects } from "../git/pack.ts";
import { nameSome, parentsOf } from "../git/paths.ts";
import { treeOf } from "../git/scratch.ts";
import { readSettings } from "../git/settings.ts";
import { editTree, listChanges, SUBMODULE, type TreeChange } from "../git/trees.ts";
import { fromPart, inPart, linkIn, linksTo, ownerOf, partOf } from "../submodules/parts.ts";
import type { SubmoduleMove } from "../transaction/record.ts";
import { makeCommits } from "./commit.ts";
import { type CommittedWork, touchedPaths } from "./committed-work.ts";
import { messageFrom } from "./drafts.ts";
import { type Arrival, mergeOntoBranch } from "./merge-onto-branch.ts";
import type { Variables } from "./scratch-copy.ts";

/** `arrival.branch` is empty where HEAD is detached. `tip` holds `tree`, and `isNew` says that this landing made it. */
export type SubmoduleLanding = {
	path: string;
	arrival: Arrival & { head: string };
	tree: string;
	tip: string;
	isNew: boolean;
};

type Options = LandChoices & { task: string; env: Variables };

/** Merges one repository's part of the work into its last commit. */
async function mergePart(bare: Arrival, whole: CommittedWork, path: string) {
	const { scratch, parts, changes } = bare;
	const cut = (tree: string) => partOf(scratch, tree, path, parts);
	const ownChanges = (all: TreeChange[]) =>
		all.flatMap((one) => (ownerOf(one.path, parts) === path ? { ...one, path: fromPart(path, one.path) } : []));
	const pulls: CommittedWork["pulls"] = [];
	for (const pull of whole.pulls) pulls.push({ tree: await cut(pull.tree), changes: ownChanges(pull.changes) });
	const committed = { ...whole, start: await cut(whole.start), unlanded: ownChanges(whole.unlanded), pulls };
	const verbatim = await findVerbatim(bare, bare.headTree, touchedPaths(committed));
	const own = { ...bare, verbatim, changes: { ...changes, files: await cut(changes.files) } };
	return { verbatim, ...(await mergeOntoBranch(own, committed, path)) };
}

/** The submodules that the work changes, and those around them, outermost first. */
async function openTouched(outermost: Arrival, committed: CommittedWork) {
	const { scratch, parts, entered, changes } = outermost;
	const folders = new Set(parts.length > 0 ? touchedPaths(committed).flatMap(parentsOf) : []);
	const opened = new Map<string, SubmoduleLanding["arrival"]>();
	for (const path of parts.filter((part) => folders.has(part))) {
		const name = `The work changes the submodule ${nameSome([path])}`;
		const { checkout } = entered.find((one) => one.path === path) ?? {};
		if (!checkout) throw new FleetError("submodule_out_of_step", `${name}, which is not checked out here.`);
		await refuseOperationInProgress(checkout);
		const { head, branch = "" } = await readHead(checkout.git);
		const owner = ownerOf(path, parts);
		if (!head || head !== (await linkIn(scratch.git, (opened.get(owner) ?? outermost).head, fromPart(owner, path))))
			throw new FleetError(
				"submodule_out_of_step",
				`${name}, which is not at the commit that ${oneLine(outermost.branch)} records.`,
			);
		const sent = changes.submodules?.find((one) => one.path === path);
		const own = { ...changes, originHead: sent?.head, commits: sent?.commits ?? [] };
		const [settings, headTree] = [await readSettings(checkout), await treeOf(scratch.git, head)];
		opened.set(path, { ...outermost, checkout, changes: own, settings, head, branch, headTree });
	}
	return opened;
}

const isAncestor = async ({ scratch }: Arrival, older: string, newer: string): Promise<boolean> =>
	(await scratch.git.text(["merge-base", older, newer], { allow: [1] })) === older;

/** An upgrade of a submodule lands as that very commit, unless the user has moved the submodule elsewhere meanwhile. */
async function chooseParent(arrival: SubmoduleLanding["arrival"], path: string): Promise<string> {
	const { scratch, changes, head } = arrival;
	const published = changes.submodules?.find((one) => one.path === path)?.published;
	if (!published) return head;
	try {
		await checkComplete(scratch.git, [published], [head]);
	} catch (error) {
		// The instance fetched it without its history.
		if (hasCode(error, "bad_transfer")) return head;
		throw error;
	}
	await checkFiles(scratch.git, published, Number.POSITIVE_INFINITY, true);
	return head === changes.originHead || (await isAncestor(arrival, head, published)) ? published : head;
}

/** Merges the work into every repository that it changes. The submodules' commits are made in the scratch repository. */
export async function mergeOntoRepositories(outermost: Arrival, committed: CommittedWork, options: Options) {
	const { scratch, parts } = outermost;
	const landed = new Set(committed.landings.flatMap(({ commits }) => commits));
	const unlanded = ({ changes }: Arrival) => changes.commits.filter(({ id }) => !landed.has(id));
	const [tips, submodules, leftOut] = [new Map<string, string>(), [] as SubmoduleLanding[], [] as string[]];
	async function merge(arrival: Arrival, path: string) {
		const merged = await mergePart(arrival, committed, path);
		leftOut.push(...merged.leftOut.map((one) => inPart(path, one)));
		return { verbatim: merged.verbatim, tree: await editTree(scratch, merged.tree, linksTo(path, tips, parts)) };
	}
	for (const [path, arrival] of [...(await openTouched(outermost, committed))].reverse()) {
		const { tree: merged, verbatim } = await merge(arrival, path);
		const parent = merged === arrival.headTree ? arrival.head : await chooseParent(arrival, path);
		// No snapshot holds a link, so the merge knows nothing of the inner submodules that an upgrade moves.
		const links = (await listChanges(scratch.git, arrival.head, parent)).flatMap(({ path: inner, from, to }) =>
			(to ?? from)?.mode === SUBMODULE && !tips.has(inPart(path, inner)) ? [[inner, to] as const] : [],
		);
		const tree = await editTree(scratch, merged, links);
		const message =
			options.message ?? messageFrom(unlanded(arrival)) ?? messageFrom(unlanded(outermost)) ?? options.task;
		const drafts = (await listChanges(scratch.git, parent, tree)).length > 0 ? [{ tree, message }] : [];
		const { commits } = await makeCommits({ ...arrival, head: parent }, drafts, { env: options.env, hooks: new Map() });
		const tip = commits.at(-1)?.id ?? parent;
		if (tip !== arrival.head) tips.set(path, tip);
		submodules.unshift({ path, arrival: { ...arrival, verbatim }, tree, tip, isNew: commits.length > 0 });
	}
	const task = messageFrom(submodules.flatMap(({ arrival }) => unlanded(arrival))) ?? options.task;
	return { ...(await merge(outermost, "")), leftOut, submodules, task };
}

/** Gives a submodule its new objects, and says how its HEAD and its index will move. */
export async function planSubmoduleMove(
	{ path, arrival, tip, isNew }: SubmoduleLanding,
	index: TreeChange[],
): Promise<SubmoduleMove[]> {
	const { checkout, scratch, head, branch } = arrival;
	const now = await readHead(checkout.git);
	if (now.head !== head || (now.branch ?? "") !== branch)
		throw new FleetError("branch_moved", `The submodule ${nameSome([path])} kept moving while the work was checked.`);
	if (tip === head) return [];
	await refuseOperationInProgress(checkout);
	const staged = index.flatMap(({ to }) => (to && to.mode !== SUBMODULE ? to.id : []));
	await copyObjects(scratch.git, checkout.git, [tip, ...staged], [head], "--strict");
	// A branch that went to an older or unrelated commit would lose its own.
	const leaves = branch && !(await isAncestor(arrival, head, tip)) ? branch : undefined;
	// Without a ref, git would prune the commit some time after `git submodule update` had moved HEAD off it.
	const keeps = isNew && (leaves || !branch) ? `refs/pi-fleet/landed/${tip}` : undefined;
	return [{ path, head: { before: head, after: tip, index, leaves }, keeps }];
}
