import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import * as z from "zod";
import { parseJson } from "../protocol/lines.ts";
import { reachSync } from "../system/sandbox/reach.ts";
import { isTrustFlag, parseFlags } from "./flags.ts";

/** What Pi loads only from a project that it trusts. */
const GATED = [
	...["settings.json", "mcp.json", "extensions", "skills", "prompts", "themes", "SYSTEM.md", "APPEND_SYSTEM.md"].map(
		(name) => `.pi/${name}`,
	),
	".agents/skills",
];

export function agentDirOf(env: NodeJS.ProcessEnv): string {
	const home = env.HOME || homedir();
	return env.PI_CODING_AGENT_DIR?.replace(/^~(?=\/|$)/, home) || join(home, ".pi/agent");
}

/** One of Pi's JSON files. One that is missing or malformed has no fields. */
export function readPiFile(directory: string, name: string): Record<string, unknown> {
	const file = join(directory, name);
	const text = existsSync(file) ? new TextDecoder().decode(readFileSync(file)) : "";
	return z.record(z.string(), z.unknown()).catch({}).parse(parseJson(text));
}

/** Whether a Pi started in `cwd` with `args` would trust the project without asking. */
export function trustsProject(cwd: string, args: readonly string[], env: NodeJS.ProcessEnv): boolean {
	const flag = parseFlags(args).findLast(({ name }) => isTrustFlag(name));
	if (flag) return flag.name === "--approve";
	const decisions = readPiFile(agentDirOf(env), "trust.json");
	for (let dir = cwd; ; dir = dirname(dir)) {
		if (typeof decisions[dir] === "boolean") return decisions[dir] === true;
		if (dir === dirname(dir)) return readPiFile(agentDirOf(env), "settings.json").defaultProjectTrust === "always";
	}
}

function isThere(path: string): boolean {
	try {
		return reachSync(path, existsSync);
	} catch {
		return false;
	}
}

/** What an untrusted Pi leaves out in `cwd`. */
export const skippedWithoutTrust = (cwd: string): string[] => GATED.filter((path) => isThere(join(cwd, path)));
