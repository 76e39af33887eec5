// A filter is a program, and does not travel. Without it git would store a git-crypt secret in clear, so a copy gets a
// stand-in for each required filter that its machine lacks. The stand-in converts only what it has been told of: the
// files that arrived unchanged. Any other content fails, and so does the commit.
import { join } from "node:path";
import { makeFolders, writeAnew } from "../../system/sandbox/files.ts";
import type { Repository } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { type GitSetting, type GitSettings, readText } from "../git/settings.ts";
import type { TreeChange } from "../git/trees.ts";
import { namesIn } from "../store/store.ts";

/** In the git directory. `stored/ID` holds the id of that content's stored form, and `plain/ID` the other way round. */
const FOLDER = "pi-fleet-filter";
/** Every copy that lacks this filter gets the stand-in, in case its instance pulls a commit that starts to use it. */
export const ALWAYS_GUARDED = "git-crypt";

const SCRIPT = `# Stands in for a git filter that this machine lacks. Arguments: clean or smudge, and the file's path.
here=$(dirname "$0")
if [ "$1" = clean ]; then
	id=$(git hash-object --stdin) || exit
	[ -f "$here/stored/$id" ] && exec git cat-file blob "$(cat "$here/stored/$id")"
	[ "$id" = "$(git rev-parse --quiet --verify ":0:$2")" ] && exec git cat-file blob "$id"
	printf '%s\\n' "$2 has changed, and its git filter is missing on this machine, so it cannot be added, committed or diffed here. Leave it uncommitted: pi-fleet pull brings the change home." >&2
	exit 1
fi
id=$(git hash-object -w --stdin) || exit
[ -f "$here/plain/$id" ] && exec git cat-file blob "$(cat "$here/plain/$id")"
echo "$id" >"$here/stored/$id" && exec git cat-file blob "$id"
`;

export const missingFilters = (settings: GitSettings): string[] =>
	[...settings].flatMap(
		([key, values]) => (values.at(-1)?.includes(FOLDER) && /^filter\.(.+)\.clean$/.exec(key)?.[1]) || [],
	);

export const standInSettings = (name: string): GitSetting[] => [
	...["clean", "smudge"].map(
		(step): GitSetting => [
			`filter.${name}.${step}`,
			`sh "$(git rev-parse --git-common-dir)/${FOLDER}/filter" ${step} %f`,
		],
	),
	[`filter.${name}.required`, "true"],
];

export async function installStandIn(gitDirectory: string, known: { plain: string; stored: string }[]): Promise<void> {
	const folder = join(gitDirectory, FOLDER);
	for (const name of ["stored", "plain"]) await makeFolders(join(folder, name));
	await writeAnew(join(folder, "filter"), SCRIPT);
	for (const { plain, stored } of known) {
		await writeAnew(join(folder, "stored", plain), stored);
		await writeAnew(join(folder, "plain", stored), plain);
	}
}

export const storedIdOf = async ({ commonDirectory }: Repository, plain: string): Promise<string | undefined> =>
	(await readText(join(commonDirectory, FOLDER, "stored", plain))).trim() || undefined;

/** The changes that are only git's stored form of a file, which the stand-in had to check out as it was. */
export async function findStoredForms(
	repository: Repository | undefined,
	changes: TreeChange[],
): Promise<TreeChange[]> {
	const known = new Set(repository && (await namesIn(join(repository.commonDirectory, FOLDER, "stored"))));
	const found: TreeChange[] = [];
	for (const change of changes) {
		const { id = "" } = change.to ?? {};
		if (repository && known.has(id) && (await storedIdOf(repository, id)) === id) found.push(change);
	}
	return found;
}

/** The settings that make git take the files of these filters as they are on disk. */
const bypassSettings = (names: string[]): GitSetting[] =>
	names.flatMap((name) => [
		...["clean", "smudge", "process"].map((key): GitSetting => [`filter.${name}.${key}`, ""]),
		[`filter.${name}.required`, "false"],
	]);

/** The same, as flags for a command that a person or a model will paste. Each is followed by a space. */
export const bypassFlags = (names: string[]): string =>
	bypassSettings(names.filter((name) => /^[\w.-]+$/.test(name)))
		.map(([key, value]) => `-c ${key}=${value} `)
		.join("");

export const withoutFilters = (git: Git, names: string[]): Git => git.withSettings(bypassSettings(names));
