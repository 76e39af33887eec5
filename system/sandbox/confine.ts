// Turns a command into the one that runs it in a sandbox. Pi, checks, set-up commands, hooks and `exec` all come here.
import type { Confinement } from "../../protocol/sandbox.ts";
import { TAGS_VARIABLE } from "../process-tags.ts";

/** Carries an `Order` to the runner. Arguments would show its keys in the process list. */
export const ORDER_VARIABLE = "PI_FLEET_SANDBOX_ORDER";

export type Command = { file: string; args: string[]; cwd?: string; env: NodeJS.ProcessEnv };
export type Order = Omit<Confinement, "runner" | "variables" | "set"> & { command: Required<Command> };

/** In `pattern`, `*` stands for any text. */
export const matches = (pattern: string, name: string): boolean =>
	new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(name);

/**
 * Contract:
 * - The result ends as the command does, and every process in the sandbox ends with it.
 * - Only SIGKILL ends the result itself. Any other signal has to go to its descendants, as `endProcesses` sends it.
 * - Nothing of `command.env` but its tags applies outside, since its PATH may lead into the workspace.
 */
export function confine(command: Command, confinement: Confinement | undefined): Command {
	if (!confinement) return command;
	const { runner, variables, set, ...reach } = confinement;
	const kept = Object.entries(command.env).filter(([name]) => variables.some((pattern) => matches(pattern, name)));
	const order: Order = { ...reach, command: { cwd: "/", ...command, env: { ...Object.fromEntries(kept), ...set } } };
	const [file = "", ...args] = runner.command;
	const env = { ...runner.env, [TAGS_VARIABLE]: command.env[TAGS_VARIABLE], [ORDER_VARIABLE]: JSON.stringify(order) };
	return { file, args, cwd: "/", env };
}
