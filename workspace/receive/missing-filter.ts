// A filter is a program, and does not travel. Without it git would store a git-crypt secret in clear, so a copy gets a
// stand-in for each required filter that its machine lacks. The stand-in converts only what it has been told of: the
// files that arrived unchanged. Any other content fails, and so does the commit.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Repository } from "../git/checkout.ts";
import type { Git } from "../git/git.ts";
import { type GitSetting, type GitSettings, readText } from "../git/settings.ts";

/** In the git directory. `stored/ID` holds the id of that content's stored form, and `plain/ID` the other way round. */
const FOLDER = "pi-fleet-filter";
const SETTING = "pi-fleet.missingfilter";

const SCRIPT = `# Stands in for a git filter that this machine lacks. Arguments: clean or smudge, and the file's path.
here=$(dirname "$0")
if [ "$1" = clean ]; then
	id=$(git hash-object --stdin) || exit
	[ -f "$here/stored/$id" ] && exec git cat-file blob "$(cat "$here/stored/$id")"
	printf '%s\\n' "$2 has changed, and its git filter is missing on this machine, so it cannot be added, committed or diffed here. Leave it uncommitted: pi-fleet pull brings the change home." >&2
	exit 1
fi
id=$(git hash-object -w --stdin) || exit
[ -f "$here/plain/$id" ] && exec git cat-file blob "$(cat "$here/plain/$id")"
echo "$id" >"$here/stored/$id" && exec git cat-file blob "$id"
`;

export const missingFilters = (settings: GitSettings): string[] => settings.get(SETTING) ?? [];

export const standInSettings = (name: string): GitSetting[] => [
	...["clean", "smudge"].map(
		(step): GitSetting => [
			`filter.${name}.${step}`,
			`sh "$(git rev-parse --git-common-dir)/${FOLDER}/filter" ${step} %f`,
		],
	),
	[`filter.${name}.required`, "true"],
	[SETTING, name],
];

export async function installStandIn(gitDirectory: string, known: { plain: string; stored: string }[]): Promise<void> {
	const folder = join(gitDirectory, FOLDER);
	for (const name of ["stored", "plain"]) await mkdir(join(folder, name), { recursive: true });
	await writeFile(join(folder, "filter"), SCRIPT);
	for (const { plain, stored } of known) {
		await writeFile(join(folder, "stored", plain), stored);
		await writeFile(join(folder, "plain", stored), plain);
	}
}

export const storedIdOf = async ({ commonDirectory }: Repository, plain: string): Promise<string | undefined> =>
	(await readText(join(commonDirectory, FOLDER, "stored", plain))).trim() || undefined;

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
