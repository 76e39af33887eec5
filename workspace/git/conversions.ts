// A snapshot holds a file as it is on disk, and a commit holds it as git stores it. The two differ where a filter,
// a conversion of line ends or an encoding applies.
import { join } from "node:path";
import { randomKey } from "../store/store.ts";
import { borrowing } from "./alternates.ts";
import type { Checkout } from "./checkout.ts";
import type { Git } from "./git.ts";
import { nulTerminated } from "./paths.ts";
import { type Scratch, withNewIndex } from "./scratch.ts";
import { type GitSettings, isOn, setting } from "./settings.ts";
import { editIndex, editTree, isFile, listEntries, makeScratchFolder, SUBMODULE, type TreeEdit } from "./trees.ts";

export type Converter = {
	checkout: Checkout;
	scratch: Scratch;
	settings: GitSettings;
	/** Raw paths that are known to be the same in both forms. */
	verbatim?: ReadonlySet<string>;
};

/** git with the user's settings, whose new objects go to the scratch repository. */
export const userGit = ({ checkout, scratch }: Pick<Converter, "checkout" | "scratch">): Git =>
	checkout.git.with({ GIT_OBJECT_DIRECTORY: scratch.objects, ...borrowing(scratch.borrowed) });

/** The same, with a private index that holds `tree`. */
export async function userGitAt(converter: Converter, tree: string): Promise<Git> {
	const index = { GIT_INDEX_FILE: join(converter.scratch.directory, `index-${randomKey()}`) };
	await converter.scratch.git.with(index).text(["read-tree", tree]);
	return userGit(converter).with(index);
}

const LFS_SETTINGS = ".lfsconfig";
const ATTRIBUTES = ["filter", "ident", "working-tree-encoding", "text", "eol"];

/** Those of `paths` that git may convert on their way to the disk, or from it. The index of `git` has the attributes. */
export async function findConverted(git: Git, settings: GitSettings, paths: string[], way: "to disk" | "from disk") {
	const input = nulTerminated(paths);
	const records = await git.records(["check-attr", "--cached", "-z", "--stdin", ...ATTRIBUTES], { input });
	const autocrlf = setting(settings, "core.autocrlf");
	const convertsAny = isOn(autocrlf) || (way === "from disk" && autocrlf === "input");
	const convertsText = way === "from disk" || setting(settings, "core.eol") === "crlf";
	const [filtered, others]: [string[], string[]] = [[], []];
	for (const [at, path] of paths.entries()) {
		const values = ATTRIBUTES.map((_, offset) => records[(at * ATTRIBUTES.length + offset) * 3 + 2]);
		const [filter, ident, encoding, text, eol] = values.map((value) => !["unspecified", "unset"].includes(value ?? ""));
		const hasOtherLineEnds = convertsAny || values.at(-1) === "crlf" || (convertsText && (text || eol));
		if (filter) filtered.push(path);
		else if (ident || encoding || hasOtherLineEnds) others.push(path);
	}
	return { filtered, others };
}

/** Those of `paths` that git converts in neither direction, in `tree` or after any change to those paths. */
export async function findVerbatim(converter: Converter, tree: string, paths: string[]): Promise<Set<string>> {
	if (paths.length === 0 || paths.some((path) => path.endsWith(".gitattributes"))) return new Set();
	const { filtered, others } = await findConverted(
		await userGitAt(converter, tree),
		converter.settings,
		paths,
		"from disk",
	);
	return new Set(paths).difference(new Set([...filtered, ...others]));
}

/**
 * What a checkout of `tree` would put on disk for these entries of it. It runs the user's filters.
 * Returns only the entries that differ. A submodule puts nothing there.
 */
export async function checkedOutForms(converter: Converter, tree: string, entries: TreeEdit[]): Promise<TreeEdit[]> {
	const { scratch, settings, verbatim } = converter;
	const submodules = entries.flatMap(([path, entry]): TreeEdit[] =>
		entry?.mode === SUBMODULE ? [[path, undefined]] : [],
	);
	const files = new Map(
		entries.flatMap(([path, entry]) => (isFile(entry) && !verbatim?.has(path) ? [[path, entry]] : [])),
	);
	if (files.size === 0) return submodules;
	const git = await userGitAt(converter, tree);
	const { filtered, others } = await findConverted(git, settings, [...files.keys()], "to disk");
	const paths = [...filtered, ...others].filter((path) => filtered.length === 0 || path !== LFS_SETTINGS).sort();
	if (paths.length === 0) return submodules;

	const folder = await makeScratchFolder(scratch);
	// Git LFS would contact a server that incoming work names in this file. Without it, the checkout's own counts.
	if (filtered.length > 0) await editIndex(git, scratch.objectFormat, [[LFS_SETTINGS, undefined]]);
	const writing = { input: nulTerminated(paths), output: folder };
	await git.text(["checkout-index", `--prefix=${folder}/`, "-z", "--stdin"], writing);
	const reader = withNewIndex(scratch).inWorkTree(folder);
	await reader.text(["update-index", "--add", "-z", "--stdin"], { input: nulTerminated(paths) });
	const written = await listEntries(scratch, await reader.text(["write-tree"]));
	const converted = [...written].flatMap(([path, { id }]): TreeEdit[] => {
		const stored = files.get(path);
		return stored && stored.id !== id ? [[path, { ...stored, id }]] : [];
	});
	return [...submodules, ...converted];
}

/** Returns `tree`, with these entries of it as a checkout would write them. */
export const asCheckedOut = async (converter: Converter, tree: string, entries: TreeEdit[]): Promise<string> =>
	editTree(converter.scratch, tree, await checkedOutForms(converter, tree, entries));
