// Builds the folder that an instance will work in, from objects that have been checked.
import { lstat, mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import type { Manifest, RepositoryState } from "../../protocol/workspace.ts";
import { Git, together } from "../git/git.ts";
import { nameSome, nulTerminated, onDisk, paced, parentsOf, toRaw, unlessMissing } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { type GitSettings, machineSettings, setting } from "../git/settings.ts";
import { folded } from "../git/spelling.ts";
import { listEntries, makeScratchFolder } from "../git/trees.ts";
import { restoreIndex } from "../snapshot/staging.ts";
import { inheritFiles, inheritSettings, type SourceCheckout } from "./inherit.ts";
import { ALWAYS_GUARDED, installStandIn, standInSettings } from "./missing-filter.ts";
import { type CopiedRef, carriedSettings, fillRepository, initRepository } from "./repository.ts";

export type WorktreeRequest = {
	store: string;
	root: string;
	/** The object directory that the repository borrows. */
	objects: string;
	manifest: Manifest;
	/** The raw paths of the files. */
	paths: Set<string>;
	/** A checkout on this machine to take settings and hooks from. With `refs`, it is the one that was copied. */
	source?: SourceCheckout;
	refs?: CopiedRef[];
};

/** Work that returns to its origin's machine keeps these as it has them, whatever the origin has. */
const OF_THE_WORK =
	/^(?:branch\.|push\.|core\.sparse|index\.sparse|remote\.(?:pushdefault|.+\.(?:push|promisor|partialclonefilter))$)/;

export async function buildWorktree(scratch: Scratch, request: WorktreeRequest): Promise<void> {
	const { store, root, objects, manifest, source, refs } = request;
	const { parcel, repository: state, subdirectory } = manifest;
	const git = scratch.git.inWorkTree(root);
	const gitDirectory = join(root, ".git");
	await mkdir(root);
	if (await unlessMissing(lstat(join(scratch.directory, "CONFIG"))))
		await refuseCaseCollisions(request.paths, git.signal);
	const [machine] = await together([
		state && machineSettings(git.signal),
		git.text(["read-tree", "--reset", "-u", manifest.files]),
		state &&
			initRepository(root, parcel, state.branch, git.signal).then(
				() => source && inheritFiles(store, source, gitDirectory),
			),
	]);
	for (const path of [toRaw(subdirectory), ...(state?.submodules ?? [])]) await makeDirectory(root, path);
	if (!state || !machine) return;

	const [inherited] = await together([
		source && inheritSettings(source, root, machine),
		restoreIndex(git, scratch, state.index),
	]);
	const taken = [...(inherited ?? [])].filter(([key]) => refs || !OF_THE_WORK.test(key));
	const settings: GitSettings = new Map([...carriedSettings(state), ...taken]);
	const isSet = (key: string) => setting(settings, key) ?? setting(machine, key);
	const missing = [...new Set([ALWAYS_GUARDED, ...(state.filters?.names ?? [])])].filter(
		(name) => !isSet(`filter.${name}.clean`) && !isSet(`filter.${name}.process`),
	);
	for (const [key, value] of missing.flatMap(standInSettings)) settings.set(key, [value]);
	if (missing.length > 0) await standInForFilters(scratch, gitDirectory, manifest.files, state);
	await fillRepository(gitDirectory, { objects, parcel, state, settings, refs: refs ?? state.refs ?? [] });
	await rename(join(scratch.directory, "index"), join(gitDirectory, "index"));
	// This fills the Git LFS store from the files, and lets a later move see which filtered files are unchanged.
	if (state.filters?.paths.length)
		await new Git(root, git.signal, { GIT_DIR: gitDirectory }).text(["update-index", "-q", "--refresh"], {
			allow: [1, 128],
		});
}

async function standInForFilters(scratch: Scratch, gitDirectory: string, files: string, state: RepositoryState) {
	const { paths = [], unchanged = [] } = state.filters ?? {};
	if (paths.length === 0) return installStandIn(gitDirectory, []);
	const [onDisk, staged] = await together([listEntries(scratch, files), listEntries(scratch, state.index.staged)]);
	const known = unchanged.flatMap((path) => {
		const [plain, stored] = [onDisk.get(path)?.id, staged.get(path)?.id];
		return plain && stored ? { plain, stored } : [];
	});
	await installStandIn(gitDirectory, known);
	// `git status` would run the failing filter on a changed file, unless the index has another size on record for it.
	const changed = [...new Set(paths).difference(new Set(unchanged))].filter((path) => staged.has(path));
	const elsewhere = scratch.git.inWorkTree(await makeScratchFolder(scratch));
	await elsewhere.text(["checkout-index", "--index", "-z", "--stdin"], { input: nulTerminated(changed) });
}

/** Where the file system folds names, one of the two files would silently replace the other. */
async function refuseCaseCollisions(paths: Set<string>, signal: AbortSignal): Promise<void> {
	const seen = new Map<string, string>();
	await paced(paths, signal, (path) => {
		const other = seen.get(folded(path));
		if (other) throw new FleetError("name_collision", `This machine cannot hold both ${nameSome([other, path])}.`);
		seen.set(folded(path), path);
	});
}

/** As `mkdir -p`, but never through a symlink. */
async function makeDirectory(root: string, path: string): Promise<void> {
	for (const step of [...parentsOf(path), path]) {
		const stats = await unlessMissing(lstat(onDisk(root, step)));
		if (!stats) await mkdir(onDisk(root, step));
		else if (!stats.isDirectory())
			throw new FleetError("bad_transfer", `The data uses ${nameSome([step])} as a directory, which it is not.`);
	}
}
