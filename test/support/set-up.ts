import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";

const QUICK_START = join(import.meta.dirname, "quick-start.cjs");

const node = (...args) => execFileSync(process.execPath, args, { stdio: "inherit" });

/** It is kept between runs, because a new one voids Node's compile cache. */
function quickStartSnapshot() {
	const key = hash("sha256", [process.execPath, process.version, readFileSync(QUICK_START)].join());
	const file = join(PACKAGE_ROOT, "node_modules/.cache", `quick-start-${key.slice(0, 16)}.blob`);
	if (existsSync(file)) return file;
	mkdirSync(dirname(file), { recursive: true });
	node(`--snapshot-blob=${file}.new`, "--build-snapshot", QUICK_START);
	renameSync(`${file}.new`, file);
	return file;
}

export default function setUp() {
	node("scripts/build.ts");
	process.env.SCRATCH_NODE_OPTIONS ??= `--snapshot-blob=${JSON.stringify(quickStartSnapshot())}`;
}
