import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

/** Every test in this folder runs once for each of these. A release adds one line. */
const RELEASED_COMMITS = {
	"0.1.0": "14b35e25db3b3a9f09f270d75465ea21d59386a1",
};

const REPOSITORY = join(import.meta.dirname, "../..");
export const CACHE = join(REPOSITORY, ".released");

/** A build is a folder of source files in which the build script has run. */
export const CURRENT = { name: "current", folder: REPOSITORY };
export const RELEASES = Object.entries(RELEASED_COMMITS).map(([name, commit]) => ({
	name,
	commit,
	folder: join(CACHE, commit),
}));

export const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

export const commandIn = (folder) => join(folder, manifestOf(folder).bin["pi-fleet"]);

/** Loads one of the package's entry points by the name that a program would use, such as "pi-fleet/agents". */
export const loadFrom = ({ folder }, specifier) => createRequire(join(folder, "package.json"))(specifier);

/** Replaces `target` with the files that the build ships, as npm does. Nothing of an earlier build stays. */
export function install({ folder }, target) {
	rmSync(target, { recursive: true, force: true });
	mkdirSync(target, { recursive: true });
	for (const path of ["package.json", ...manifestOf(folder).files]) {
		cpSync(join(folder, path), join(target, path), { recursive: true });
	}
	symlinkSync(join(folder, "node_modules"), join(target, "node_modules"));
}
