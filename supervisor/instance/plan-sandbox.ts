// The sandbox's code is loaded only by a supervisor that has a sandboxed instance.
import type { Environment } from "../../pi/environment.ts";
import type { PiProgram } from "../../pi/locate.ts";
import { sandboxSessions } from "../../pi/session/open.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Confinement, SandboxPlan } from "../../protocol/sandbox.ts";
import type { StatePaths } from "../../state/paths.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { makeDir } from "../../system/files.ts";
import type { Confine } from "../../workspace/land/scratch-copy.ts";

export const requireSandboxHere = async (env: Environment | undefined): Promise<void> =>
	(await import("../../sandbox/availability.ts")).requireSandbox(env ?? process.env);

/** For an instance's checks, set-up command and `exec`. Undefined if it is not sandboxed. `env` is the user's own. */
export async function confinementOf(
	{ sandbox, workspace, label }: InstanceRecord,
	env: Environment,
	paths: StatePaths,
	notes?: string[],
): Promise<Confinement | undefined> {
	if (!sandbox) return undefined;
	if (!workspace) throw new FleetError("workspace_missing", `${label} is sandboxed, and has no workspace.`);
	const { confineWorkspace } = await import("../../sandbox/confinement.ts");
	return confineWorkspace(paths.workspaces, workspace, { stateDir: paths.dir, env, notes });
}

/** For the copies in which a landing is checked. Undefined if this machine has no sandbox. */
export async function confineCopies(env: Environment, paths: StatePaths): Promise<Confine | undefined> {
	const { canSandbox } = await import("../../sandbox/availability.ts");
	const { confinementFor } = await import("../../sandbox/confinement.ts");
	return (await canSandbox(env)) ? (copy) => confinementFor(copy, { stateDir: paths.dir, env }) : undefined;
}

/** The folder that the instance's sessions are written to. */
export function sessionsOf({ sandbox, workspace }: InstanceRecord, paths: StatePaths): string {
	if (!sandbox || !workspace) return paths.sessions;
	const folder = sandboxSessions(paths.sessions, workspace.id);
	makeDir(folder);
	return folder;
}

/** `model` is the one that Pi would choose outside the sandbox. */
export async function planSandbox(
	record: InstanceRecord,
	{ pi, args, env }: { pi: PiProgram; args: string[]; env: Environment },
	paths: StatePaths,
): Promise<{ plan: SandboxPlan; model: string } | undefined> {
	const commands = await confinementOf(record, env, paths);
	if (!commands) return undefined;
	const { confinePi } = await import("../../sandbox/pi-confinement.ts");
	const { confinement, providers, model } = await confinePi(commands, {
		pi,
		args,
		fallbackModel: record.fallbackModel,
	});
	const sessions = sessionsOf(record, paths);
	return {
		model,
		plan: { commands, providers, sessions, pi: { ...confinement, write: [...confinement.write, sessions] } },
	};
}
