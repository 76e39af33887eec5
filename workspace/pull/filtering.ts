// A file with a filter is stored in another form than it has on disk: encrypted, say. The machine that made a branch's
// commits may have lacked the filter, so the origin, which has it, has the last word.
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { readFilters } from "../git/attributes.ts";
import type { Git } from "../git/git.ts";
import { fromRaw, nameSome } from "../git/paths.ts";
import { borrowing, OUR_EMAIL } from "../git/scratch.ts";
import { readSettings, requiredFilters } from "../git/settings.ts";
import { editTree, emptyId, isFile, listEntries, pathsOf, type TreeEdit, type TreeEntry } from "../git/trees.ts";
import { changesIn, readCommit } from "./commits.ts";
import type { Incoming } from "./origin.ts";

/** git with the user's settings, whose new objects go to the scratch repository. */
const userGit = ({ checkout, scratch }: Incoming): Git =>
	checkout.git.with({ GIT_OBJECT_DIRECTORY: scratch.objects, ...borrowing(scratch.borrowed) });

/** What `git add` would store for a file of these bytes at this path. */
export async function storedForm(incoming: Incoming, path: string, entry: TreeEntry): Promise<TreeEntry> {
	if (!isFile(entry)) return entry;
	const input = incoming.scratch.git.stream(["cat-file", "blob", entry.id]);
	const id = await userGit(incoming).text(["hash-object", "-w", `--path=${fromRaw(path)}`, "--stdin"], { input });
	return { ...entry, id };
}

/** Makes our own last commit again, with its filtered files as this checkout would add them. */
export async function filterLastCommit(incoming: Incoming, tip: string): Promise<string> {
	const { checkout, scratch, changes } = incoming;
	const commit = await readCommit(scratch.git, tip);
	if (commit.email !== OUR_EMAIL) return tip;
	const filtered = await readFilters(checkout, pathsOf(await changesIn(scratch.git, [tip])));
	const paths = new Set([...filtered.keys(), ...(changes.unfiltered ?? [])]);
	if (paths.size === 0) return tip;
	const onDisk = await listEntries(scratch, changes.files);
	const edits: TreeEdit[] = [];
	for (const path of paths) {
		const entry = onDisk.get(path);
		if (entry) edits.push([path, await storedForm(incoming, path, entry)]);
	}
	const tree = await editTree(scratch, commit.tree, edits);
	const [parent] = commit.parents;
	if (parent && tree === (await readCommit(scratch.git, parent)).tree) return parent;
	return tree === commit.tree ? tip : commit.rewrite(tree, commit.parents);
}

/** Content that the filter would change on its way in never went through it, unless the filter can turn it back. */
async function isUnfiltered(incoming: Incoming, path: string, entry: TreeEntry): Promise<boolean> {
	if ((await storedForm(incoming, path, entry)).id === entry.id) return false;
	const { git, objectFormat } = incoming.scratch;
	const input = userGit(incoming).stream(["cat-file", "--filters", `--path=${fromRaw(path)}`, entry.id], {
		allow: [128],
	});
	return [entry.id, emptyId(objectFormat, "blob")].includes(await git.text(["hash-object", "--stdin"], { input }));
}

export async function refuseUnfiltered(incoming: Incoming, commits: string[]): Promise<void> {
	const { checkout, scratch } = incoming;
	const required = requiredFilters(await readSettings(checkout));
	const changes = required.length > 0 ? await changesIn(scratch.git, commits) : [];
	const filters = await readFilters(checkout, [...new Set(pathsOf(changes))]);
	const unfiltered = new Set<string>();
	for (const { path, to } of changes) {
		if (!isFile(to) || !required.includes(filters.get(path) ?? "")) continue;
		// A filter that cannot run here, such as a locked git-crypt, shows nothing either way.
		const found = await isUnfiltered(incoming, path, to).catch((error) => {
			if (!hasCode(error, "git_failed")) throw error;
		});
		if (found) unfiltered.add(path);
	}
	if (unfiltered.size === 0) return;
	throw new FleetError(
		"bad_branch",
		`The instance committed ${nameSome([...unfiltered])} without the required filter.`,
		{
			remedy: "No branch was made. Pull without --branch, and commit the work here.",
		},
	);
}
