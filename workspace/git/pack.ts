import { FleetError } from "../../protocol/errors.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Holdings, isSafePath, type Parcel } from "../../protocol/workspace.ts";
import { type Limited, tooLarge, upTo } from "../limit.ts";
import { outboxObjects } from "../store/outbox.ts";
import type { Chunks, Git } from "./git.ts";
import { fromRaw, nameSome, parentOf } from "./paths.ts";
import { streamFromScratch, withScratch } from "./scratch.ts";

export type Pack = {
	/** What the objects weigh in the sender's repository. The stream is usually a little smaller. */
	estimatedBytes: number;
	/** Nothing runs until this is read, and ending the reading early cleans up. */
	chunks: Chunks;
};

export const revisions = (wanted: string[], held: string[]): string =>
	[...wanted, ...held.map((id) => `^${id}`), ""].join("\n");

/** Those of `names` that resolve to an object that `git` has, as ids. */
export async function present(git: Git, names: string[]): Promise<string[]> {
	if (names.length === 0) return [];
	const found = await git.lines(["cat-file", "--batch-check=%(objectname)"], { input: revisions(names, []) });
	return found.filter((line) => !line.includes(" "));
}

/** A partial clone fetches what it lacks from its remote, when it needs it. */
const allowMissing = (partial: boolean | undefined): string[] => (partial ? ["--missing=allow-any"] : []);

/** On the sender: the part of a parcel that the receiver lacks. */
export async function pack(store: string, parcel: Parcel, holdings: Holdings, options: Limited): Promise<Pack> {
	const { signal, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const { objectFormat, shallow, commits, tags = [], partial, isLocal } = parcel;
	const source = { objectFormat, shallow, borrow: await outboxObjects(store, parcel.outbox) };
	return withScratch(store, source, signal, async ({ git }) => {
		// git subtracts a held commit's files only from its descendants, so the trees are named too.
		const names = holdings.flatMap((id) => [`${id}^{commit}`, `${id}^{tree}`]);
		const input = revisions([...commits, ...tags], await present(git, names));
		const walk = ["--stdin", ...allowMissing(partial)];
		const estimatedBytes = Number(await git.text(["rev-list", "--objects", "--disk-usage", ...walk], { input }));
		if (estimatedBytes > limitBytes) throw tooLarge("The files and their history", limitBytes);
		// --shallow lets any held commit serve as a base for deltas, related or not.
		const deltas = isLocal ? ["--window=0"] : ["--thin", "--shallow", "--delta-base-offset"];
		const args = ["pack-objects", "--revs", ...deltas, "--quiet", "--stdout", ...allowMissing(partial)];
		return { estimatedBytes, chunks: upTo(limitBytes, streamFromScratch(store, source, signal, { args, input })) };
	});
}

/** On the receiver: stores a pack, checking the hash of every object. */
export async function unpack(git: Git, chunks: Chunks, limitBytes: number): Promise<void> {
	await git.text(["index-pack", "--stdin", "--fix-thin"], { input: upTo(limitBytes, chunks), failure: "bad_transfer" });
}

/** Gives the repository `to` the objects of `wanted` that `held` lacks. `flags` are for `git unpack-objects`. */
export async function copyObjects(from: Git, to: Git, wanted: string[], held: string[], ...flags: string[]) {
	const input = revisions(wanted, held);
	const objects = from.stream(["pack-objects", "--revs", "--window=0", "--quiet", "--stdout"], { input });
	await to.text(["unpack-objects", "-q", ...flags], { input: objects });
}

/** Refuses unless `git` has all that `commits` refer to. What `held` refers to is taken on trust. */
export async function checkComplete(git: Git, commits: string[], held: string[], partial = false): Promise<void> {
	const wanted = commits.map((id) => `${id}^{commit}`);
	await git.text(["rev-list", "--objects", "--quiet", "--stdin", ...allowMissing(partial)], {
		input: revisions(wanted, held),
		failure: "bad_transfer",
	});
}

/** Refuses a commit that is unsafe or too large to check out. git checks names too; this does not rely on it. */
export async function checkFiles(
	git: Git,
	commit: string,
	limitBytes: number,
	submodules = false,
): Promise<Set<string>> {
	const paths = new Set<string>();
	let bytes = 0;
	// With directories listed too, a name that is both a symlink and a directory shows as a repeat.
	const directories = new Set([""]);
	await git.eachRecord(["ls-tree", "-r", "-t", "-z", "--long", commit], { failure: "bad_transfer" }, (record) => {
		const tab = record.indexOf("\t");
		const path = record.slice(tab + 1);
		const isNew = !paths.has(path) && !directories.has(path) && directories.has(parentOf(path));
		if (!isNew || !isSafePath(fromRaw(path)) || (record.startsWith("160000") && !submodules))
			throw new FleetError("bad_transfer", `The data holds an unsafe path: ${nameSome([path])}.`);
		(record.startsWith("040000") ? directories : paths).add(path);
		bytes += Number(record.slice(record.lastIndexOf(" ", tab), tab)) || 0;
		if (bytes > limitBytes) throw tooLarge("The files", limitBytes);
	});
	return paths;
}
