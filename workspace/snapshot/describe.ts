import { join } from "node:path";
import { type Note, RefName, type RepositoryState } from "../../protocol/workspace.ts";
import { type Checkout, type Repository, resolveCommit } from "../git/checkout.ts";
import { type Git, together } from "../git/git.ts";
import { toRaw } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import {
	carriedConfig,
	carriedRemotes,
	isPartialClone,
	localRules,
	readText,
	type Settings,
	setting,
} from "../git/settings.ts";
import { note } from "../notes.ts";
import type { Listing } from "./files.ts";
import { refuseUnmerged, saveIndex } from "./staging.ts";

export type Description = { state: RepositoryState; shallow: string[]; firstCommit?: string; notes: Note[] };

export const shallowCommits = async ({ commonDirectory }: Repository): Promise<string[]> =>
	(await readText(join(commonDirectory, "shallow"))).split("\n").filter(Boolean);

async function readHistory(git: Git, repository: Repository, settings: Settings) {
	const [head, ref, shallow] = await together([
		resolveCommit(git, "HEAD"),
		git.text(["symbolic-ref", "--quiet", "HEAD"], { allow: [1] }),
		shallowCommits(repository),
	]);
	const branch = ref.replace(/^refs\/heads\//, "") || undefined;
	if (!head) return { branch, shallow: [] };
	// Older versions of the files are not on this machine, and fetching them could take hours.
	if (isPartialClone(settings)) return { head, branch, shallow: [head], partial: true };
	const [firstCommit, upstream] = await together([
		git.text(["rev-list", "--first-parent", "--max-parents=0", head, "--"]),
		branch ? readUpstream(git, settings, branch) : undefined,
	]);
	return { head, branch, shallow, firstCommit, upstream };
}

async function readUpstream(git: Git, settings: Settings, local: string): Promise<RepositoryState["upstream"]> {
	const remote = RefName.safeParse(setting(settings, `branch.${local}.remote`)).data;
	const branch = RefName.safeParse(setting(settings, `branch.${local}.merge`)?.replace(/^refs\/heads\//, "")).data;
	if (!remote || !branch) return undefined;
	const commit = await resolveCommit(git, `refs/remotes/${remote}/${branch}`);
	return commit ? { remote, branch, commit } : undefined;
}

async function filterNotes(git: Git, { sizes }: Listing, localAttributes: string): Promise<Note[]> {
	if (!localAttributes && !sizes.keys().some((path) => path.endsWith(".gitattributes"))) return [];
	const using = async (pathspecs: string[]) => {
		const paths = await git.records(["ls-files", "-z", "--cached", "--others", "--exclude-standard", ...pathspecs]);
		return paths.filter((path) => sizes.has(path));
	};
	const others = ["!filter", "-filter", "filter=lfs"].map((state) => `:(exclude,attr:${state})`);
	const [lfs, other] = await together([using([":(attr:filter=lfs)"]), using(others)]);
	return [...note("lfs", lfs), ...note("filter", other)];
}

/** Everything about a repository except its working files. `scratch` must be able to read its objects. */
export async function describeRepository(
	{ root, git, repository }: Checkout,
	scratch: Scratch,
	settings: Settings,
	listing: Listing,
): Promise<Description | undefined> {
	if (!repository) return undefined;
	refuseUnmerged(listing.index);
	const rules = await localRules(settings, root, repository);
	const [{ shallow, firstCommit, partial, ...position }, index, filtered] = await together([
		readHistory(git, repository, settings),
		saveIndex(git, scratch, listing.index, repository.objectFormat),
		filterNotes(git, listing, rules.attributes),
	]);
	const { remotes, dropped } = carriedRemotes(settings, root);
	return {
		state: { ...position, remotes, config: carriedConfig(settings), ...rules, index, submodules: listing.submodules },
		shallow,
		firstCommit,
		notes: [...filtered, ...note("remote", dropped.map(toRaw)), ...note("partial", partial ? [toRaw(root)] : [])],
	};
}
