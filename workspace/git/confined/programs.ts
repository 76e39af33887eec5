import { accessSync, constants, realpathSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { FleetError } from "../../../protocol/errors.ts";
import { oneLine } from "../../../protocol/text.ts";
import { BUBBLEWRAP } from "../../../system/sandbox/bubblewrap.ts";
import { sandboxedRootOf } from "../../../system/sandbox/mark.ts";

/** Filters that work in a confined git wherever they are installed. Any other must be among the system's programs. */
const FILTERS = ["git-lfs", "git-crypt"];

function isProgram(path: string): boolean {
	try {
		accessSync(path, constants.X_OK);
		return true;
	} catch {
		return false;
	}
}

/** PATH may lead into a sandboxed workspace, where the agent could put a program named git. */
export const withoutSandboxed = (path: string | undefined): string | undefined =>
	path
		?.split(":")
		.filter((folder) => !sandboxedRootOf(folder))
		.join(":");

/** Where the programs are that a confined git needs. `read` is what it has to see of them. */
export function findPrograms(root: string) {
	const folders = (withoutSandboxed(process.env.PATH) ?? "").split(":").filter(isAbsolute);
	const find = (name: string) => folders.map((folder) => join(folder, name)).find(isProgram);
	const [bubblewrap, found] = [find(BUBBLEWRAP), find("git")];
	if (!bubblewrap)
		throw new FleetError("sandbox_unavailable", `${oneLine(root)} is sandboxed, and bubblewrap was not found.`);
	if (!found) throw new FleetError("git_missing", "git was not found.");
	const git = realpathSync(found);
	const installed = ["libexec/git-core", "lib"].map((name) => join(dirname(dirname(git)), name));
	const read = [git, ...installed, ...FILTERS.flatMap((name) => find(name) ?? [])];
	return { bubblewrap, git, path: [dirname(git), ...folders].join(":"), read };
}
