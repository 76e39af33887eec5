// Marks a workspace as sandboxed, and says what such a workspace may name outside itself.
import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import type { Workspace } from "../../protocol/workspace.ts";
import { ignoring } from "../../system/sandbox/files.ts";
import { PROGRESS_FILE, SANDBOX_FOLDER, sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { unlessMissing } from "../git/paths.ts";
import { inStore, makePrivateDirectory } from "./store.ts";
import { unshareLfsObjects } from "./unshare-lfs.ts";

/** It also holds the sandbox's home and temporary files. */
export const sandboxFolderOf = ({ root }: Pick<Workspace, "root">): string => join(dirname(root), SANDBOX_FOLDER);

/** In that folder, the one that the sandbox can write, and the state directory of a pi-fleet that runs inside. */
export const INNER_FOLDERS = { private: "private", state: "fleet" };

/** From a root, the `removed` folder of the store that the sandbox sees. It holds what isolated subagents left. */
export const SUBAGENT_WORK = join(
	"..",
	SANDBOX_FOLDER,
	INNER_FOLDERS.private,
	INNER_FOLDERS.state,
	"workspaces/removed",
);

/** Each patch has a folder of its own, so that no task's large files can take it with them. */
export async function listSubagentWork(root: string): Promise<string[]> {
	const listed = reach(join(root, SUBAGENT_WORK), (folder) => readdir(folder, "latin1"));
	// The agent may have put a file or a link in the folder's place.
	return ((await listed.catch(ignoring("ENOENT", "ENOTDIR"))) ?? []).map((name) => `${SUBAGENT_WORK}/${name}`);
}

/** Call before anything of the agent's runs in the workspace. A second call does nothing. */
export async function markSandboxed(workspace: Pick<Workspace, "root">): Promise<void> {
	if (existsSync(sandboxFolderOf(workspace))) return;
	await unshareLfsObjects(workspace.root);
	await makePrivateDirectory(sandboxFolderOf(workspace));
}

export const storeOf = (root: string): string => resolve(root, "../../..");

const NamesCache = z.object({ cache: z.string() });

/** The object directory that a sandboxed workspace borrows. Its own `alternates` file is the agent's to write. */
export async function cacheOfSandboxed(root: string): Promise<string | undefined> {
	const text = await unlessMissing(readFile(join(dirname(root), PROGRESS_FILE), "utf8"));
	return text && inStore(storeOf(root), "caches", NamesCache.parse(JSON.parse(text)).cache, "objects");
}

/** Whether the checkout at `root` may send pi-fleet to `path`, as by a setting. A sandboxed one may not leave itself. */
export function mayName(root: string, path: string): boolean {
	const sandboxed = sandboxedRootOf(root);
	return !sandboxed || sandboxedRootOf(resolve(root, path)) === sandboxed;
}
