import { realpath } from "node:fs/promises";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import { below, type Checkout } from "../git/checkout.ts";
import { type Git, together } from "../git/git.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { inspector, nameSome, nulTerminated, paced, toRaw } from "../git/paths.ts";
import { type Scratch, withNewIndex } from "../git/scratch.ts";
import { findAliases } from "../git/spelling.ts";
import { tooLarge } from "../limit.ts";
import { note } from "../notes.ts";
import type { Unchanged } from "./unchanged.ts";

export type Listing = {
	index: IndexEntry[];
	/** The files and symlinks that travel, by raw path. */
	sizes: Map<string, number>;
	bytes: number;
	submodules: string[];
	nested: string[];
	notes: Note[];
};

export type ListOptions = {
	/** Globs, relative to the root, of ignored files that travel. */
	include?: string[];
	/** Paths that count even if they are ignored, because an earlier snapshot holds them. */
	known?: string[];
	limitBytes?: number;
};

/** A directory that is no repository is read through the scratch one, so that its .gitignore files count. */
const reader = ({ git, root, repository }: Checkout, scratch: Scratch): Git =>
	repository ? git : git.with({ GIT_DIR: scratch.directory }).inWorkTree(root);

/** Decides which files belong to a snapshot, without reading any. */
export async function listFiles(checkout: Checkout, scratch: Scratch, options: ListOptions): Promise<Listing> {
	const { include = [], known = [], limitBytes = Number.POSITIVE_INFINITY } = options;
	const git = reader(checkout, scratch);
	const [index, untracked, ...included] = await together([
		IndexEntry.list(git),
		git.records(["ls-files", "-z", "--others", "--exclude-standard"]),
		...include.map((glob) => git.records(["ls-files", "-z", "--others", "--", `:(glob)${glob}`])),
	]);

	const gitlinks = new Set(index.filter(({ isSubmodule }) => isSubmodule).map(({ path }) => path));
	const listing: Listing = { index, sizes: new Map(), bytes: 0, submodules: [], nested: [], notes: [] };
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

	listing.notes = [
		...note("unmatched", include.filter((_, at) => included[at]?.length === 0).map(toRaw)),
		...note("submodule", listing.submodules),
		...note("nested", listing.nested),
		...note("special", special),
	];
	return listing;
}

/** Ignored files, with a wholly ignored directory as one entry. */
export async function listIgnored(checkout: Checkout, scratch: Scratch): Promise<string[]> {
	const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
	const found = await reader(checkout, scratch).records(args);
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
