import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export type File = { text: string; mode: number };
/** Working files by their path from the root. */
export type Files = Map<string, File>;

export const isIgnored = (path: string) => path.endsWith(".log");

/** In order of name. A root that is gone has no files. */
export function readFiles(root: string, directory = "", files: Files = new Map()): Files {
	if (!existsSync(join(root, directory))) return files;
	for (const name of readdirSync(join(root, directory)).sort()) {
		const path = join(directory, name);
		if (name === ".git") continue;
		try {
			const stats = statSync(join(root, path));
			if (stats.isDirectory()) readFiles(root, path, files);
			else files.set(path, { text: readFileSync(join(root, path), "utf8"), mode: stats.mode & 0o777 });
		} catch (error) {
			// A supervisor that is rolling a pull back may remove a file between the listing and the read.
			if (error.code !== "ENOENT") throw error;
		}
	}
	return files;
}

/** Finds the lines that `Ledger.newLine` made, also inside a patch or git's output. */
export const linesInText = (text: string): string[] => text.match(/line \d+ by \w+\./g) ?? [];

export const linesIn = (files: Iterable<[string, File]>): Set<string> =>
	new Set([...files].flatMap(([, { text }]) => linesInText(text)));

export const withoutIgnored = (files: Files): Files => new Map([...files].filter(([path]) => !isIgnored(path)));

/** The paths that differ in existence, content or mode. */
export function changedPaths(from: Files, to: Files): string[] {
	const differs = (path: string) =>
		from.get(path)?.text !== to.get(path)?.text || from.get(path)?.mode !== to.get(path)?.mode;
	return [...new Set([...from.keys(), ...to.keys()])].filter(differs).sort();
}
