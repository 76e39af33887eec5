import { resolve } from "node:path";
import type { CheckOptions } from "../client/check-options.ts";
import type { FleetClient, SpawnOptions } from "../client/fleet-client.ts";
import { oneLine } from "../protocol/text.ts";
import { defaultStateDir, statePaths } from "../state/paths.ts";
import { usageError } from "./action.ts";

async function hasRepositoryCheck(cwd: string): Promise<boolean> {
	const { repositoryCheck } = await import("../workspace/check/setting.ts");
	return repositoryCheck(cwd, new AbortController().signal).then(Boolean, () => false);
}

async function sandboxesByDefault(): Promise<boolean> {
	const { readConfig } = await import("../state/config.ts");
	return readConfig(statePaths(defaultStateDir(process.env)).config).sandbox;
}

/** The branch that the checkout is on now. Its user may have switched to another by the time the work is ready. */
export async function branchToLandOn(cwd = "."): Promise<string | undefined> {
	const [{ Git }, { readHead }] = await Promise.all([
		import("../workspace/git/git.ts"),
		import("../workspace/git/checkout.ts"),
	]);
	const head = await readHead(new Git(resolve(cwd), new AbortController().signal)).catch(() => undefined);
	return head?.branch;
}

/** Refuses a `spawn --land` that could never land, before an instance is started and while someone is there to hear. */
export async function requireLandable(fleet: FleetClient, flags: SpawnOptions & CheckOptions & { prompt?: string }) {
	const { prompt, worktree, on, cwd, trust, until, check, sandbox } = flags;
	if (prompt === undefined) throw usageError("--land needs --prompt, which gives the task.");
	const getsCopy =
		worktree || (on !== undefined && cwd === undefined) || (sandbox ?? (!on && (await sandboxesByDefault())));
	if (!getsCopy) throw usageError("--land needs a copy of the files.", "Add --worktree.");
	if (on === undefined || trust) return;
	if (until === undefined && !check && !(await hasRepositoryCheck(resolve(cwd ?? ".")))) return;
	const { machines } = await fleet.machines();
	const worker = machines.find(({ name, role, self }) => role === "worker" && !self && (name === on || on === "auto"));
	const { canSandbox } = await import("../sandbox/availability.ts");
	if (worker && !(await canSandbox(process.env)))
		throw usageError(
			`Landing runs the check here, on code from the worker ${oneLine(worker.name)}${on === "auto" ? " if that is chosen" : ""}.`,
			"Add --trust to allow that, or install bubblewrap here, so that it runs in a sandbox.",
		);
}
