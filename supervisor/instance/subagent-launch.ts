import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { DEPTH_VARIABLE, type Environment } from "../../pi/environment.ts";
import { packageFile } from "../../pi/package-copy.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { makeDir } from "../../system/files.ts";
import { CONTRACT_FLAG } from "../../tasks/contract-flag.ts";
import { COPY_ROOT_VARIABLE, PARENT_ROOT_VARIABLE } from "../../tasks/copy-variables.ts";

/** What a background subagent's Pi needs in order to behave as a foreground child does. Files go in `folder`. */
export function subagentLaunch(
	{ subagent, cwd, workspace }: InstanceRecord,
	folder: string,
): { args: string[]; env: Environment } {
	if (!subagent) return { args: [], env: {} };
	const { contract, extensions } = subagent;
	const args = extensions.flatMap((file) => ["-e", resolve(cwd, file)]);
	if (contract || workspace) args.unshift("-e", packageFile("extension/subagent/child.ts"));
	if (contract) {
		const file = join(folder, "contract.json");
		makeDir(folder);
		writeFileSync(file, contract, { mode: 0o600 });
		args.push(`--${CONTRACT_FLAG}`, file);
	}
	const roots = workspace && { [PARENT_ROOT_VARIABLE]: workspace.origin.root, [COPY_ROOT_VARIABLE]: workspace.root };
	return { args, env: { [DEPTH_VARIABLE]: "1", ...roots } };
}
