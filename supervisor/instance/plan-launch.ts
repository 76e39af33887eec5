import { existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { definedVariables, type Environment, INSTANCE_VARIABLE, unowned } from "../../pi/environment.ts";
import { parseFlags } from "../../pi/flags.ts";
import { locatePi } from "../../pi/locate.ts";
import { writeSession } from "../../pi/session/write.ts";
import { Conversation, type Launch } from "../../protocol/api/agent.ts";
import { FleetError } from "../../protocol/errors.ts";
import { childCostOf, specOf } from "../../protocol/instance-spec.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Config } from "../../state/config.ts";
import type { StatePaths } from "../../state/paths.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { runCommand } from "../../system/run-command.ts";
import { pointIntoCopy } from "../../workspace/index.ts";
import { withCommandOnPath } from "./command-on-path.ts";
import { planSandbox, sessionsOf } from "./plan-sandbox.ts";
import { subagentLaunch } from "./subagent-launch.ts";

const ENV_COMMAND_TIMEOUT_MS = 30_000;

export function requireDirectory(cwd: string): void {
	if (existsSync(cwd) && statSync(cwd).isDirectory()) return;
	throw new FleetError(
		"cwd_missing",
		`The working directory ${cwd} ${existsSync(cwd) ? "is not a directory" : "does not exist"}.`,
	);
}

export function realDirectory(path: string): string {
	requireDirectory(path);
	return realpathSync(path);
}

/** The client's environment, else the supervisor's, with `envCommand` filling in what is not set. */
export async function environmentFor(client: Environment | undefined, config: () => Config): Promise<Environment> {
	const { envCommand } = config();
	const env = unowned(client ?? process.env);
	if (!envCommand) return env;
	const { failure, stdout, stderr } = await runCommand(envCommand, { env, timeoutMs: ENV_COMMAND_TIMEOUT_MS });
	if (failure) {
		const message = `envCommand ${failure}. ${oneLine(stderr.slice(-1000))}`.trim();
		throw new FleetError("bad_config", message, { remedy: "Correct it in config.json." });
	}
	return { ...definedVariables(parseEnv(stdout)), ...env };
}

/** `env` as the processes of this instance get it. Its id is what puts the instances that they start under its totals. */
export function instanceVariables({ id, workspace }: InstanceRecord, env: Environment, paths: StatePaths): Environment {
	const own = withCommandOnPath(workspace ? pointIntoCopy(env, workspace).env : env, paths.bin);
	return { ...own, PI_FLEET_DIR: paths.dir, [INSTANCE_VARIABLE]: id };
}

/** Checks all that can be checked without starting a process, and says what to start. */
export async function planLaunch(record: InstanceRecord, env: Environment, paths: StatePaths): Promise<Launch> {
	const { id, label, cwd, model, thinking, sessionFile } = record;
	requireDirectory(cwd);
	// Pi would take a missing file for a new session, and say nothing.
	if (sessionFile && record.sessionSaved && !existsSync(sessionFile)) {
		const remedy = "Put the file back, or remove the instance with `pi-fleet rm`.";
		throw new FleetError("bad_session", `The session file ${sessionFile} is gone.`, { remedy });
	}
	const pi = await locatePi(env);
	const session = sessionFile ? { sessionFile } : await writeSession(sessionsOf(record, paths), { cwd });
	// Naming the model keeps Pi from quietly falling back to another when this one's key is missing.
	const choices = [...(model ? ["--model", model] : []), ...(thinking ? ["--thinking", thinking] : [])];
	const asSubagent = subagentLaunch(record, paths.instance(id));
	const args = [...choices, ...asSubagent.args, ...record.args];
	const sandboxed = await planSandbox(record, { pi, args, env }, paths);
	if (sandboxed && !parseFlags(args).some(({ name }) => name === "--model")) args.push("--model", sandboxed.model);
	return {
		sandboxPlan: sandboxed?.plan,
		childCost: childCostOf(record),
		instanceId: id,
		label,
		pi,
		args,
		env: { ...instanceVariables(record, env, paths), ...asSubagent.env },
		conversation: { ...Conversation.parse(record), ...session },
		...specOf(record),
	};
}

/** Another machine cannot know our home, so a relative path starts there. */
export const directoryFromHome = (path: string): string =>
	realDirectory(resolve(homedir(), path.replace(/^~(?=\/|$)/, ".")));
