import { readdir, realpath } from "node:fs/promises";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { below, type Checkout } from "../git/checkout.ts";
import { type Git, together } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { fromRaw, inspector, nameSome, nulTerminated, onDisk, paced, toRaw, unlessMissing } from "../git/paths.ts";
import { type Scratch, withNewIndex } from "../git/scratch.ts";
import { findAliases } from "../git/spelling.ts";
import { tooLarge } from "../limit.ts";
import { note } from "../notes.ts";
import type { Submodule } from "../submodules/find.ts";
import { inPart, pathsByPart } from "../submodules/parts.ts";
import type { Unchanged } from "./unchanged.ts";

/** What one repository has, apart from its submodules. */
export type OwnListing = {
	index: IndexEntry[];
	/** The files and symlinks that travel, by raw path. */
	sizes: Map<string, number>;
	bytes: number;
	submodules: string[];
	nested: string[];
};

/** A checkout with its `parts`, as if it were one repository. `submodules` are only those whose files are not listed. */
export type Listing = OwnListing & { own: OwnListing; parts: (Submodule & { own: OwnListing })[]; notes: Note[] };

export type ListOptions = {
	/** Globs, relative to the root, of ignored files that travel. */
	include?: string[];
	/** Paths that count even if they are ignored, because an earlier snapshot holds them. */
	known?: string[];
	limitBytes?: number;
	/** Those whose files are listed too. */
	submodules?: Submodule[];
};

/** A directory that is no repository is read through the scratch one, so that its .gitignore files count. */
const reader = ({ git, root, repository }: Checkout, scratch: Scratch): Git =>
	repository ? git : git.with({ GIT_DIR: scratch.directory }).inWorkTree(root);

async function listOwnFiles(checkout: Checkout, scratch: Scratch, options: ListOptions) {
	const { include = [], known = [], limitBytes = Number.POSITIVE_INFINITY } = options;
	const git = reader(checkout, scratch);
	const [index, untracked, ...included] = await together([
		IndexEntry.list(git),
		git.records(["ls-files", "-z", "--others", "--exclude-standard"]),
		...include.map((glob) => git.records(["ls-files", "-z", "--others", "--", `:(glob)${glob}`])),
	]);

	const gitlinks = new Set(index.filter(({ isSubmodule }) => isSubmodule).map(({ path }) => path));
	const listing: OwnListing = { index, sizes: new Map(), bytes: 0, submodules: [], nested: [] };
	const special: string[] = [];
	const inspect = inspector(checkout.root);
	const consider = (path: string) => {
		if (listing.sizes.has(path)) return;
		if (path.endsWith("/")) return void (listing.nested.includes(path) || listing.nested.push(path));
		const stats = inspect(path);
		if (!stats) return;
		if (stats.isDirectory()) return void (gitlinks.delete(path) && listing.submodules.push(path));
		if (!stats.isFile() && !stats.isSymbolicLink()) return void (special.includes(path) || special.push(path));
		listing.sizes.set(path, stats.size);
		listing.bytes += stats.size;
		if (listing.bytes > limitBytes) throw tooLarge(`At ${nameSome([path])}, the files`, limitBytes);
	};
	await paced(index, git.signal, ({ path }) => consider(path));
	for (const paths of [untracked, ...included, known]) await paced(paths, git.signal, consider);
	for (const alias of findAliases(checkout.root, listing.sizes.keys())) listing.sizes.delete(alias);

	const ownFile = below(checkout.root, await realpath(`${scratch.directory}/HEAD`));
	const ownPath = ownFile && toRaw(ownFile);
	if (ownPath && listing.sizes.has(ownPath))
		throw new FleetError("workspace_holds_state", `${oneLine(checkout.root)} holds pi-fleet's state directory.`);

	return { listing, special, matched: included.map((paths) => paths.length > 0) };
}

/** A glob from the outermost root, as a submodule reads it. Undefined if it matches nothing there. */
export function globInPart(part: string, glob: string): string | undefined {
	const steps = glob.split("/");
	for (const folder of part ? fromRaw(part).split("/") : []) {
		if (steps[0] === "**") break;
		if (steps[0] !== folder && steps[0] !== "*") return undefined;
		steps.shift();
		if (steps.length === 0) return glob.includes("*") ? undefined : "**";
	}
	return steps.join("/");
}

