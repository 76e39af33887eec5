// Where git converts line ends, a stash or a checkout rewrites a file in the other style. That is nobody's edit.

import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readAttribute } from "../git/attributes.ts";
import type { Checkout } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { present } from "../git/pack.ts";
import { alsoReading, type Scratch, withNewIndex } from "../git/scratch.ts";
import {
	checkOutNumbered,
	editIndex,
	editTree,
	isFile,
	listChanges,
	listEntries,
	makeScratchFolder,
	pathsOf,
	type TreeEdit,
} from "../git/trees.ts";
import type { Submodule } from "../submodules/find.ts";

/** `head` is the commit that the checkout was at when the work began. */
export type Conversion = { checkout: Checkout; scratch: Scratch; head: string | undefined; submodules?: Submodule[] };

async function convertedPaths(checkout: Checkout, paths: string[]): Promise<Set<string>> {
	const [autocrlf, text, eol] = await together([
		checkout.git.text(["config", "--type=bool-or-str", "--default=false", "core.autocrlf"]),
		readAttribute(checkout, "text", paths),
		readAttribute(checkout, "eol", paths),
	]);
	return new Set(
		paths.filter((path) => (text.has(path) ? text.get(path) !== "unset" : eol.has(path) || autocrlf !== "false")),
	);
}

/** "lf", "crlf", "mixed", "none" or "-text", for each path. */
async function readStyles(scratch: Scratch, entries: TreeEdit[]): Promise<Map<string, string>> {
	const git = withNewIndex(scratch).inWorkTree(await makeScratchFolder(scratch));
	await editIndex(git, scratch.objectFormat, entries);
	const records = await git.records(["ls-files", "-z", "--eol"]);
	return new Map(records.map((record) => [record.slice(record.indexOf("\t") + 1), record.slice(2, 7).trim()]));
}

/** A file that was committed with carriage returns is one that git leaves alone, so a change of style is an edit. */
async function committedWithCrlf({ checkout, scratch, head }: Conversion, paths: string[]): Promise<Set<string>> {
	const reader = alsoReading(scratch, checkout.repository?.objects);
	const [commit] = await present(reader.git, head ? [`${head}^{commit}`] : []);
	if (!commit) return new Set();
	const entries = await listEntries(reader, commit);
	const styles = await readStyles(
		reader,
		paths.map((path) => [path, entries.get(path)]),
	);
	return new Set(paths.filter((path) => ["crlf", "mixed"].includes(styles.get(path) ?? "")));
}

/** Returns `tree`, with each file whose line ends git converts put in the style that it has in `model`. */
export async function matchLineEnds(conversion: Conversion, tree: string, model: string): Promise<string> {
	const { checkout, scratch } = conversion;
	if (!checkout.repository) return tree;
	const edited = (await listChanges(scratch.git, model, tree)).flatMap(({ path, from, to }) =>
		isFile(from) && isFile(to) ? { path, from, to } : [],
	);
	const converted = edited.length > 0 ? await convertedPaths(checkout, pathsOf(edited)) : new Set();
	if (converted.size === 0) return tree;

	const candidates = edited.filter(({ path }) => converted.has(path));
	const stylesOf = (side: "from" | "to") =>
		readStyles(
			scratch,
			candidates.map((change) => [change.path, change[side]]),
		);
	const [wanted, found] = await together([stylesOf("from"), stylesOf("to")]);
	const differing = candidates.filter(({ path }) => [wanted.get(path), found.get(path)].sort().join() === "crlf,lf");
	const deliberate = differing.length > 0 ? await committedWithCrlf(conversion, pathsOf(differing)) : new Set();
	const flipped = differing.filter(({ path }) => !deliberate.has(path));
	if (flipped.length === 0) return tree;

	const folder = await makeScratchFolder(scratch);
	await checkOutNumbered(
		scratch,
		flipped.map(({ to }) => to),
		folder,
	);
	for (const [at, { path }] of flipped.entries()) {
		const text = await readFile(join(folder, `${at}`), "latin1");
		await writeFile(join(folder, `${at}`), text.replace(/\r?\n/g, wanted.get(path) === "lf" ? "\n" : "\r\n"), "latin1");
	}
	const input = [...flipped.keys()].join("\n");
	const ids = await scratch.git.inWorkTree(folder).lines(["hash-object", "-w", "--stdin-paths"], { input });
	return editTree(
		scratch,
		tree,
		flipped.map(({ path, to }, at) => [path, { ...to, id: ids[at] ?? to.id }]),
	);
}
