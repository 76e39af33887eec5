import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CURRENT, RELEASES } from "./builds.ts";

const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, stdio: "inherit" });

/** `prepare` is the script that builds the package when a user installs it. */
const build = ({ folder }) => run(folder, "npm", "run", "--silent", "prepare");

const lockfileOf = ({ folder }) => readFileSync(join(folder, "package-lock.json"), "utf8");

function unpack({ name, commit, folder }) {
	if (spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: CURRENT.folder }).status !== 0) {
		throw new Error(
			`Release ${name} is commit ${commit}, which this clone lacks. In a shallow clone, run \`git fetch --unshallow\`.`,
		);
	}
	rmSync(folder, { recursive: true, force: true });
	mkdirSync(folder, { recursive: true });
	const archive = join(folder, "source.tar");
	run(CURRENT.folder, "git", "archive", "--output", archive, commit);
	run(folder, "tar", "-xf", archive);
	rmSync(archive);
}

function buildOnce(release) {
	const { folder } = release;
	// A build that borrows our node_modules is out of date once our lockfile changes. The marker is written last.
	const marker = (borrows) => join(folder, borrows ? ".built-with-borrowed-modules" : ".built");
	const canBorrow = () => lockfileOf(release) === lockfileOf(CURRENT);
	if (existsSync(marker(false)) || (existsSync(marker(true)) && canBorrow())) return;

	unpack(release);
	if (canBorrow()) symlinkSync("../../node_modules", join(folder, "node_modules"));
	else run(folder, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund");
	build(release);
	writeFileSync(marker(canBorrow()), "");
}

export default function setUp() {
	for (const release of RELEASES) buildOnce(release);
	build(CURRENT);
}
