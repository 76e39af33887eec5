// What another machine does not get of a repository, and the filters that it must not do without.
import { join, resolve } from "node:path";
import { CarriedConfig, isDataSetting, type Note, RefName, type RepositoryState } from "../../protocol/workspace.ts";
import { readFilters } from "../git/attributes.ts";
import type { Checkout, Repository } from "../git/checkout.ts";
import { toRaw } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import {
	type GitSettings,
	listSettings,
	machineSettings,
	ownSettings,
	requiredFilters,
	setting,
} from "../git/settings.ts";
import { note } from "../notes.ts";
import { ALWAYS_GUARDED } from "../receive/missing-filter.ts";
import { mayName } from "../store/sandboxed.ts";
import { namesIn } from "../store/store.ts";
import type { OwnListing } from "./files.ts";
import { findUntouched } from "./unchanged.ts";

/** Settings that git writes for itself, that travel in another form, or that another note covers. */
const UNREMARKABLE =
	/^(?:core\.(?:repositoryformatversion|bare|logallrefupdates|worktree|ignorecase|precomposeunicode|hookspath|excludesfile|attributesfile)$|remote\..+\.(?:url|pushurl|fetch)$|(?:branch|submodule|extensions|include|includeif|filter|lfs|index|pi-fleet)\.)/;

export async function settingNotes({ git }: Checkout, settings: GitSettings): Promise<Note[]> {
	const own = listSettings(ownSettings(settings, await machineSettings(git.signal)));
	const left = own.filter(
		(entry) => !isDataSetting(entry) && !UNREMARKABLE.test(entry[0]) && !(entry[0] in CarriedConfig.shape),
	);
	const signing = setting(settings, "commit.gpgsign") === "true" ? ["commit.gpgsign"] : [];
	// The middle of a key may be a URL with a token in it.
	const keys = [...left.map(([key]) => key.replace(/\..*\./s, ".*.")), ...signing];
	return note("settings", [...new Set(keys)].map(toRaw));
}

export async function hookNotes(root: string, { commonDirectory }: Repository, settings: GitSettings): Promise<Note[]> {
	const folder = resolve(root, setting(settings, "core.hookspath") ?? join(commonDirectory, "hooks"));
	const hooks = (mayName(root, folder) ? await namesIn(folder) : []).filter((name) =>
		/^[a-z]+(?:-[a-z]+)+$/.test(name),
	);
	return note("hooks", hooks);
}

export async function describeFilters(
	checkout: Checkout,
	scratch: Scratch,
	settings: GitSettings,
	{ sizes }: OwnListing,
	localAttributes: string,
): Promise<{ filters?: RepositoryState["filters"]; notes: Note[] }> {
	if (!localAttributes && !sizes.keys().some((path) => path.endsWith(".gitattributes"))) return { notes: [] };
	const used = await readFilters(checkout, [...sizes.keys()]);
	const using = (picks: (name: string) => boolean) => [...used].flatMap(([path, name]) => (picks(name) ? path : []));
	const lfs = using((name) => name === "lfs");
	// Git LFS is set up for every repository of a machine, and the other for every copy, whether or not they are used.
	const inUse = new Set(used.values());
	const names = requiredFilters(settings).filter(
		(name) => RefName.safeParse(name).success && (inUse.has(name) || (name !== "lfs" && name !== ALWAYS_GUARDED)),
	);
	const paths = using((name) => names.includes(name));
	const untouched = paths.length > 0 ? await findUntouched(checkout, scratch) : new Set();
	return {
		filters: names.length > 0 ? { names, paths, unchanged: paths.filter((path) => untouched.has(path)) } : undefined,
		notes: [
			...note("lfs", lfs),
			...note(
				"filter",
				using((name) => name !== "lfs"),
			),
		],
	};
}
