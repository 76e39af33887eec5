import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ObjectFormat } from "../../protocol/workspace.ts";
import { makeTemporary, randomKey, removeTree } from "../store/store.ts";
import { borrowing } from "./alternates.ts";
import { Git, together } from "./git.ts";

export type ScratchOptions = {
	objectFormat: ObjectFormat;
	/** Where new objects go. By default they vanish with the scratch repository. */
	objects?: string;
	/** Object directories to read from. */
	borrow?: (string | undefined)[];
	shallow?: string[];
};

/**
 * A throwaway repository that reads none of the user's settings and overrides every attribute that converts a file.
 * Here a blob is exactly the bytes on disk, and no content can make git run a program.
 */
export type Scratch = {
	directory: string;
	objectFormat: ObjectFormat;
	objects: string;
	borrowed: (string | undefined)[];
	git: Git;
};

const VERBATIM = "* -text -eol -filter -ident -working-tree-encoding !diff !merge\n";

const configFor = (objectFormat: ObjectFormat): string => `[core]
	repositoryFormatVersion = 1
	attributesFile = /dev/null
	protectHFS = true
	quotePath = false
	bigFileThreshold = 64m
[extensions]
	objectFormat = ${objectFormat}
[checkout]
	workers = 0
[merge]
	directoryRenames = false
`;

export const OUR_EMAIL = "pi-fleet@localhost";

/** Fixed, so that the same files always make the same commit and are never sent twice. */
const IDENTITY = Object.fromEntries(
	["AUTHOR", "COMMITTER"].flatMap((role) => [
		[`GIT_${role}_NAME`, "pi-fleet"],
		[`GIT_${role}_EMAIL`, OUR_EMAIL],
		[`GIT_${role}_DATE`, "@1000000000 +0000"],
	]),
);

async function openScratch(directory: string, options: ScratchOptions, signal: AbortSignal): Promise<Scratch> {
	const { objectFormat, objects = join(directory, "objects"), borrow = [], shallow = [] } = options;
	await together(["refs", "info", "objects/pack"].map((name) => mkdir(join(directory, name), { recursive: true })));
	await together([
		writeFile(join(directory, "HEAD"), "ref: refs/heads/scratch\n"),
		writeFile(join(directory, "config"), configFor(objectFormat)),
		writeFile(join(directory, "info/attributes"), VERBATIM),
		shallow.length > 0 && writeFile(join(directory, "shallow"), `${shallow.join("\n")}\n`),
	]);
	const git = new Git(directory, signal, {
		GIT_DIR: directory,
		GIT_OBJECT_DIRECTORY: objects,
		GIT_CONFIG_GLOBAL: "/dev/null",
		GIT_CONFIG_NOSYSTEM: "1",
		...borrowing(borrow),
		...IDENTITY,
	});
	return { directory, objectFormat, objects, borrowed: borrow, git };
}

export async function withScratch<T>(
	store: string,
	options: ScratchOptions,
	signal: AbortSignal,
	work: (scratch: Scratch) => Promise<T>,
): Promise<T> {
	const directory = await makeTemporary(store);
	try {
		return await work(await openScratch(directory, options, signal));
	} finally {
		await removeTree(directory);
	}
}

/** Streams one command's output from a scratch repository, which exists only while the stream is being read. */
export async function* streamFromScratch(
	store: string,
	options: ScratchOptions,
	signal: AbortSignal,
	command: { args: string[]; input?: string },
): AsyncGenerator<Buffer> {
	const directory = await makeTemporary(store);
	try {
		const { git } = await openScratch(directory, options, signal);
		yield* git.stream(command.args, command);
	} finally {
		await removeTree(directory);
	}
}

/** The same scratch repository, able to read more object directories. */
export function alsoReading(scratch: Scratch, ...objects: (string | undefined)[]): Scratch {
	const borrowed = [...scratch.borrowed, ...objects];
	return { ...scratch, borrowed, git: scratch.git.with(borrowing(borrowed)) };
}

export const withNewIndex = ({ git, directory }: Scratch): Git =>
	git.with({ GIT_INDEX_FILE: join(directory, `index-${randomKey()}`) });

export const commitTree = (git: Git, tree: string, parents: string[] = [], message = "Snapshot"): Promise<string> =>
	git.text(["commit-tree", "-m", message, ...parents.flatMap((parent) => ["-p", parent]), tree]);

export const treeOf = (git: Git, commit: string): Promise<string> => git.text(["rev-parse", `${commit}^{tree}`]);

export const pathsIn = (git: Git, commit: string): Promise<string[]> =>
	git.records(["ls-tree", "-r", "-z", "--name-only", commit]);
