// Runs a shell command of the user's: a set-up, environment or notify command.
import { spawn } from "node:child_process";
import { addAbortListener, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { anySignal } from "../protocol/condition.ts";
import { MIB } from "../protocol/limits.ts";
import type { Confinement } from "../protocol/sandbox.ts";
import { recordChild } from "./process-records.ts";
import { tagged } from "./process-tags.ts";
import { endProcesses, killGroup } from "./process-tree.ts";
import { confine } from "./sandbox/confine.ts";

const MAX_OUTPUT_LENGTH = MIB;
/** A server that the command leaves running would hold its output open for ever. */
const DRAIN_MS = 200;

export type CommandOptions = {
	env: NodeJS.ProcessEnv;
	timeoutMs: number;
	cwd?: string;
	input?: string;
	signal?: AbortSignal;
	confinement?: Confinement;
};

export type CommandResult = {
	/** How it ended, as words that follow its name. Undefined if it exited with 0. */
	failure: string | undefined;
	/** The last MiB of each. `output` is the two as they came. */
	stdout: string;
	stderr: string;
	output: string;
};

/**
 * Runs `command` with `sh`.
 *
 * Contract:
 * - At the timeout, or when `signal` aborts, the command and all that it started are ended. An abort then throws.
 * - What a command that ends by itself leaves running stays, and belongs to any tag that `env` has. In a sandbox it ends too.
 */
export async function runCommand(command: string, options: CommandOptions): Promise<CommandResult> {
	const { env, timeoutMs, cwd, input = "", signal, confinement } = options;
	signal?.throwIfAborted();
	const tag = crypto.randomUUID();
	const { file, args, ...place } = confine(
		{ file: "/bin/sh", args: ["-c", command], cwd, env: tagged(env, tag) },
		confinement,
	);
	const child = spawn(file, args, { ...place, detached: true });
	recordChild(child, env);
	const closed = new Promise((resolve) => child.on("close", resolve));
	const text = { stdout: "", stderr: "", output: "" };
	for (const name of ["stdout", "stderr"] as const) {
		child[name].setEncoding("utf8").on("data", (more: string) => {
			for (const kept of [name, "output"] as const) text[kept] = (text[kept] + more).slice(-MAX_OUTPUT_LENGTH);
		});
	}
	// A command need not read its input.
	child.stdin.on("error", () => {}).end(input);

	const timeout = AbortSignal.timeout(timeoutMs);
	const cutOff = anySignal([timeout, signal]);
	const listener = addAbortListener(cutOff, () => killGroup(child));
	const [code, killedBy] = await once(child, "exit").finally(() => listener[Symbol.dispose]());
	const ending = timeout.aborted
		? `did not finish in ${timeoutMs / 1000} s`
		: `ended with ${killedBy ?? `code ${code}`}`;
	// Some may have left the process group.
	if (cutOff.aborted) await endProcesses(tag);
	await Promise.race([closed, sleep(DRAIN_MS)]);
	child.stdout.destroy();
	child.stderr.destroy();
	signal?.throwIfAborted();
	return { failure: code === 0 ? undefined : ending, ...text };
}
