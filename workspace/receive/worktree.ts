// Builds the folder that an instance will work in, from objects that have been checked.

import { lstat, mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import type { Manifest, RepositoryState } from "../../protocol/workspace.ts";
import { borrowing } from "../git/alternates.ts";
import { Git, together } from "../git/git.ts";
import { fromRaw, nameSome, nulTerminated, onDisk, paced, parentsOf, toRaw, unlessMissing } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { type GitSettings, machineSettings, setting } from "../git/settings.ts";
import { folded } from "../git/spelling.ts";
import { listEntries, makeScratchFolder, pathsOf } from "../git/trees.ts";
import { restoreIndex } from "../snapshot/staging.ts";
import { markSandboxed } from "../store/sandboxed.ts";
import { ownerOf, partOf, pathsOfPart } from "../submodules/parts.ts";
import { checkOutCloning } from "./clone-folders.ts";
import { inheritFiles, inheritSettings, type SourceCheckout } from "./inherit.ts";
import { ALWAYS_GUARDED, installStandIn, standInSettings } from "./missing-filter.ts";
import { type CopiedRef, carriedSettings, fillRepository, initRepository } from "./repository.ts";

/** For each part, a checkout on this machine to take settings and hooks from. With `refs`, it is the one that was copied. */
export type Sources = Map<string, { checkout: SourceCheckout; refs?: CopiedRef[] }>;

export type WorktreeRequest = {
	store: string;
	root: string;
	/** The object directory that the repository borrows. */
	objects: string;
	manifest: Manifest;
	/** The raw paths of the files. */
	paths: Set<string>;
	sources: Sources;
	/** The sources are sandboxed, so their settings and hooks are an agent's. The copy is then marked too. */
	isSandboxed: boolean;
};

/** Work that returns to its origin's machine keeps these as it has them, whatever the origin has. */
const OF_THE_WORK =
	/^(?:branch\.|push\.|core\.sparse|index\.sparse|remote\.(?:pushdefault|.+\.(?:push|promisor|partialclonefilter))$)/;

export async function buildWorktree(scratch: Scratch, request: WorktreeRequest): Promise<void> {
	const { root, manifest } = request;
	await mkdir(root);
	if (await unlessMissing(lstat(join(scratch.directory, "CONFIG"))))
		await refuseCaseCollisions(request.paths, scratch.git.signal);
	const inner = (manifest.submodules ?? []).filter(({ repository }) => repository);
	const paths = pathsOf(inner);
	const filtered: string[] = [];
	// Outer ones come first, so that a symlink in the way of a submodule is there to be refused.
	for (const { path, repository } of [
		{ path: "", repository: manifest.repository },
		...inner.toSorted((a, b) => (a.path < b.path ? -1 : 1)),
	]) {
		if (toRaw(fromRaw(path)) !== path)
			throw new FleetError("bad_transfer", "The data names a submodule in bytes that are not UTF-8.");
		if (path) await makeDirectory(root, path);
		const files = await partOf(scratch, manifest.files, path, paths);
		const folders = pathsOfPart(path, manifest.folders ?? [], paths);
		const holds = inner.flatMap((one) => (ownerOf(one.path, paths) === path ? one.name : []));
		await buildPart(scratch, request, { path, state: repository, files, folders, holds });
		if (repository?.filters?.paths.length) filtered.push(join(root, fromRaw(path)));
	}
	await makeDirectory(root, toRaw(manifest.subdirectory));
	// No git has read the copy's settings up to here.
	if (request.isSandboxed) await markSandboxed({ root });
	for (const folder of filtered) await refreshIndex(folder, request.objects, scratch.git.signal);
}

/** Fills the Git LFS store from the files, and lets a later move see which filtered files are unchanged. */
async function refreshIndex(root: string, objects: string, signal: AbortSignal): Promise<void> {
	const git = new Git(root, signal, { GIT_DIR: join(root, ".git"), ...borrowing([objects]) });
	await git.text(["update-index", "-q", "--refresh"], { allow: [1, 128] });
}

/** `holds` are the names of the submodules that are built in it. */
type Part = { path: string; state: RepositoryState | undefined; files: string; folders: string[]; holds: string[] };

/** A submodule keeps its repository in its own folder, so no name from the sender becomes a path in `.git`. */
async function buildPart(scratch: Scratch, request: WorktreeRequest, part: Part): Promise<void> {
	const { store, objects } = request;
	const { state, files, folders } = part;
	const { checkout: source, refs } = request.sources.get(part.path) ?? {};
	const parcel = { ...request.manifest.parcel, ...(state?.shallow && { shallow: state.shallow }) };
	const root = join(request.root, fromRaw(part.path));
	const git = scratch.git.inWorkTree(root);
	const gitDirectory = join(root, ".git");
	const [machine] = await together([
		state && machineSettings(git.signal),
		source && refs && folders.length > 0
			? checkOutCloning(git, files, source.root, folders)
			: git.text(["read-tree", "--reset", "-u", files]),
		state &&
			initRepository(root, parcel, state.branch, git.signal).then(
				() => source && inheritFiles(store, source, gitDirectory),
			),
	]);
	for (const path of state?.submodules ?? []) await makeDirectory(root, path);
	if (!state || !machine) return;

	const [inherited] = await together([
		source && inheritSettings(source, root, machine),
		restoreIndex(git, scratch, state.index),
	]);
	const taken = [...(inherited ?? [])].filter(([key]) => refs || !OF_THE_WORK.test(key));
	const settings: GitSettings = new Map([...carriedSettings(state), ...taken]);
	for (const name of part.holds) settings.set(`submodule.${name}.active`, ["true"]);
	const isSet = (key: string) => setting(settings, key) ?? setting(machine, key);
	const missing = [...new Set([ALWAYS_GUARDED, ...(state.filters?.names ?? [])])].filter(
		(name) => !isSet(`filter.${name}.clean`) && !isSet(`filter.${name}.process`),
	);
	for (const [key, value] of missing.flatMap(standInSettings)) settings.set(key, [value]);
	if (missing.length > 0) await standInForFilters(scratch, gitDirectory, files, state);
	await fillRepository(gitDirectory, { objects, parcel, state, settings, refs: refs ?? state.refs ?? [] });
	await rename(join(scratch.directory, "index"), join(gitDirectory, "index"));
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
