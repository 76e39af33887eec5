import { spawn } from "node:child_process";
import { addAbortListener, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import type { Workspace } from "../../protocol/workspace.ts";

const DEFAULT_TIMEOUT_MS = 10 * 60 * 1000;
const TAIL_LENGTH = 4 * KIB;
/** A server that the command leaves running would hold its output open for ever. */
const DRAIN_MS = 200;

export type SetupOptions = { env: NodeJS.ProcessEnv; timeoutMs?: number; signal: AbortSignal };

/**
 * Runs the workspace's set-up command, if it has one, with `sh` at its root. The command came with the manifest:
 * call this only if its sender may run commands here. A failure leaves the workspace in place.
 */
export async function runSetup({ setup, root }: Workspace, options: SetupOptions): Promise<void> {
	if (!setup) return;
	const { env, signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
	signal.throwIfAborted();
	const child = spawn("/bin/sh", ["-c", setup], { cwd: root, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
	const closed = new Promise((resolve) => child.on("close", resolve));
	let tail = "";
	for (const output of [child.stdout, child.stderr]) {
		output.setEncoding("utf8").on("data", (text: string) => {
			tail = (tail + text).slice(-TAIL_LENGTH);
		});
	}

	const timeout = AbortSignal.timeout(timeoutMs);
	const listener = addAbortListener(AbortSignal.any([signal, timeout]), () => killGroup(child.pid));
	const [code, killedBy] = await once(child, "exit").finally(() => listener[Symbol.dispose]());
	const ending = timeout.aborted
		? `did not finish in ${timeoutMs / 1000}s`
		: `ended with ${killedBy ?? `code ${code}`}`;
	await Promise.race([closed, sleep(DRAIN_MS)]);
	child.stdout.destroy();
	child.stderr.destroy();

	signal.throwIfAborted();
	if (code === 0) return;
	throw new FleetError(
		"setup_failed",
		`The set-up command \`${oneLine(setup, 200)}\` ${ending}.\n${printable(tail)}`.trim(),
	);
}

function killGroup(leader: number | undefined): void {
	try {
		if (leader) process.kill(-leader, "SIGKILL");
	} catch (error) {
		// macOS answers EPERM for a group that has only zombies left.
		if (!hasCode(error, "ESRCH", "EPERM")) throw error;
	}
}
