import { FleetError } from "../../protocol/errors.ts";
import { type Converter, findConverted, userGitAt } from "../git/conversions.ts";
import { nameSome, nulTerminated } from "../git/paths.ts";
import { withNewIndex } from "../git/scratch.ts";
import { editIndex, isFile, listEntries, makeScratchFolder, type TreeEdit, type TreeEntry } from "../git/trees.ts";
import { findFilters, storedForm } from "../pull/filtering.ts";
import type { Incoming } from "../pull/origin.ts";

type Files = Map<string, TreeEntry>;

async function runFilters(incoming: Incoming, tree: string, files: Files): Promise<TreeEdit[]> {
	const filters = files.size > 0 ? await findFilters(incoming, tree, [...files.keys()]) : undefined;
	const impossible = [...(filters ?? [])].flatMap(([path, { git, isRequired }]) => (isRequired && !git ? path : []));
	if (impossible.length > 0)
		throw new FleetError("git_failed", `These files need a git filter that is not set up: ${nameSome(impossible)}.`, {
			remedy: "Nothing was changed. Set it up in the checkout, as with `git-crypt unlock`.",
		});
	const edits: TreeEdit[] = [];
	for (const [path, entry] of files) {
		const git = filters?.get(path)?.git;
		if (git) edits.push([path, await storedForm(incoming, path, entry, git)]);
	}
	return edits;
}

/** Adds the files to an index of `head`, because git leaves the line ends alone of a file that has CRLF there. */
async function addFiles(converter: Converter, head: string, tree: string, files: Files): Promise<TreeEdit[]> {
	if (files.size === 0) return [];
	const { checkout, scratch } = converter;
	const folder = await makeScratchFolder(scratch);
	const attributeFiles = [...(await listEntries(scratch, tree))].filter(([path]) => path.endsWith(".gitattributes"));
	const writer = withNewIndex(scratch).inWorkTree(folder);
	await editIndex(writer, scratch.objectFormat, [...new Map([...attributeFiles, ...files])]);
	await writer.text(["checkout-index", "--all"]);
	const git = (await userGitAt(converter, head))
		.inWorkTree(folder)
		.with({ GIT_DIR: checkout.repository?.gitDirectory });
	await git.text(["update-index", "--add", "--replace", "-z", "--stdin"], { input: nulTerminated(files.keys()) });
	const added = await listEntries(scratch, await git.text(["write-tree", "--missing-ok"]));
	return [...files].map(([path, entry]) => [path, { ...entry, id: added.get(path)?.id ?? entry.id }]);
}

/** What `git add` would store for these entries of `tree`, on top of `head`. Returns only those that may differ. */
export async function storedForms(
	incoming: Incoming & Converter,
	{ head, tree }: { head: string; tree: string },
	entries: TreeEdit[],
): Promise<TreeEdit[]> {
	const files = entries.flatMap(([path, entry]) =>
		isFile(entry) && !incoming.verbatim?.has(path) ? [[path, entry] as const] : [],
	);
	if (files.length === 0) return [];
	const paths = files.map(([path]) => path);
	const { filtered, others } = await findConverted(
		await userGitAt(incoming, tree),
		incoming.settings,
		paths,
		"from disk",
	);
	const only = (chosen: Set<string>) => new Map(files.filter(([path]) => chosen.has(path)));
	return [
		...(await runFilters(incoming, tree, only(new Set(filtered)))),
		...(await addFiles(incoming, head, tree, only(new Set(others)))),
	];
}
