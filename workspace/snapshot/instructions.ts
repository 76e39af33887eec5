// Pi reads instruction files from the working directory upwards. A copy has other folders above it, so what lay above
// the original travels with it, and is written to the folder that holds the copy's root.
import { readFile, realpath, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import { MIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { INSTRUCTION_FILES, Instructions } from "../../protocol/workspace.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { below, type Checkout } from "../git/checkout.ts";
import { parentsOf, toRaw, unlessMissing } from "../git/paths.ts";
import { readText } from "../git/settings.ts";
import { inStore } from "../store/store.ts";

const SAVED_FILE = ".instructions.json";
const WRITTEN_FILE = "AGENTS.md";
export const INSTRUCTION_FILES_BESIDE_ROOT = [SAVED_FILE, WRITTEN_FILE];

async function findIn(folder: string): Promise<string | undefined> {
	for (const name of INSTRUCTION_FILES) {
		// Pi passes over a folder that it may not read.
		const stats = await reach(join(folder, name), (file) => stat(file)).catch(() => undefined);
		if (stats?.isFile()) return name;
	}
	return undefined;
}

const foldersAbove = (path: string): string[] => (path === "/" ? [] : [...foldersAbove(dirname(path)), dirname(path)]);

async function readAbove(root: string, skipped?: string): Promise<Instructions> {
	const instructions: Instructions = [];
	for (const folder of foldersAbove(root)) {
		const name = folder !== skipped && (await findIn(folder));
		if (!name) continue;
		const path = join(folder, name);
		if ((await reach(path, (file) => stat(file))).size > MIB)
			throw new FleetError("too_large", `${oneLine(path)} is over the limit of 1 MiB for an instruction file.`);
		instructions.push({ path, text: new TextDecoder().decode(await reach(path, (file) => readFile(file))) });
	}
	return instructions;
}

async function readSaved(home: string): Promise<Instructions> {
	return Instructions.parse(JSON.parse((await readText(join(home, SAVED_FILE))) || "[]"));
}

/** The instructions that apply from above a checkout, outermost first. */
export async function readInstructions(store: string, { root, repository }: Checkout): Promise<Instructions> {
	if (dirname(dirname(root)) === (await unlessMissing(realpath(inStore(store, "worktrees")))))
		return readSaved(dirname(root));
	// In a linked worktree inside its main one, Pi lets the worktree's file replace the main one's.
	const main = repository && dirname(repository.commonDirectory);
	return readAbove(root, main && below(main, root) && (await findIn(root)) ? main : undefined);
}

/** The raw paths of the instruction files from the root down to `subdirectory`. They travel even if they are ignored. */
export async function instructionPaths(root: string, subdirectory: string): Promise<string[]> {
	const folders = [...new Set(["", ...parentsOf(subdirectory), subdirectory])];
	const names = await Promise.all(folders.map((folder) => findIn(join(root, folder))));
	return folders.flatMap((folder, at) => (names[at] ? toRaw(join(folder, names[at])) : []));
}

/** `home` is the folder that holds a workspace's root. */
export async function saveInstructions(home: string, instructions: Instructions = []): Promise<void> {
	if (instructions.length > 0) await writeFile(join(home, SAVED_FILE), JSON.stringify(instructions));
}

/** Puts the saved instructions, and notes about the copy, where Pi reads them at every start. */
export async function writeInstructions(home: string, notes: string[]): Promise<void> {
	const readAnyway = new Set((await readAbove(home)).map(({ text }) => text));
	const sections = (await readSaved(home))
		.filter(({ text }) => !readAnyway.has(text))
		.map(({ path, text }) => `# From ${oneLine(path)}, above the original checkout\n\n${text.trim()}`);
	if (notes.length > 0)
		sections.push(
			["# How this copy differs from the original checkout\n", ...notes.map((note) => `- ${note}`)].join("\n"),
		);
	if (sections.length > 0) await writeFile(join(home, WRITTEN_FILE), `${sections.join("\n\n")}\n`);
}
