import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { resolveCommit } from "../git/checkout.ts";
import { asCheckedOut, type Converter, userGitAt } from "../git/conversions.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { readSettings } from "../git/settings.ts";
import { editTree, listEntries } from "../git/trees.ts";
import { tooLarge } from "../limit.ts";
import { fromPart, joinParts, linkIn, ownerOf, pathsOfPart } from "../submodules/parts.ts";
import { readFiles } from "../transaction/write-files.ts";
import { joinListings, type Listing, type ListOptions, type OwnListing } from "./files.ts";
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

/** One repository's share. `included` are its raw paths to read from the disk. */
async function readOwnFiles(converter: Converter, head: string, included: string[], limitBytes: number) {
	const { checkout, scratch } = converter;
	const committed = await listEntries(scratch, head);
	const extra = await readFiles(
		scratch,
		checkout.root,
		included.filter((path) => !committed.has(path)),
	);
	const clean = await asCheckedOut(converter, `${head}^{tree}`, [...committed]);
	const tree = await editTree(scratch, clean, [...(await listEntries(scratch, extra.tree))]);

	const git = await userGitAt(converter, head);
	const index = await IndexEntry.list(git);
	const submodules = index.filter(({ isSubmodule }) => isSubmodule).map(({ path }) => path);
	const own: OwnListing = { index, sizes: new Map(), bytes: 0, submodules, nested: [] };
	await scratch.git.eachRecord(["ls-tree", "-r", "-z", "--long", tree], {}, (record) => {
		const tab = record.indexOf("\t");
		const size = Number(record.slice(record.lastIndexOf(" ", tab), tab));
		own.sizes.set(record.slice(tab + 1), size);
		own.bytes += size;
	});
	if (own.bytes > limitBytes) throw tooLarge("The files", limitBytes);
	return { own, tree, git };
}

/**
 * Reads what a clean checkout of the commit `name` would hold, and adds the included files as they are on disk.
 * Each of `submodules` is at the commit that is recorded for it, or is left out if it lacks that.
 */
export async function readCommitFiles(converter: Converter, name: string, options: Required<ListOptions>) {
	const { checkout, scratch } = converter;
	const { submodules, limitBytes } = options;
	const start = await resolveStart(converter, name);
	const paths = submodules.map(({ path }) => path);
	const included = await listIncluded(checkout.git, options.include, options.known, submodules);
	const outermost = await readOwnFiles(converter, start.head, pathsOfPart("", included, paths), limitBytes);

	const parts: (Listing["parts"][number] & { tree: string })[] = [];
	for (const submodule of submodules) {
		const { path, checkout: inner } = submodule;
		const owner = ownerOf(path, paths);
		const around = owner ? parts.find((one) => one.path === owner)?.head : start.head;
		const link = await linkIn(scratch.git, around, fromPart(owner, path));
		const head = link && (await resolveCommit(inner.git, link));
		if (!head) continue;
		const reader = { checkout: inner, scratch, settings: await readSettings(inner) };
		const { git, ...files } = await readOwnFiles(reader, head, pathsOfPart(path, included, paths), limitBytes);
		parts.push({ ...submodule, ...files, head, checkout: { ...inner, git } });
	}
	const listing = await joinListings(checkout.root, outermost.own, parts, limitBytes);
	const tree = await joinParts(scratch, outermost.tree, parts);
	return { start, listing, hashed: { tree, notes: [] }, checkout: { ...checkout, git: outermost.git } };
}
