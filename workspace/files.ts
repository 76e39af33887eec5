import { realpath } from "node:fs/promises";
import { FleetError, hasCode } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";
import type { Note } from "../protocol/workspace.ts";
import { below, type Checkout } from "./checkout.ts";
import { type Git, together } from "./git.ts";
import { tooLarge } from "./limit.ts";
import { note } from "./notes.ts";
import { inspector, nameSome, nulTerminated, paced, splitEntry, toRaw } from "./paths.ts";
import { type Scratch, withNewIndex } from "./scratch.ts";

export type IndexEntry = { tag: string; mode: string; id: string; stage: string; path: string };

export type Listing = {
	index: IndexEntry[];
	/** The files and symlinks that travel. */
	paths: string[];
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
	const [entries, untracked, ...included] = await together([
		git.records(["ls-files", "-z", "--stage", "-v"]),
		git.records(["ls-files", "-z", "--others", "--exclude-standard"]),
		...include.map((glob) => git.records(["ls-files", "-z", "--others", "--", `:(glob)${glob}`])),
	]);

	const index: IndexEntry[] = [];
	await paced(entries, git.signal, (record) => {
		const { fields, path } = splitEntry(record);
		const [tag = "", mode = "", id = "", stage = ""] = fields;
		index.push({ tag, mode, id, stage, path });
	});
	const gitlinks = new Set(index.filter(({ mode }) => mode === "160000").map(({ path }) => path));
	const listing: Listing = { index, paths: [], bytes: 0, submodules: [], nested: [], notes: [] };
	const special: string[] = [];
	const seen = new Set<string>();
	const inspect = inspector(checkout.root);
	await paced(index.map(({ path }) => path).concat(untracked, ...included, known), git.signal, (path) => {
		if (seen.has(path)) return;
		seen.add(path);
		if (path.endsWith("/")) return void listing.nested.push(path);
		const stats = inspect(path);
		if (!stats) return;
		if (stats.isDirectory()) return void (gitlinks.has(path) && listing.submodules.push(path));
		if (!stats.isFile() && !stats.isSymbolicLink()) return void special.push(path);
		listing.paths.push(path);
		listing.bytes += stats.size;
		if (listing.bytes > limitBytes) throw tooLarge(`At ${nameSome([path])}, the files`, limitBytes);
	});

	const ownFile = below(checkout.root, await realpath(`${scratch.directory}/HEAD`));
	const ownPath = ownFile && toRaw(ownFile);
	if (ownPath && seen.has(ownPath))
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

/**
 * Stores the bytes on disk as a tree. Every file is read: that git calls a file unchanged says only that it converts
 * to what is staged. The returned `git` has an index of that tree, which knows when a file changes afterwards.
 */
export async function hashFiles(scratch: Scratch, root: string, paths: string[]) {
	const input = nulTerminated(paths.toSorted());
	for (let attempt = 1; ; attempt++) {
		const git = withNewIndex(scratch).inWorkTree(root);
		let refused: string[] = [];
		const onWarning = (stderr: string) => {
			refused = [...stderr.matchAll(/^Ignoring path (.*)$/gm)].map(([, path = ""]) => toRaw(path));
		};
		try {
			await git.text(["update-index", "--add", "--remove", "-z", "--stdin"], { input, onWarning });
			return { git, tree: await git.text(["write-tree"]), notes: note("special", refused) };
		} catch (error) {
			// git gives up on a file that is rewritten while it reads, and an instance may be in mid-turn.
			if (attempt === HASH_ATTEMPTS || !hasCode(error, "git_failed")) throw error;
		}
	}
}
