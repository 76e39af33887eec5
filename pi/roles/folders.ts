import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../protocol/errors.ts";
import type { Warning } from "./warnings.ts";

const MAX_FOLDERS = 1000;
const PROJECT_DOCUMENTS = /^(readme|changelog|contributing|license|code_of_conduct)\.md$/i;
/** A Claude Code plugin keeps these beside its `agents`, and their files have names and descriptions too. */
const BESIDE_AGENTS = ["commands", "skills"];

function isFolder(path: string): boolean {
	try {
		return statSync(path).isDirectory();
	} catch {
		return false;
	}
}

/** The Markdown files in `directory` and below it, the shallowest first. Links are followed, to each folder once. */
export function agentFilesIn(directory: string, warnings: Warning[]): string[] {
	const files: string[] = [];
	const folders = [directory];
	const visited = new Set<string>();
	for (const folder of folders) {
		if (visited.size === MAX_FOLDERS) {
			warnings.push({
				file: directory,
				problem: `not read beyond its first ${MAX_FOLDERS} folders`,
				code: "not_loaded",
			});
			break;
		}
		try {
			const real = realpathSync(folder);
			if (visited.has(real)) continue;
			visited.add(real);
			const names = readdirSync(folder).filter((name) => !name.startsWith(".") && name !== "node_modules");
			for (const name of names.sort()) {
				const path = join(folder, name);
				if (isFolder(path)) {
					const isOtherKind = names.includes("agents") && BESIDE_AGENTS.includes(name);
					if (!isOtherKind && !existsSync(join(path, "SKILL.md"))) folders.push(path);
				} else if (/\.md$/i.test(name) && !PROJECT_DOCUMENTS.test(name)) files.push(path);
			}
		} catch (error) {
			warnings.push({ file: folder, problem: `not read: ${messageOf(error)}`, code: "not_loaded" });
		}
	}
	return files;
}
