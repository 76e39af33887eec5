// A throwaway checkout of the merged result, where the hooks and the check run. It gets what a workspace on this
// machine gets: the settings, the included files and the set-up command.

import { constants } from "node:fs";
import { copyFile, mkdir, readlink, realpath, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Confinement } from "../../protocol/sandbox.ts";
import { tagged } from "../../system/process-tags.ts";
import { endProcesses } from "../../system/process-tree.ts";
import { borrowing } from "../git/alternates.ts";
import { requireRepository } from "../git/checkout.ts";
import { Git, together } from "../git/git.ts";
import { present } from "../git/pack.ts";
import { fromRaw, inspector, onDisk, parentOf } from "../git/paths.ts";
import { pathsIn } from "../git/scratch.ts";
import { localRules, machineSettings, readSettings, setting } from "../git/settings.ts";
import { makeScratchFolder, pathsOf } from "../git/trees.ts";
import { inheritFiles, inheritSettings } from "../receive/inherit.ts";
import { SHARED_REFS } from "../receive/receive.ts";
import { fillRepository, initRepository } from "../receive/repository.ts";
import { runSetup } from "../receive/setup.ts";
import { pointIntoCopy } from "../receive/variables.ts";
import { allowedBy, type CopyToConfine, writeGitConfig } from "../sandbox-settings.ts";
import { shallowCommits } from "../snapshot/describe.ts";
import { listIncluded } from "../snapshot/included.ts";
import { listRefs } from "../snapshot/refs.ts";
import { includedGlobs } from "../snapshot/snapshot.ts";
import type { OriginRecord } from "../store/origins.ts";
import { markSandboxed, sandboxFolderOf } from "../store/sandboxed.ts";
import { inStore, keyOf } from "../store/store.ts";
import { fromPart, linkIn, ownerOf } from "../submodules/parts.ts";
import type { Arrival } from "./merge-onto-branch.ts";

const CHECK_OUT = ["read-tree", "--reset", "-u", "--no-recurse-submodules"];

export type Variables = Record<string, string>;

export type ScratchCopy = {
	root: string;
	git: Git;
	env: Variables;
	confinement?: Confinement;
	/** Puts HEAD at `commit`, and the index and the tracked files at `tree`. */
	reset(commit: string | undefined, tree: string): Promise<void>;
};

async function makeRepository(
	store: string,
	arrival: Pick<Arrival, "checkout" | "scratch" | "settings" | "head"> & { branch?: string },
	root: string,
): Promise<void> {
	const { checkout, scratch, head, branch } = arrival;
	const { signal } = scratch.git;
	const source = { ...checkout, repository: requireRepository(checkout) };
	const gitDirectory = join(root, ".git");
	const [machine, refs, shallow, rules] = await together([
		machineSettings(signal),
		listRefs(checkout.git, ...SHARED_REFS),
		shallowCommits(source.repository),
		localRules(arrival.settings, checkout.root, source.repository),
		initRepository(root, scratch, branch, signal).then(() => inheritFiles(store, source, gitDirectory)),
	]);
	const inherited = [...(await inheritSettings(source, root, machine))];
	// The check is of the whole commit, so the copy is never sparse.
	const settings = new Map(inherited.filter(([key]) => !/^(?:core|index)\.sparse/.test(key)));
	const objects = [scratch.objects, ...scratch.borrowed].filter(Boolean).join("\n");
	await fillRepository(gitDirectory, {
		objects,
		parcel: { shallow },
		state: { head, branch, ...rules },
		settings,
		refs,
	});
}

/** Makes a repository for each submodule that the user has. Returns the commit that `tree` records for each folder. */
async function addSubmodules(store: string, { scratch, submodules }: Arrival, tree: string, root: string) {
	const commits = new Map([["", tree]]);
	const added: { folder: string; head: string }[] = [];
	for (const { path, checkout } of submodules) {
		const owner = ownerOf(path, pathsOf(submodules));
		const link = await linkIn(scratch.git, commits.get(owner), fromPart(owner, path));
		const [head] = await present(scratch.git, link ? [link] : []);
		if (!head) continue;
		commits.set(path, head);
		const folder = join(root, fromRaw(path));
		await mkdir(folder, { recursive: true });
		await makeRepository(store, { checkout, scratch, settings: await readSettings(checkout), head }, folder);
		added.push({ folder, head });
	}
	return added;
}

