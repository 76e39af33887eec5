// What a copy takes straight from a checkout on the same machine. None of this is in a manifest, so none of it can come
// from another machine: settings and hooks name programs.
import { cp, lstat, readdir } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { MIB } from "../../protocol/limits.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { type Checkout, exists, type Repository } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { toRaw, unlessMissing } from "../git/paths.ts";
import { type GitSettings, lfsObjects, ownSettings, readSettings, setting } from "../git/settings.ts";
import { copyTree } from "../store/copy-tree.ts";
import { measure } from "../store/measure.ts";
import { linkLfsObjects } from "./link-objects.ts";

export type SourceCheckout = Checkout & { repository: Repository };

/** These describe the source's own folder or disk. An included file's settings are listed in their own right. */
const NOT_INHERITED =
	/^(?:core\.(?:repositoryformatversion|bare|worktree|filemode|symlinks|ignorecase|precomposeunicode)$|extensions\.|include(?:if)?\.|remote\..+\.mirror$|lfs\.storage$)/;

/** The folders of git's own and of Git LFS. Any other is some tool's, such as git-crypt's keys. */
const GIT_FOLDERS = /^(?:branches|hooks|info|lfs|logs|modules|objects|refs|reftable|worktrees|fsmonitor--daemon)$/;
const MAX_TOOL_FOLDER_BYTES = MIB;

/** Reads the source's settings. `root` is the copy's, and already has its files. */
export async function inheritSettings(
	source: SourceCheckout,
	root: string,
	machine: GitSettings,
): Promise<GitSettings> {
	const all = await readSettings(source);
	const settings: GitSettings = new Map([...ownSettings(all, machine)].filter(([key]) => !NOT_INHERITED.test(key)));
	for (const [key, values] of settings) {
		const anchored = (url: string) => (url.includes(":") || url.startsWith("~") ? url : resolve(source.root, url));
		if (/^remote\..+\.(?:push)?url$/.test(key)) settings.set(key, values.map(anchored));
	}
	const promisor = setting(all, "extensions.partialclone");
	if (promisor) settings.set(`remote.${promisor}.promisor`, ["true"]);
	// Husky keeps its hooks in an ignored folder.
	const hooks = setting(all, "core.hookspath");
	if (hooks && !isAbsolute(hooks) && !hooks.startsWith("~") && !(await exists(join(root, hooks))))
		settings.set("core.hookspath", [resolve(source.root, hooks)]);
	return settings;
}

/** Copies the source's hooks and its tools' folders into `gitDirectory`, and shares its Git LFS objects. */
export async function inheritFiles(store: string, source: SourceCheckout, gitDirectory: string): Promise<void> {
	const { commonDirectory } = source.repository;
	const filter = async (path: string) => {
		const stats = await lstat(path);
		return !path.endsWith(".sample") && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink());
	};
	// The stand-in for a filter is written into one of these folders, and must meet no link of a sandbox's there.
	const copy = (name: string) =>
		sandboxedRootOf(commonDirectory)
			? copyTree(commonDirectory, toRaw(name), gitDirectory, { links: name === "hooks" })
			: unlessMissing(cp(join(commonDirectory, name), join(gitDirectory, name), { recursive: true, filter }));
	const entries = await reach(commonDirectory, (folder) => readdir(folder, { withFileTypes: true }));
	const tools = entries.filter((entry) => entry.isDirectory() && !GIT_FOLDERS.test(entry.name));
	const lfs = lfsObjects(await readSettings(source), source);
	await together([
		copy("hooks"),
		linkLfsObjects(store, lfs, join(gitDirectory, "lfs/objects"), source.git.signal),
		...tools.map(async ({ name }) => {
			const { bytes } = await measure(join(commonDirectory, name), MAX_TOOL_FOLDER_BYTES);
			if (bytes <= MAX_TOOL_FOLDER_BYTES) await copy(name);
		}),
	]);
}
