import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { explain, messageOf } from "../../protocol/errors.ts";
import { nearestHolding, parseSettings, readText } from "./files.ts";
import { agentFilesIn } from "./folders.ts";
import { parseRole, type Role } from "./role.ts";
import { anySpelling, List } from "./spelling.ts";
import { namesMeantBy } from "./unreadable.ts";
import { type Warn, type Warning, worstFirst } from "./warnings.ts";

export type RoleScope = "user" | "project" | "both";

/** A directory of agents that a Pi package provides. `root` and `directory` are canonical. */
export type AgentPackage = Readonly<{
	name: string;
	version: string;
	root: string;
	source: "user" | "project";
	directory: string;
}>;

export type RoleOrigin = {
	source: "project" | "project-config" | "project-package" | "user" | "user-package";
	directory: string;
	package?: AgentPackage;
	/** Set when a repository controls the agent: the canonical root that must be trusted before it runs. */
	projectRoot?: string;
};

export type FoundRole = Role & {
	file: string;
	origin: RoleOrigin;
	/** A higher source has a file of this name that could not be loaded. It may hold limits, so this role does not run. */
	hiddenBy?: Warning;
};
export type Catalog = { roles: FoundRole[]; warnings: Warning[] };
export type Search = { cwd: string; agentDir: string; scope: RoleScope; packages: readonly AgentPackage[] };

const CONFIG_FILE = ".pi/subagents.json";
const ProjectConfig = anySpelling(z.object({ agentDirs: List.optional() }));

const sameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

export const roleNamed = (roles: readonly FoundRole[], name: string): FoundRole | undefined =>
	roles.find((role) => sameName(role.name, name.trim().normalize()));

/** Reads every agent in scope. Of two with one name the higher source wins. A bad file affects no other name. */
export function findRoles(search: Search): Catalog {
	const catalog: Catalog = { roles: [], warnings: [] };
	const origins = [
		...(search.scope === "user" ? [] : projectOrigins(search, catalog.warnings)),
		...(search.scope === "project" ? [] : userOrigins(search)),
	];
	const unloaded: { warning: Warning; mayDefine(name: string): boolean }[] = [];
	for (const origin of origins) {
		if (origin.source === "user" && !existsSync(origin.directory)) continue;
		const [firstRole, firstWarning] = [catalog.roles.length, catalog.warnings.length];
		const files = agentFilesIn(origin.directory, catalog.warnings);
		for (const file of files) add(catalog, file, origin);
		for (const role of catalog.roles.slice(firstRole))
			role.hiddenBy = unloaded.find(({ mayDefine }) => mayDefine(role.name))?.warning;
		for (const warning of catalog.warnings.slice(firstWarning).filter(({ code }) => code === "not_loaded")) {
			const names = files.includes(warning.file) ? namesMeantBy(warning.file) : [];
			const isClosedFolder = files.length === 0 && existsSync(warning.file);
			unloaded.push({ warning, mayDefine: (name) => isClosedFolder || names.some((one) => sameName(one, name)) });
		}
	}
	return { roles: catalog.roles, warnings: worstFirst(catalog.warnings) };
}

function add({ roles, warnings }: Catalog, file: string, origin: RoleOrigin): void {
	const warn: Warn = (problem, code) => void warnings.push({ file, problem, code });
	try {
		const text = readText(file);
		// A collection keeps its own documents among its agents.
		if (dirname(file) !== origin.directory && !text.trimStart().startsWith("---")) {
			warn("skipped: it has no frontmatter", "not_an_agent");
			return;
		}
		const role = parseRole(text, warn);
		const winner = roleNamed(roles, role.name);
		if (!winner) roles.push({ ...role, file, origin });
		// Overriding a lower source is deliberate. A clash between equals is not.
		else if (winner.file !== file && (winner.origin.source === origin.source || winner.origin.package)) {
			warn(`duplicate agent "${role.name}"; ${winner.file} is used`, "duplicate");
		}
	} catch (error) {
		warn(`not loaded: ${messageOf(error)}`, "not_loaded");
	}
}

function userOrigins({ agentDir, packages }: Search): RoleOrigin[] {
	const installed = packages.filter(({ source }) => source === "user");
	return [
		{ source: "user", directory: join(agentDir, "agents") },
		...installed.map((found) => ({ source: "user-package" as const, directory: found.directory, package: found })),
	];
}

function projectOrigins({ cwd, packages }: Search, warnings: Warning[]): RoleOrigin[] {
	const start = realpathSync(cwd);
	const origins: RoleOrigin[] = [];
	const agentsRoot = nearestHolding(start, ".pi/agents");
	if (agentsRoot)
		origins.push({ source: "project", directory: join(agentsRoot, ".pi/agents"), projectRoot: agentsRoot });

	const configRoot = nearestHolding(start, CONFIG_FILE);
	for (const directory of configRoot ? configuredDirectories(configRoot, warnings) : []) {
		origins.push({ source: "project-config", directory, projectRoot: configRoot });
	}
	for (const found of packages.filter(({ source }) => source === "project")) {
		origins.push({ source: "project-package", directory: found.directory, package: found, projectRoot: start });
	}
	return origins;
}

function configuredDirectories(root: string, warnings: Warning[]): string[] {
	const file = join(root, CONFIG_FILE);
	try {
		const config = ProjectConfig.safeParse(parseSettings(file));
		if (!config.success) throw new Error(explain(config.error));
		if (!config.data.agentDirs) throw new Error("it has no agentDirs, the only field that pi-fleet reads");
		return config.data.agentDirs.map((path) => resolve(root, ".pi", path.replace(/^~(?=\/|$)/, homedir)));
	} catch (error) {
		warnings.push({ file, problem: `not loaded: ${messageOf(error)}.`, code: "not_loaded" });
		return [];
	}
}
