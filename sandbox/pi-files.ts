// What a sandboxed Pi can read of its own: its code, and the user's settings, extensions, skills and prompts.
import { existsSync, realpathSync } from "node:fs";
import { findPackageJSON } from "node:module";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import * as z from "zod";
import type { Flag } from "../pi/flags.ts";
import { isScript, type PiProgram } from "../pi/locate.ts";
import { readPiFile } from "../pi/trust.ts";
import { INSTRUCTION_FILES } from "../protocol/workspace.ts";
import { namesIn } from "../system/files.ts";
import { packagePaths } from "./tools.ts";

const RESOURCES = ["extensions", "skills", "prompts", "agents"];
/** Left out are the credentials, the other sessions, and mcp.json, which often holds tokens. */
const SHOWN = [
	...["settings.json", "models-store.json", "SYSTEM.md", "APPEND_SYSTEM.md", ...INSTRUCTION_FILES],
	...["npm", "git", "bin", "node_modules", "package.json", ...RESOURCES],
];

const Sources = z.array(z.union([z.string(), z.object({ source: z.string() }).transform(({ source }) => source)]));

function codeOf({ path }: PiProgram): string[] {
	const manifest = isScript(path) ? findPackageJSON(pathToFileURL(path)) : undefined;
	return packagePaths(dirname(manifest?.endsWith("package.json") ? manifest : path));
}

export function piPaths(pi: PiProgram, agentDir: string, home: string): string[] {
	const settings = readPiFile(agentDir, "settings.json");
	const named = ["packages", ...RESOURCES]
		.flatMap((key) => Sources.catch([]).parse(settings[key]))
		.map((source) => source.replace(/^~(?=\/)/, home))
		.filter((source) => isAbsolute(source) || source.startsWith("."))
		.map((source) => resolve(agentDir, source));
	const folders = [...RESOURCES.map((name) => join(agentDir, name)), join(home, ".agents/skills")];
	// People link these in from where they keep them.
	const linked = folders
		.flatMap((folder) => namesIn(folder).map((name) => join(folder, name)))
		.filter((path) => existsSync(path) && realpathSync(path) !== path)
		.map((path) => realpathSync(path));
	return [...codeOf(pi), ...SHOWN.map((name) => join(agentDir, name)), ...folders, ...named, ...linked].filter(
		existsSync,
	);
}

/** Such as an extension or a prompt that the user gave. */
export const filesNamedBy = (flags: Flag[]): string[] =>
	flags.flatMap(({ name, value = "" }) =>
		name !== "--agent-dir" && isAbsolute(value) && existsSync(value) ? value : [],
	);
