import { hash } from "node:crypto";
import {
	chmodSync,
	cpSync,
	existsSync,
	mkdirSync,
	readdirSync,
	readFileSync,
	renameSync,
	rmSync,
	statSync,
	writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { hasCode } from "../protocol/errors.ts";
import { identify } from "../system/process-table.ts";

const STANDALONE = join(PACKAGE_ROOT, "dist/standalone");
/** The start of the name of the empty file by which an agent says that it uses a copy. Its pid follows. */
const USER_PREFIX = "agent-";

/**
 * Copies what a running Pi needs of this build into the state directory, and returns the copy's path.
 * Agents of one build share a copy. Copies that no living agent uses are removed.
 */
export function keepPackageCopy(stateDir: string): string {
	const build = hash("sha256", PACKAGE_ROOT + readFileSync(join(STANDALONE, "package.json"), "utf8")).slice(0, 16);
	const folder = join(stateDir, "packages", build);
	const copy = join(folder, "copy");
	const userFile = join(folder, `${USER_PREFIX}${process.pid}`);
	mkdirSync(folder, { recursive: true, mode: 0o700 });
	writeFileSync(userFile, "", { mode: 0o600 });
	process.on("exit", () => rmSync(userFile, { force: true }));
	if (existsSync(copy)) return copy;

	const draft = `${copy}.${process.pid}`;
	try {
		cpSync(STANDALONE, draft, { recursive: true });
		for (const name of [".", ...readdirSync(draft, { recursive: true, encoding: "utf8" })]) {
			chmodSync(join(draft, name), statSync(join(draft, name)).isDirectory() ? 0o700 : 0o600);
		}
		renameSync(draft, copy);
		removeUnusedCopies(folder);
	} catch (error) {
		rmSync(draft, { recursive: true, force: true });
		// Another agent may have made the same copy, or removed the same old one, a moment sooner.
		if (!existsSync(copy) || !hasCode(error, "ENOTEMPTY", "EEXIST", "ENOENT")) throw error;
	}
	return copy;
}

function removeUnusedCopies(kept: string): void {
	for (const entry of readdirSync(dirname(kept), { withFileTypes: true })) {
		if (!entry.isDirectory() || entry.name === basename(kept)) continue;
		const folder = join(dirname(kept), entry.name);
		const users = readdirSync(folder).filter((name) => name.startsWith(USER_PREFIX));
		if (!users.some((name) => identify(Number(name.slice(USER_PREFIX.length)))))
			rmSync(folder, { recursive: true, force: true });
	}
}
