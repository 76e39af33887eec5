// A workspace that a sandboxed agent has had is untrusted for as long as it exists. A folder beside its root says so.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Workspace } from "../../protocol/workspace.ts";
import { makePrivateDirectory } from "./store.ts";

export const SANDBOX_FOLDER = ".sandbox";

/** It also holds the sandbox's home and temporary files. */
export const sandboxFolderOf = ({ root }: Pick<Workspace, "root">): string => join(dirname(root), SANDBOX_FOLDER);

export const markSandboxed = (workspace: Pick<Workspace, "root">): Promise<void> =>
	makePrivateDirectory(sandboxFolderOf(workspace));

/** The root of the sandboxed workspace that an absolute path is in, in any store. The outermost one counts. */
export function sandboxedRootOf(path: string): string | undefined {
	if (path === dirname(path)) return undefined;
	const isRoot = basename(dirname(dirname(path))) === "worktrees" && existsSync(sandboxFolderOf({ root: path }));
	return sandboxedRootOf(dirname(path)) ?? (isRoot ? path : undefined);
}
