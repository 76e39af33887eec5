import { appendFile, mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Parcel, RepositoryState } from "../../protocol/workspace.ts";
import { configEntry } from "../git/config-file.ts";
import { Git } from "../git/git.ts";
import { type GitSettings, listSettings } from "../git/settings.ts";

export type CopiedRef = { name: string; id: string; target?: string };

/** The settings that came with a manifest. */
export function carriedSettings({ config, remotes, branch, upstream, settings = [] }: RepositoryState): GitSettings {
	const entries: (readonly [string, string | undefined])[] = [...Object.entries(config)];
	for (const { name, url, pushUrl } of remotes) {
		entries.push([`remote.${name}.url`, url], [`remote.${name}.pushurl`, pushUrl]);
		entries.push([`remote.${name}.fetch`, `+refs/heads/*:refs/remotes/${name}/*`]);
	}
	if (branch && upstream && remotes.some(({ name }) => name === upstream.remote))
		entries.push(
			[`branch.${branch}.remote`, upstream.remote],
			[`branch.${branch}.merge`, `refs/heads/${upstream.branch}`],
		);
	const groups = Map.groupBy([...entries, ...settings], ([key]) => key);
	return new Map([...groups].map(([key, values]) => [key, values.flatMap(([, value]) => value ?? [])]));
}

/** Makes `root` a repository of its own. Linked worktrees would share their branches, and no two could be on the same. */
export async function initRepository(
	root: string,
	{ objectFormat }: Pick<Parcel, "objectFormat">,
	branch = "main",
	signal: AbortSignal,
) {
	const isolated = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_DEFAULT_REF_FORMAT: "files" };
	const git = new Git(root, signal, { GIT_DIR: join(root, ".git"), ...isolated });
	await git.text(["init", "--quiet", "--template=", `--object-format=${objectFormat}`, `--initial-branch=${branch}`]);
}

type Contents = {
	objects: string;
	parcel: Pick<Parcel, "shallow">;
	state: Pick<RepositoryState, "head" | "branch" | "upstream" | "exclude" | "attributes" | "sparsePatterns">;
	settings: GitSettings;
	refs: CopiedRef[];
};

/** Gives a new repository everything but an index. It borrows the object directory `objects`. */
export async function fillRepository(gitDirectory: string, { objects, parcel, state, settings, refs }: Contents) {
	const { head, branch, upstream } = state;
	const ids = new Map(refs.flatMap(({ name, id, target }) => (target ? [] : [[name, id]])));
	if (upstream) ids.set(`refs/remotes/${upstream.remote}/${upstream.branch}`, upstream.commit);
	if (branch && head) ids.set(`refs/heads/${branch}`, head);
	const files = {
		"objects/info/alternates": `${objects}\n`,
		"info/exclude": state.exclude,
		"info/attributes": state.attributes,
		"info/sparse-checkout": state.sparsePatterns,
		shallow: parcel.shallow.map((id) => `${id}\n`).join(""),
		// One file takes no longer for ten thousand tags than for one. git sorts it when it reads it.
		"packed-refs": [...ids].map(([name, id]) => `${id} ${name}\n`).join(""),
		...Object.fromEntries(refs.flatMap(({ name, target }) => (target ? [[name, `ref: ${target}\n`]] : []))),
		HEAD: !branch && head ? `${head}\n` : undefined,
	};
	for (const [name, text] of Object.entries(files)) {
		if (!text) continue;
		await mkdir(dirname(join(gitDirectory, name)), { recursive: true });
		await writeFile(join(gitDirectory, name), text);
	}
	await appendFile(join(gitDirectory, "config"), listSettings(settings).map(configEntry).join(""));
}
