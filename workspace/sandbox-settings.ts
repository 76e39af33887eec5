// What git's settings say about a sandbox. An agent can write its workspace's settings, so those are never read.
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Allowed } from "../protocol/sandbox.ts";
import { isDataSetting, type Workspace } from "../protocol/workspace.ts";
import { sandboxedRootOf } from "../system/sandbox/mark.ts";
import { checkoutAt, exists } from "./git/checkout.ts";
import { configEntry } from "./git/config-file.ts";
import { type GitSettings, listSettings, machineSettings, readSettings } from "./git/settings.ts";
import { cacheObjects } from "./snapshot/work.ts";
import { readOrigin } from "./store/origins.ts";
import { sandboxFolderOf } from "./store/sandboxed.ts";

export const ALLOWING_SETTINGS: Record<keyof Allowed, string> = {
	hosts: "pi-fleet.sandboxHost",
	read: "pi-fleet.sandboxRead",
	write: "pi-fleet.sandboxWrite",
	variables: "pi-fleet.sandboxVariable",
};
const KINDS = Object.keys(ALLOWING_SETTINGS) as (keyof Allowed)[];
const IDENTITY_OR_LFS = /^(?:user\.(?:name|email)|filter\.lfs\.\w+|core\.(?:autocrlf|eol))$/;

/** A copy to run commands in. */
export type CopyToConfine = {
	root: string;
	/** The checkouts that it was made from. */
	originals: string[];
	/** For the sandbox's own files. */
	folder: string;
	/** What the copy needs from outside its root. */
	read: string[];
	allowed: Allowed;
	gitConfig: string;
};

export function allowedBy(settings: GitSettings, carried?: Allowed): Allowed {
	const valuesOf = (kind: keyof Allowed) =>
		[...(carried?.[kind] ?? []), ...(settings.get(ALLOWING_SETTINGS[kind].toLowerCase()) ?? [])]
			.map((value) => value.trim())
			.filter(Boolean);
	return Object.fromEntries(KINDS.map((kind) => [kind, [...new Set(valuesOf(kind))]])) as Allowed;
}

/** The origin's settings as they are now, if it is on this machine. Otherwise those that travelled, and this machine's. */
export async function allowedFor(store: string, { origin, allowed }: Workspace, signal: AbortSignal): Promise<Allowed> {
	const root = (await readOrigin(store, origin.id))?.root;
	const isHere = root !== undefined && !sandboxedRootOf(root) && (await exists(root));
	if (isHere) return allowedBy(await readSettings(await checkoutAt(store, root, signal)));
	return allowedBy(await machineSettings(signal), allowed);
}

/** What travels with a snapshot of the checkout at `root`. Undefined when nothing more is allowed. */
export async function allowedToCarry(
	store: string,
	{ root, settings, continues }: { root: string; settings: GitSettings; continues?: Workspace },
	signal: AbortSignal,
): Promise<Allowed | undefined> {
	if (!continues && sandboxedRootOf(root)) return undefined;
	const allowed = continues ? await allowedFor(store, continues, signal) : allowedBy(settings);
	return KINDS.some((kind) => allowed[kind].length > 0) ? allowed : undefined;
}

/** The user's own file may hold tokens, so a sandbox gets the identity and the plain settings from it. */
export async function writeGitConfig(folder: string, signal: AbortSignal): Promise<string> {
	const file = join(folder, "gitconfig");
	const settings = listSettings(await machineSettings(signal));
	const harmless = settings.filter((one) => isDataSetting(one) || IDENTITY_OR_LFS.test(one[0]));
	await writeFileAtomic(file, harmless.map(configEntry).join(""), { mode: 0o600, fsync: false });
	return file;
}

export async function describeForSandbox(store: string, workspace: Workspace): Promise<CopyToConfine> {
	const { signal } = new AbortController();
	const { root, cache, copiedFrom, origin } = workspace;
	const folder = sandboxFolderOf(workspace);
	const read = [cacheObjects(store, cache), join(dirname(root), "AGENTS.md")];
	const [allowed, gitConfig] = await Promise.all([
		allowedFor(store, workspace, signal),
		writeGitConfig(folder, signal),
	]);
	return { root, originals: copiedFrom ? [copiedFrom, origin.root] : [], folder, read, allowed, gitConfig };
}
