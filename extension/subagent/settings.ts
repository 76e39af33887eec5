import { realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { badFile, nearestHolding, readJson } from "../../pi/roles/files.ts";
import { anySpelling, List } from "../../pi/roles/spelling.ts";
import type { Warning } from "../../pi/roles/warnings.ts";
import { explain } from "../../protocol/errors.ts";
import { refusal } from "../describe-failure.ts";

const MAX_CHILD_EXTENSIONS = 16;
const MAX_TIMEOUT_SECONDS = 7 * 24 * 3600;
const PROJECT_FILE = ".pi/settings.json";

const Section = z.looseObject({
	allowedModels: List.optional(),
	maxConcurrency: z.int().min(1).max(32).optional(),
	timeoutSeconds: z.number().min(0).max(MAX_TIMEOUT_SECONDS).optional(),
	confirmProjectAgents: z.boolean().optional(),
	maxWakes: z.int().min(0).max(1000).optional(),
	childExtensions: z.array(z.string().trim().min(1)).optional(),
});
const SettingsFile = anySpelling(z.object({ piSubagents: anySpelling(Section).optional() }));

export type SubagentSettings = {
	/** Undefined allows every model. */
	allowedModels: string[] | undefined;
	maxConcurrency: number;
	/** 0 is no limit. */
	timeoutSeconds: number;
	confirmProjectAgents: boolean;
	/** How many runs in a row the results of background subagents may start. */
	maxWakes: number;
	/** Throws unless the project is trusted and every entry is valid. */
	childExtensions(): string[];
	warnings: Warning[];
};

/** The user's `piSubagents`, overridden by the nearest project's if that is trusted. */
export function readSettings(agentDir: string, cwd: string, isTrusted: (root: string) => boolean): SubagentSettings {
	const warnings: Warning[] = [];
	const userFile = join(agentDir, "settings.json");
	const user = readSection(userFile, warnings);
	if (user.childExtensions)
		warnings.push({ file: userFile, problem: "childExtensions is read only from a project", code: "ignored" });

	const root = nearestHolding(realpathSync(cwd), PROJECT_FILE);
	const project = root ? readSection(join(root, PROJECT_FILE), warnings) : {};
	const applies = root !== undefined && Object.keys(project).length > 0 && isTrusted(root);
	const merged = applies ? { ...user, ...project } : user;
	return {
		allowedModels: merged.allowedModels,
		maxConcurrency: merged.maxConcurrency ?? 4,
		timeoutSeconds: merged.timeoutSeconds ?? 0,
		maxWakes: merged.maxWakes ?? 20,
		confirmProjectAgents: merged.confirmProjectAgents ?? true,
		childExtensions() {
			if (!root || !project.childExtensions?.length) return [];
			if (applies) return extensionFiles(root, project.childExtensions);
			throw refusal(
				`${join(root, PROJECT_FILE)} sets piSubagents.childExtensions, and the project is not trusted.`,
				"The user can trust it with /trust, or start Pi with --approve.",
			);
		},
		warnings,
	};
}

function readSection(file: string, warnings: Warning[]): z.infer<typeof Section> {
	const parsed = SettingsFile.safeParse(readJson(file));
	if (!parsed.success) throw badFile(file, explain(parsed.error));
	const section = parsed.data.piSubagents ?? {};
	for (const key of Object.keys(section).filter((found) => !(found in Section.shape))) {
		warnings.push({ file, problem: `piSubagents.${key} is not a setting`, code: "ignored" });
	}
	return section;
}

function extensionFiles(root: string, entries: string[]): string[] {
	const refuse = (problem: string) => badFile(join(root, PROJECT_FILE), `piSubagents.childExtensions ${problem}`);
	const files = new Set<string>();
	for (const entry of entries) {
		const path = resolve(root, ".pi", entry);
		if (!statSync(path, { throwIfNoEntry: false })?.isFile()) throw refuse(`names ${path}, which is not a file`);
		const file = realpathSync(path);
		if (!file.startsWith(join(root, "/"))) throw refuse(`names ${file}, which is outside the project`);
		files.add(file);
		if (files.size > MAX_CHILD_EXTENSIONS) throw refuse(`names more than ${MAX_CHILD_EXTENSIONS} files`);
	}
	return [...files];
}
