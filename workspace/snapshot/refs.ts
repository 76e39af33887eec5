import { MAX_CARRIED_REFS, type RepositoryState } from "../../protocol/workspace.ts";
import type { Git } from "../git/git.ts";
import { present, revisions } from "../git/pack.ts";
import { toRaw } from "../git/paths.ts";
import type { PartRepository } from "./work.ts";

/** `commit` is what a tag leads to. `target` is set for a symbolic ref. */
export type Ref = { name: string; id: string; commit: string; target?: string };

export async function listRefs(git: Git, ...filters: string[]): Promise<Ref[]> {
	const format = "--format=%(refname) %(objectname) %(*objectname) %(symref)";
	return (await git.lines(["for-each-ref", format, ...filters])).map((line) => {
		const [name = "", id = "", peeled, target] = line.split(" ");
		return { name, id, commit: peeled || id, ...(target && { target }) };
	});
}

const shortName = (name: string): string => name.replace(/^refs\/(?:heads\/|tags\/)?/, "");

/** A workspace's own refs, apart from those that still point where they did when it was made. */
export async function listNewRefs({ checkout, scratch }: PartRepository): Promise<{ made: Ref[]; arrived: Ref[] }> {
	const refs = (await listRefs(checkout.git)).filter(({ name }) => !name.startsWith("refs/remotes/"));
	// The scratch repository reads the cache, and not the workspace's own objects.
	const cached = new Set(
		await present(
			scratch.git,
			refs.map(({ id }) => id),
		),
	);
	return { made: refs.filter(({ id }) => !cached.has(id)), arrived: refs.filter(({ id }) => cached.has(id)) };
}

/** The branches, the tags and the stash that hold commits which were made here and are not in HEAD or on a remote. */
export async function sideRefs(work: PartRepository): Promise<string[]> {
	const { git, repository } = work.checkout;
	if (!repository) return [];
	const { made, arrived } = await listNewRefs(work);
	if (made.length === 0) return [];
	const elsewhere = [...arrived.map(({ id }) => id), work.workspace.head].filter((id) => id !== undefined);
	const input = revisions(
		made.map(({ name }) => name),
		elsewhere,
	);
	const args = ["log", "-z", "--no-show-signature", "--format=%S", "--ignore-missing", "--stdin"];
	return [...new Set(await git.records([...args, "--not", "--remotes", "HEAD", "--"], { input }))].map(shortName);
}

/** The refs that another machine gets besides the current branch, and the raw names of the tags that it does not. */
export async function carriedRefs(git: Git, head: string, preferredRemote: string | undefined) {
	const branches = await listRefs(git, "refs/heads", "refs/remotes");
	const named = (name: string | undefined) => branches.find((ref) => ref.name === name);
	const remote = preferredRemote ?? "origin";
	const pointer = named(`refs/remotes/${remote}/HEAD`) ?? named("refs/remotes/origin/HEAD");
	const defaultBranch =
		pointer?.target?.slice(pointer.name.length - "HEAD".length) ??
		["main", "master", "trunk"].find((name) => named(`refs/heads/${name}`) ?? named(`refs/remotes/${remote}/${name}`));
	const wanted = [
		`refs/heads/${defaultBranch}`,
		pointer?.target ?? `refs/remotes/${remote}/${defaultBranch}`,
		pointer?.name,
	];
	const defaults = defaultBranch ? wanted.flatMap((name) => named(name) ?? []) : [];

	// A tag on another branch would bring that branch's history with it.
	const all = await listRefs(git, "refs/tags");
	const merged = [head, ...defaults.map(({ id }) => id)].map((id) => `--merged=${id}`);
	const newest = [`--count=${MAX_CARRIED_REFS}`, "--sort=-creatordate"];
	const tags = all.length > 0 ? await listRefs(git, ...merged, ...newest, "refs/tags") : [];
	const carried = new Set(tags.map(({ name }) => name));
	const refs: RepositoryState["refs"] = [...defaults, ...tags].map(({ name, id, target }) => ({ name, id, target }));
	return {
		refs,
		commits: defaults.map(({ id }) => id),
		tags: tags.filter(({ id, commit }) => id !== commit).map(({ id }) => id),
		tagsLeft: all.filter(({ name }) => !carried.has(name)).map(({ name }) => toRaw(shortName(name))),
	};
}
