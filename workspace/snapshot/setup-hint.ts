import { basename } from "node:path";
import type { Note } from "../../protocol/workspace.ts";
import { nameSome } from "../git/paths.ts";

/** For each folder of dependencies, the files that tell which command fills it. */
const INSTALLERS: Record<string, Record<string, string>> = {
	node_modules: {
		"pnpm-lock.yaml": "pnpm install",
		"yarn.lock": "yarn install",
		"bun.lock": "bun install",
		"package-lock.json": "npm ci",
		"package.json": "npm install",
	},
	".venv": { "uv.lock": "uv sync", "poetry.lock": "poetry install" },
	venv: {},
	vendor: { "composer.json": "composer install", Gemfile: "bundle install" },
	Pods: { Podfile: "pod install" },
};

/** Suggests a set-up command if dependencies are among the raw paths in `left`. `files` are those that travel. */
export function setupHint(left: string[], files: ReadonlyMap<string, unknown>): Note[] {
	const folders = left.filter((path) => path.endsWith("/") && Object.hasOwn(INSTALLERS, basename(path)));
	if (folders.length === 0) return [];
	const installers = folders.flatMap((path) => Object.entries(INSTALLERS[basename(path)] ?? {}));
	const [, command = "COMMAND"] = installers.find(([file]) => files.has(file)) ?? [];
	const message = `The copy has no ${nameSome(folders, 3)}. To install dependencies in each new copy, run: git config pi-fleet.setup '${command}'`;
	return [{ kind: "setup", message }];
}
