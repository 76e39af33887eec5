// What is saved of a workspace for a month after it is removed: two patches, files/, subagents/ and commits.bundle.
import { createWriteStream } from "node:fs";
import { rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { hasCode, messageOf } from "../../protocol/errors.ts";
import type { SavedWork } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { exists, resolveCommit } from "../git/checkout.ts";
import { present, revisions } from "../git/pack.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import { alsoReading, commitTree, type Scratch, treeOf } from "../git/scratch.ts";
import { editTree, listChanges, makeScratchFolder, sidesOf } from "../git/trees.ts";
import { patchCommand } from "../merge/diff.ts";
import { listStartingEdits } from "../merge/starting-edits.ts";
import { listNewRefs, listRefs } from "../snapshot/refs.ts";
import { eachPart, type PartWork, partOfWork, type Work } from "../snapshot/work.ts";
import { copyTree } from "../store/copy-tree.ts";
import { KEEP_SAVED_DAYS } from "../store/delete-expired.ts";
import { SUBAGENT_WORK } from "../store/sandboxed.ts";
import { inStore, makePrivateDirectory, namesIn, randomKey } from "../store/store.ts";
import { MAX_SAVED_MIB, sortUntracked } from "./ignored.ts";
import { changedSubmodules, describeOnlyHere, filesBesideRoot, findLeftCommit } from "./only-here.ts";

const PATCH = "changes.patch";
const STARTING_PATCH = "starting-edits.patch";
const BUNDLE = "commits.bundle";
const FILES = "files";
/** Holds a bundle for each submodule, below its path. */
const SUBMODULES = "submodules";
const SUBAGENTS = "subagents";
/** In `files`, for what lay beside the root. */
const BESIDE = "beside-the-root";

const isSubagentWork = (path: string): boolean => dirname(path) === SUBAGENT_WORK;

async function saveFiles(work: Work, draft: string) {
	const [{ root }, folder] = [work.checkout, join(draft, FILES)];
	const beside = (await filesBesideRoot(root)).map((name) => `../${name}`);
	const sorted = await sortUntracked(work, [...work.listing.nested, ...(await changedSubmodules(work)), ...beside]);
	for (const path of sorted.saved) {
		if (isSubagentWork(path)) await copyTree(join(root, SUBAGENT_WORK), basename(path), join(draft, SUBAGENTS));
		else if (path.startsWith("../")) await copyTree(join(root, ".."), path.slice("../".length), join(folder, BESIDE));
		else await copyTree(root, path.replace(/\/$/, ""), folder);
	}
	const saved = sorted.saved.filter((path) => !isSubagentWork(path));
	return { ...sorted, saved, hasSubagentWork: saved.length < sorted.saved.length };
}

/** The commits to save, by the name that each has in the bundle. */
async function listTips(work: PartWork): Promise<Map<string, string>> {
	const { checkout, listing, tree } = work;
	const scratch = alsoReading(work.scratch, checkout.repository?.objects);
	const tips = new Map((await listNewRefs(work)).made.map(({ name, id }) => [name, id]));
	const stashes = tips.delete("refs/stash")
		? await checkout.git.lines(["rev-list", "--walk-reflogs", "refs/stash"])
		: [];
	for (const [at, id] of stashes.entries()) tips.set(`refs/heads/pi-fleet/stash-${at}`, id);
	const head = await resolveCommit(checkout.git, "HEAD");
	if (head) tips.set("HEAD", head);

	const entries = listing.index.filter(({ isUnmerged }) => !isUnmerged).map((entry) => [entry.path, entry] as const);
	const staged = await editTree(scratch, undefined, entries);
	const offDisk = (await listChanges(scratch.git, tree, staged)).flatMap(({ to }) => to?.id ?? []);
	const isStaged = !head || staged !== (await treeOf(scratch.git, head));
	const added = isStaged && head ? (await listChanges(scratch.git, head, staged)).map(({ to }) => to?.id) : offDisk;
	const unsaved = isStaged ? offDisk.filter((id) => added.includes(id)) : [];
	if (unsaved.length > (await present(work.scratch.git, unsaved)).length)
		tips.set("refs/heads/pi-fleet/staged", await commitTree(scratch.git, staged, head ? [head] : [], "Staged changes"));
	return tips;
}

/** Returns whether there was any commit that the origin and the remotes lack. */
async function saveCommits(work: PartWork, file: string, left: string | undefined): Promise<boolean> {
	const { checkout, workspace } = work;
	if (!checkout.repository) return false;
	const { git } = alsoReading(work.scratch, checkout.repository.objects);
	const tips = await listTips(work);
	if (left) tips.set("refs/heads/pi-fleet/recorded", left);
	const published = (await listRefs(checkout.git, "refs/remotes")).map(({ id }) => id);
	const began = workspace.originHead ?? workspace.head;
	const isOriginGone = workspace.copiedFrom !== undefined && !(await exists(workspace.origin.root));
	const atOrigin = await present(git, began && !isOriginGone ? [began] : []);
	const input = revisions([...tips.values()], [...published, ...atOrigin]);
	if (!(await git.text(["rev-list", "-1", "--stdin"], { input }))) return false;
	// With the user's unpushed commits in it too, a fresh clone is enough to read the bundle.
	const known = published.length > 0 ? published : atOrigin;
	const updates = [...tips].map(([name, id]) => `update ${name} ${id}\n`).join("");
	await git.text(["update-ref", "--no-deref", "--stdin"], { input: updates });
	await makePrivateDirectory(dirname(file));
	await git.text(["bundle", "create", "--quiet", file, "--stdin"], { input: revisions([...tips.keys()], known) });
	// The next repository may use one of these names as a folder.
	const deletions = [...tips.keys()].flatMap((name) => (name === "HEAD" ? [] : `delete ${name}\n`));
	await git.text(["update-ref", "--no-deref", "--stdin"], { input: deletions.join("") });
	return true;
}

/** The user may have dropped their uncommitted edits at home, knowing that the copy has them. */
async function saveStartingEdits({ checkout, scratch, start, committed: head }: Work, file: string): Promise<boolean> {
	const all = checkout.repository ? await listStartingEdits({ checkout, scratch, head }, start) : [];
	// A sparse checkout lacks files that nobody deleted, and a deletion holds nothing to lose.
	const edits = all.filter(({ to }) => to);
	if (edits.length === 0) return false;
	const { before, after } = await sidesOf(scratch, edits);
	await writePatch(scratch, { baseline: before, tree: after }, file);
	return true;
}

const writePatch = ({ git }: Scratch, sides: Pick<Work, "baseline" | "tree">, file: string): Promise<void> =>
	pipeline(git.stream(patchCommand(sides)), createWriteStream(file, { flush: true }));

export type Saving = {
	/** The store to save in. */
	store: string;
	/** For the folder's name. */
	label: string;
	/** "leftovers" is for a caller that has the patch, and has no use for commits whose changes are all in it. */
	parts: "patch" | "leftovers" | "all";
};

export async function saveWork(work: Work, { store, label, parts }: Saving): Promise<SavedWork> {
	const { scratch, baseline, tree } = work;
	const draft = await makeScratchFolder(scratch);
	const name = [
		new Date().toISOString().slice(0, 10),
		label.replace(/[^\w.-]+/g, "-").slice(0, 40),
		randomKey().slice(0, 6),
	];
	const folder = inStore(store, "removed", name.join("-"));
	const notes: string[] = [];
	const until = `for ${KEEP_SAVED_DAYS} days`;

	const hasPatch = parts !== "leftovers" && tree !== (await treeOf(scratch.git, baseline));
	if (hasPatch) await writePatch(scratch, work, join(draft, PATCH));
	if (parts === "all" && (await saveStartingEdits(work, join(draft, STARTING_PATCH))))
		notes.push(`The uncommitted edits that it was copied with are kept ${until} in ${join(folder, STARTING_PATCH)}`);
	if (parts !== "patch") {
		const { saved, dropped, tooLarge, hasSubagentWork } = await saveFiles(work, draft);
		if (hasSubagentWork)
			notes.push(
				`The patches and other files of its isolated subagents, applied or not, are kept ${until} in ${join(folder, SUBAGENTS)}`,
			);
		if (saved.length > 0)
			notes.push(`No patch holds these, so they are kept ${until} in ${join(folder, FILES)}: ${nameSome(saved)}.`);
		if (tooLarge.length > 0) notes.push(`Deleted, because they are over ${MAX_SAVED_MIB} MiB: ${nameSome(tooLarge)}.`);
		if (dropped.length > 0 && parts === "all")
			notes.push(`Deleted, because tools can make them again: ${nameSome(dropped)}.`);
		const notKept = (error: unknown, path = "") => {
			if (!hasCode(error, "git_failed")) throw error;
			notes.push(`Its commits${path && ` in ${nameSome([path])}`} could not be kept: ${messageOf(error)}`);
			return [];
		};
		const saveBundle = async (path: string) => {
			const file = path ? join(SUBMODULES, fromRaw(path), BUNDLE) : BUNDLE;
			return (await saveCommits(await partOfWork(work, path), join(draft, file), await findLeftCommit(work, path)))
				? [file]
				: [];
		};
		const isWanted = parts === "all" || (await describeOnlyHere(work, false).catch(notKept)).length > 0;
		const bundles = isWanted
			? await eachPart(work, (_, path) => saveBundle(path).catch((error) => notKept(error, path)))
			: [];
		for (const file of bundles) notes.push(`Its commits are kept ${until} in ${join(folder, file)}`);
	}

	const names = await namesIn(draft);
	if (names.length > 0) {
		await makePrivateDirectory(inStore(store, "removed"));
		await rename(draft, folder);
	}
	return {
		patch: hasPatch ? join(folder, PATCH) : undefined,
		kept: names.some((found) => found !== PATCH) ? folder : undefined,
		notes: notes.map((note) => oneLine(note)),
	};
}
