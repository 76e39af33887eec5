import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { inScratch } from "./scratch.ts";

const NAME = "pi-subagents";
/** Another package's subagent tool, which the benchmarks measure beside ours. It is not a dependency. */
export const OTHER_PACKAGE = `${NAME}@0.88.1`;

/** Installs it from npm into a temporary folder, without its scripts, and without its peers, which Pi supplies. */
export const withOtherPackage = <T>(measure: (root: string) => Promise<T>): Promise<T> =>
	inScratch((dir) => {
		const flags = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"];
		execFileSync("npm", ["install", "--prefix", dir, ...flags, OTHER_PACKAGE], { stdio: "pipe" });
		return measure(join(dir, "node_modules", NAME));
	});