export async function joinListings(
	root: string,
	own: OwnListing,
	parts: Listing["parts"],
	limitBytes: number,
): Promise<Listing> {
	const whole = parts.length > 0 ? { ...own, sizes: new Map(own.sizes) } : own;
	for (const { path: part, own: inner } of parts) {
		for (const [path, size] of inner.sizes) whole.sizes.set(inPart(part, path), size);
		whole.bytes += inner.bytes;
		if (whole.bytes > limitBytes) throw tooLarge(`At ${nameSome([part])}, the files`, limitBytes);
		whole.index = whole.index.concat(inner.index.map((entry) => entry.in(part)));
		for (const kind of ["submodules", "nested"] as const)
			whole[kind] = whole[kind]
				.concat(inner[kind].map((path) => inPart(part, path)))
				.filter((path) => path !== part && path !== `${part}/`);
	}
	const inUse = await together(
		whole.submodules.map(
			async (path) => (await unlessMissing(reach(onDisk(root, path), (folder) => readdir(folder))))?.length,
		),
	);
	const notes = [
		...note(
			"submodule",
			whole.submodules.filter((_, at) => inUse[at]),
		),
		...note("nested", whole.nested),
	];
	return { ...whole, own, parts, notes };
}

/** Decides which files belong to a snapshot, without reading any. */
export async function listFiles(checkout: Checkout, scratch: Scratch, options: ListOptions): Promise<Listing> {
	const { include = [], known = [], limitBytes = Number.POSITIVE_INFINITY, submodules = [] } = options;
	const knownIn = pathsByPart(
		known,
		submodules.map(({ path }) => path),
	);
	const [unmatched, special] = [new Set(include), new Set<string>()];
	async function listPart(part: string, inner: Checkout): Promise<OwnListing> {
		const globs = include.filter((glob) => globInPart(part, glob));
		const wanted = {
			include: globs.flatMap((glob) => globInPart(part, glob) ?? []),
			known: knownIn(part),
		};
		const found = await listOwnFiles(inner, scratch, { ...wanted, limitBytes });
		for (const [at, glob] of globs.entries()) if (found.matched[at]) unmatched.delete(glob);
		for (const path of found.special) special.add(inPart(part, path));
		return found.listing;
	}
	const own = await listPart("", checkout);
	const parts: Listing["parts"] = [];
	for (const one of submodules) parts.push({ ...one, own: await listPart(one.path, one.checkout) });
	const listing = await joinListings(checkout.root, own, parts, limitBytes);
	return {
		...listing,
		notes: [...note("unmatched", [...unmatched].map(toRaw)), ...listing.notes, ...note("special", [...special])],
	};
}

/** Ignored files, with a wholly ignored directory as one entry. */
export async function listIgnored(
	checkout: Checkout,
	scratch: Scratch,
	submodules: Submodule[] = [],
): Promise<string[]> {
	const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
	let found = await reader(checkout, scratch).records(args);
	for (const { path: part, checkout: inner } of submodules)
		found = found.concat((await inner.git.records(args)).map((path) => inPart(part, path)));
	// git also names a directory that merely has nothing but ignored files, just before those files.
	return found.filter((path, at) => !(path.endsWith("/") && found[at + 1]?.startsWith(path)));
}

const HASH_ATTEMPTS = 3;

/** Stores the bytes on disk as a tree. */
export async function hashFiles(
	scratch: Scratch,
	root: string,
	{ sizes }: Pick<Listing, "sizes">,
	unchanged?: Unchanged,
) {
	const reused = unchanged?.entries.filter(({ path }, at) => sizes.get(path) === unchanged.sizes[at]) ?? [];
	const unread = new Set(sizes.keys());
	for (const { path } of reused) unread.delete(path);
	// An index is a sorted array, so any other order would make adding to it quadratic.
	const paths = [...unread].sort();
	for (let attempt = 1; ; attempt++) {
		const git = withNewIndex(scratch).inWorkTree(root);
		let refused: string[] = [];
		const onWarning = (stderr: string) => {
			refused = [...stderr.matchAll(/^Ignoring path (.*)$/gm)].map(([, path = ""]) => toRaw(path));
		};
		try {
			if (reused.length > 0) await IndexEntry.add(git, reused);
			const input = nulTerminated(paths);
			await git.text(["update-index", "--add", "--remove", "-z", "--stdin"], { input, onWarning });
			return { tree: await git.text(["write-tree", "--missing-ok"]), notes: note("special", refused) };
		} catch (error) {
			// git gives up on a file that is rewritten while it reads, and an instance may be in mid-turn.
			if (attempt === HASH_ATTEMPTS || !hasCode(error, "git_failed")) throw error;
		}
	}
}
