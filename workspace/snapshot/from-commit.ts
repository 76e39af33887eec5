import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { resolveCommit } from "../git/checkout.ts";
import { asCheckedOut, type Converter, userGitAt } from "../git/conversions.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { editTree, listEntries } from "../git/trees.ts";
import { tooLarge } from "../limit.ts";
import { note } from "../notes.ts";
import { readFiles } from "../transaction/write-files.ts";
import type { Listing, ListOptions } from "./files.ts";
import { listIncluded } from "./included.ts";

/** `branch` is set if `name` is a local branch, or HEAD on one. */
async function resolveStart({ checkout }: Converter, name: string) {
	const { git, root, repository } = checkout;
	const head = repository && !name.startsWith("-") ? await resolveCommit(git, name) : undefined;
	if (!head)
		throw new FleetError("bad_request", `${oneLine(root)} has no commit "${oneLine(name, 200)}".`, {
			remedy: "Give --from a branch, a tag or a commit, such as HEAD.",
		});
	const ref = await git.text(["rev-parse", "--symbolic-full-name", name], { allow: [128] });
	return { head, branch: /^refs\/heads\/(.+)$/.exec(ref)?.[1] };
}

/** Reads what a clean checkout of the commit `name` would hold, and adds the included files as they are on disk. */
export async function readCommitFiles(converter: Converter, name: string, options: Required<ListOptions>) {
	const { checkout, scratch } = converter;
	const start = await resolveStart(converter, name);
	const committed = await listEntries(scratch, start.head);
	const included = await listIncluded(checkout.git, options.include, options.known);
	const extra = await readFiles(
		scratch,
		checkout.root,
		included.filter((path) => !committed.has(path)),
	);
	const clean = await asCheckedOut(converter, `${start.head}^{tree}`, [...committed]);
	const tree = await editTree(scratch, clean, [...(await listEntries(scratch, extra.tree))]);

	const git = await userGitAt(converter, start.head);
	const index = await IndexEntry.list(git);
	const submodules = index.filter(({ isSubmodule }) => isSubmodule).map(({ path }) => path);
	const notes = note("submodule", submodules);
	const listing: Listing = { index, sizes: new Map(), bytes: 0, submodules, nested: [], notes };
	await scratch.git.eachRecord(["ls-tree", "-r", "-z", "--long", tree], {}, (record) => {
		const tab = record.indexOf("\t");
		const size = Number(record.slice(record.lastIndexOf(" ", tab), tab));
		listing.sizes.set(record.slice(tab + 1), size);
		listing.bytes += size;
	});
	if (listing.bytes > options.limitBytes) throw tooLarge("The files", options.limitBytes);
	return { start, listing, hashed: { tree, notes: [] }, checkout: { ...checkout, git } };
}
