import { appendFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Parcel, RepositoryState } from "../../protocol/workspace.ts";
import { Git } from "../git/git.ts";

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&")}"`;

/** The schema keeps control characters out of every name and value, so none can start a line of its own. */
function configText({ config, remotes, branch, upstream }: RepositoryState): string {
	const entries: [section: string, key: string, value: string | undefined][] = [];
	for (const [name, value] of Object.entries(config)) {
		const [section = "", key = ""] = name.split(".");
		entries.push([section, key, value]);
	}
	for (const { name, url, pushUrl } of remotes) {
		const section = `remote ${quoted(name)}`;
		entries.push([section, "url", url], [section, "pushurl", pushUrl]);
		entries.push([section, "fetch", `+refs/heads/*:refs/remotes/${name}/*`]);
	}
	if (branch && upstream && remotes.some(({ name }) => name === upstream.remote)) {
		const section = `branch ${quoted(branch)}`;
		entries.push([section, "remote", upstream.remote], [section, "merge", `refs/heads/${upstream.branch}`]);
	}
	return entries
		.map(([section, key, value]) => (value === undefined ? "" : `[${section}]\n\t${key} = ${quoted(value)}\n`))
		.join("");
}

/**
 * Makes `root` a repository of its own that borrows the cache's objects, with everything but an index.
 * Linked worktrees would share their branches and settings, and no two could be on the same branch.
 */
export async function createRepository(
	root: string,
	cacheObjects: string,
	{ objectFormat, shallow }: Parcel,
	state: RepositoryState,
	signal: AbortSignal,
): Promise<void> {
	const { head, branch, upstream } = state;
	const directory = join(root, ".git");
	const git = new Git(root, signal, { GIT_DIR: directory, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" });
	const format = `--object-format=${objectFormat}`;
	await git.text(["init", "--quiet", "--template=", format, `--initial-branch=${branch ?? "main"}`]);

	await mkdir(join(directory, "info"));
	await writeFile(join(directory, "objects/info/alternates"), `${cacheObjects}\n`);
	await appendFile(join(directory, "config"), configText(state));
	const files = {
		"info/exclude": state.exclude,
		"info/attributes": state.attributes,
		shallow: shallow.map((id) => `${id}\n`).join(""),
	};
	for (const [name, text] of Object.entries(files)) if (text) await writeFile(join(directory, name), text);

	const refs = {
		[branch ? `refs/heads/${branch}` : "HEAD"]: head,
		...(upstream && { [`refs/remotes/${upstream.remote}/${upstream.branch}`]: upstream.commit }),
	};
	const input = Object.entries(refs).flatMap(([name, commit]) => (commit ? `update ${name}\0${commit}\0\0` : []));
	await git.text(["update-ref", "--no-deref", "-z", "--stdin"], { input: input.join(""), failure: "bad_transfer" });
}
