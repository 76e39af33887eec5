import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registrationsOf } from "./agent-registry.ts";

export type AgentDirectoryOptions = {
	/** Whose agents these are. By default "project" when the project installed the package, else "user". */
	source?: "user" | "project";
};

/**
 * Offers a Pi package's directory of agent files to the `subagent` tool, for as long as each session lasts.
 * Call it from the extension's factory. It needs no particular load order, and is harmless without pi-fleet.
 *
 * @example registerAgents(pi, new URL("../agents", import.meta.url));
 */
export function registerAgents(pi: ExtensionAPI, agents: string | URL, options: AgentDirectoryOptions = {}): void {
	const token = Symbol("agent directory");
	pi.on("session_start", (_event, ctx) => {
		const directory = realpathSync(String(agents).startsWith("file:") ? fileURLToPath(agents) : agents);
		const root = packageRootOf(directory);
		const { name = root, version = "0.0.0" } = readJson(join(root, "package.json"));
		const source = options.source ?? (isInstalledBy(ctx.cwd, root) ? "project" : "user");
		registrationsOf(ctx.sessionManager).set(token, Object.freeze({ name, version, root, source, directory }));
	});
	pi.on("session_shutdown", (_event, ctx) => void registrationsOf(ctx.sessionManager).delete(token));
}

const readJson = (file: string) => JSON.parse(new TextDecoder().decode(readFileSync(file)));

function packageRootOf(directory: string): string {
	for (let root = directory; root !== dirname(root); root = dirname(root)) {
		if (existsSync(join(root, "package.json"))) return root;
	}
	throw new Error(`${directory} is not inside a package. Add a package.json with a name and a version above it.`);
}

/** Pi keeps a project's packages in three folders of .pi, and leaves local ones where the settings point. */
function isInstalledBy(project: string, root: string): boolean {
	const places = ["npm", "git", "extensions", ...localSources(join(project, ".pi/settings.json"))]
		.map((path) => resolve(project, ".pi", path.replace(/^~(?=\/)/, homedir)))
		.filter((path) => existsSync(path))
		.map((path) => `${realpathSync(path)}/`);
	return places.some((place) => `${root}/`.startsWith(place) || place.startsWith(`${root}/`));
}

function localSources(settingsFile: string): string[] {
	try {
		const { packages = [], extensions = [] } = readJson(settingsFile);
		return [...packages, ...extensions].map((entry) => String(entry.source ?? entry));
	} catch {
		// Pi loads nothing from settings that are missing or broken.
		return [];
	}
}
