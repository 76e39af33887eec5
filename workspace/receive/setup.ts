import { FleetError } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import type { Confinement } from "../../protocol/sandbox.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import { runCommand } from "../../system/run-command.ts";

const DEFAULT_TIMEOUT_MS = 10 * 60 * 1000;
const TAIL_LENGTH = 4 * KIB;

/** The end of a command's output, for an error. */
export const outputTail = (output: string): string => printable(output.slice(-TAIL_LENGTH));

export type SetupOptions = {
	env: NodeJS.ProcessEnv;
	timeoutMs?: number;
	signal: AbortSignal;
	confinement?: Confinement;
};

/**
 * Runs the workspace's set-up command, if it has one, with `sh` at its root. The command came with the manifest:
 * call this only if its sender may run commands here. A failure leaves the workspace in place.
 */
export async function runSetup(
	{ setup, root }: Pick<Workspace, "setup" | "root">,
	options: SetupOptions,
): Promise<void> {
	if (!setup) return;
	const { env, signal, confinement, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
	const { failure, output } = await runCommand(setup, { env, timeoutMs, cwd: root, signal, confinement });
	if (!failure) return;
	throw new FleetError(
		"setup_failed",
		`The set-up command \`${oneLine(setup, 200)}\` ${failure}.\n${outputTail(output)}`.trim(),
	);
}