/** Copies the files that `pi-fleet.include` names, and the ignored ones that went with this work. */
async function copyIncluded({ checkout, scratch, settings, submodules }: Arrival, record: OriginRecord, root: string) {
	const travelled = await pathsIn(scratch.git, record.base);
	const inspect = inspector(checkout.root);
	for (const path of await listIncluded(checkout.git, includedGlobs(settings, checkout.root), travelled, submodules)) {
		const [stats, from, to] = [inspect(path), onDisk(checkout.root, path), onDisk(root, path)];
		await mkdir(onDisk(root, parentOf(path)), { recursive: true });
		if (stats?.isSymbolicLink()) await symlink(await readlink(from, "buffer"), to);
		else if (stats?.isFile()) await copyFile(from, to, constants.COPYFILE_FICLONE);
	}
}

/** Works out what the commands in a copy may reach. */
export type Confine = (copy: CopyToConfine) => Promise<Confinement>;

type CopyOptions = { record: OriginRecord; tree: string; env: Variables; hookFolders: string[]; confine?: Confine };

/** From here on the copy is as untrusted as a sandboxed workspace, and git is confined there too. */
async function sandboxCopy({ checkout, scratch, settings }: Arrival, root: string, read: string[], confine: Confine) {
	await markSandboxed({ root });
	const folder = sandboxFolderOf({ root });
	const gitConfig = await writeGitConfig(folder, scratch.git.signal);
	return confine({ root, originals: [checkout.root], folder, read, gitConfig, allowed: allowedBy(settings) });
}

/** Runs `use` in a copy that holds `tree`, and then ends every process that was started there. One at a time for a checkout. */
export async function withScratchCopy<T>(
	store: string,
	arrival: Arrival,
	{ record, tree, env: callerEnv, hookFolders, confine }: CopyOptions,
	use: (copy: ScratchCopy) => Promise<T>,
): Promise<T> {
	const { checkout, scratch, settings } = arrival;
	const { signal } = scratch.git;
	const tag = keyOf("land", store, checkout.root);
	// A supervisor that was killed leaves its check running.
	await endProcesses(tag);
	// The mark of a sandbox counts only in a folder that is laid out as a store's.
	const root = inStore(await realpath(await makeScratchFolder(scratch)), "worktrees", "land", basename(checkout.root));
	await mkdir(root, { recursive: true });
	await makeRepository(store, arrival, root);
	await copyIncluded(arrival, record, root);
	const objects = [scratch.objects, ...scratch.borrowed].filter((folder) => folder !== undefined);
	const git = new Git(root, signal, borrowing(objects));
	async function reset(commit: string | undefined, files: string): Promise<void> {
		if (commit) await git.text(["update-ref", "HEAD", commit]);
		await git.text([...CHECK_OUT, files]);
	}
	const submodules = await addSubmodules(store, arrival, tree, root);
	// A filter may run one of the work's scripts, so the sandbox begins before the first file is checked out.
	const confinement = confine && (await sandboxCopy(arrival, root, [...objects, ...hookFolders], confine));
	await reset(arrival.head, tree);
	for (const { folder, head } of submodules)
		await new Git(folder, signal, borrowing(objects)).text([...CHECK_OUT, head]);

	const place = { root, copiedFrom: checkout.root, origin: checkout };
	const env = tagged(callerEnv, tag);
	try {
		const setup = setting(settings, "pi-fleet.setup");
		await runSetup({ setup, root }, { env: pointIntoCopy(env, place, { always: true }).env, signal, confinement });
		return await use({ root, git, env: pointIntoCopy(env, place).env, confinement, reset });
	} finally {
		await endProcesses(tag);
	}
}
