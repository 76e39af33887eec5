import { join } from "node:path";
import { isDataSetting, type Note, type Parcel, RefName, type RepositoryState } from "../../protocol/workspace.ts";
import { type Checkout, type Repository, readHead, resolveCommit } from "../git/checkout.ts";
import { type Git, together } from "../git/git.ts";
import { toRaw } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import {
	carriedConfig,
	carriedRemotes,
	type GitSettings,
	isPartialClone,
	listSettings,
	localRules,
	readText,
	setting,
} from "../git/settings.ts";
import { note } from "../notes.ts";
import type { OwnListing } from "./files.ts";
import { carriedRefs } from "./refs.ts";
import { refuseUnmerged, saveIndex } from "./staging.ts";
import { describeFilters, hookNotes, settingNotes } from "./stays-behind.ts";

/** `parcel.commits` are only those of the other branches that travel. */
export type Description = {
	state: RepositoryState;
	parcel: Pick<Parcel, "commits" | "shallow" | "tags" | "partial">;
	firstCommit?: string;
	notes: Note[];
};

export type DescribeOptions = {
	settings: GitSettings;
	listing: OwnListing;
	/** A copy on this machine reads the refs, settings and hooks for itself, and nothing of them stays behind. */
	sameMachine: boolean;
	/** In a workspace, the commit that it arrived at. */
	arrivalHead?: string;
	/** Where the copy starts, if it is of a clean commit and not of the checkout. */
	start?: { head: string; branch: string | undefined };
};

export const shallowCommits = async ({ commonDirectory }: Repository): Promise<string[]> =>
	(await readText(join(commonDirectory, "shallow"))).split("\n").filter(Boolean);

async function readUpstream(git: Git, settings: GitSettings, local: string): Promise<RepositoryState["upstream"]> {
	const remote = RefName.safeParse(setting(settings, `branch.${local}.remote`)).data;
	const branch = RefName.safeParse(setting(settings, `branch.${local}.merge`)?.replace(/^refs\/heads\//, "")).data;
	if (!remote || !branch) return undefined;
	const commit = await resolveCommit(git, `refs/remotes/${remote}/${branch}`);
	return commit ? { remote, branch, commit } : undefined;
}

async function readHistory({ git, root }: Checkout, repository: Repository, options: DescribeOptions) {
	const { settings, sameMachine, arrivalHead, start } = options;
	const [{ head, branch }, shallow] = await together([start ?? readHead(git), shallowCommits(repository)]);
	const partial = isPartialClone(settings) || undefined;
	const parcel = { commits: [], shallow: head ? shallow : [], partial };
	if (!head || sameMachine) return { state: { head, branch }, parcel, notes: [] };
	// Older versions of the files are not on this machine, and fetching them could take hours.
	if (partial) {
		const cut = { ...parcel, shallow: [...new Set([...shallow, arrivalHead ?? head])] };
		return { state: { head, branch }, parcel: cut, notes: note("partial", [toRaw(root)]) };
	}
	const [firstCommit, upstream, { refs, commits, tags, tagsLeft }] = await together([
		git.text(["rev-list", "--first-parent", "--max-parents=0", head, "--"]),
		branch ? readUpstream(git, settings, branch) : undefined,
		carriedRefs(git, head, setting(settings, `branch.${branch}.remote`)),
	]);
	const notes = note("tags", tagsLeft);
	return { state: { head, branch, upstream, refs }, parcel: { ...parcel, commits, tags }, firstCommit, notes };
}

/** Everything about a repository except its working files. `scratch` must be able to read its objects. */
export async function describeRepository(
	checkout: Checkout,
	scratch: Scratch,
	options: DescribeOptions,
): Promise<Description | undefined> {
	const { root, git, repository } = checkout;
	const { settings, listing, sameMachine } = options;
	if (!repository) return undefined;
	refuseUnmerged(listing.index);
	const rules = await localRules(settings, root, repository);
	const [history, index, sparsePatterns, filtering, ...left] = await together([
		readHistory(checkout, repository, options),
		saveIndex(git, scratch, listing.index, repository.objectFormat),
		readText(join(repository.gitDirectory, "info/sparse-checkout")),
		sameMachine ? undefined : describeFilters(checkout, scratch, settings, listing, rules.attributes),
		sameMachine ? [] : hookNotes(root, repository, settings),
		sameMachine ? [] : settingNotes(checkout, settings),
	]);
	const { remotes, dropped } = carriedRemotes(settings, root);
	const { filters } = filtering ?? {};
	const state: RepositoryState = {
		...history.state,
		...rules,
		remotes,
		config: carriedConfig(settings),
		settings: listSettings(settings).flatMap(([key, value]) =>
			isDataSetting([key, value]) && !/\p{Cc}/u.test(key + value) ? [[key, value]] : [],
		),
		index,
		submodules: listing.submodules,
		sparsePatterns,
		filters: options.start && filters ? { ...filters, unchanged: filters.paths } : filters,
	};
	const remoteNotes = note("remote", sameMachine ? [] : dropped.map(toRaw));
	return { ...history, state, notes: [...(filtering?.notes ?? []), ...remoteNotes, ...history.notes, ...left.flat()] };
}
