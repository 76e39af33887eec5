// Runs one program in an instance's directory, for as long as its client is there.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { addAbortSignal, PassThrough, Readable } from "node:stream";
import type { Environment } from "../../pi/environment.ts";
import type { CommandOutput } from "../../protocol/api/inside.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import type { Confinement } from "../../protocol/sandbox.ts";
import { oneLine } from "../../protocol/text.ts";
import { forgetProcesses, recordChild, recordedProcesses } from "../../system/process-records.ts";
import { tagged } from "../../system/process-tags.ts";
import { endProcesses } from "../../system/process-tree.ts";
import { confine } from "../../system/sandbox/confine.ts";
import { endIfSupervisorDies } from "./end-with-supervisor.ts";

export type CommandPlace = { instanceId: string; cwd: string; env: Environment; confinement?: Confinement };

/** It is not the tag of the instance's Pi, so that sleep and crashes leave these commands alone. */
const tagOfCommands = (instanceId: string) => `commands-${instanceId}`;

/** Ends the commands and shells of an instance, with all that they left running. */
export async function endCommandsOf(instanceId: string): Promise<void> {
	const tag = tagOfCommands(instanceId);
	if (recordedProcesses(tag).length > 0) await endProcesses(tag);
}

/** What a shell would print and return for a program that does not start. */
function notStarted(program: string, error: unknown): CommandOutput[] {
	const name = oneLine(program, 200);
	const isMissing = hasCode(error, "ENOENT", "ENOTDIR");
	if (!isMissing && !hasCode(error, "EACCES"))
		throw new FleetError("start_failed", `Could not start "${name}": ${messageOf(error)}`);
	const hint = name.includes(" ") ? " For a line of shell, put `sh -c` before it." : "";
	const data = Buffer.from(`pi-fleet: ${name}: ${isMissing ? "command not found" : "permission denied"}.${hint}\n`);
	return [{ stream: "stderr", data }, { exitCode: isMissing ? 127 : 126 }];
}

/** Reads no faster than its own reader, so a slow client holds up the command and fills no memory. */
function outputOf(child: ChildProcessWithoutNullStreams, signal: AbortSignal): PassThrough {
	const output = new PassThrough({ objectMode: true, highWaterMark: 1 });
	const exit = once(child, "exit") as Promise<[number | null, NodeJS.Signals]>;
	const copies = (["stdout", "stderr"] as const).map(async (stream) => {
		for await (const data of child[stream]) {
			// Once the reader has gone, the rest is dropped, so that the program can still print as it cleans up.
			await unlessAborted(new Promise((taken) => output.write({ stream, data }, taken)), signal).catch(() => {});
		}
	});
	Promise.all([exit, ...copies]).then(
		([[code, killedBy]]) => output.end({ exitCode: code ?? 128 + constants.signals[killedBy] }),
		(error) => output.destroy(error),
	);
	return addAbortSignal(signal, output);
}

/**
 * Contract:
 * - It ends when the program has exited and its output has closed. What it left in the background then stays, unless it is confined.
 * - If `signal` aborts, the reader leaves or the supervisor dies before that, all of the program's processes are ended.
 */
export async function* runInside(
	[program = "", ...args]: string[],
	place: CommandPlace,
	input: AsyncIterable<Uint8Array>,
	signal: AbortSignal,
): AsyncGenerator<CommandOutput> {
	signal.throwIfAborted();
	const tag = crypto.randomUUID();
	const env = tagged(tagged(place.env, tagOfCommands(place.instanceId)), tag);
	const dismissWatcher = endIfSupervisorDies(tag);
	let running: ChildProcessWithoutNullStreams | undefined;
	try {
		try {
			const command = confine({ file: program, args, cwd: place.cwd, env }, place.confinement);
			const child = spawn(command.file, command.args, { cwd: command.cwd, env: command.env, detached: true });
			recordChild(child, env);
			await once(child, "spawn");
			running = child;
		} catch (error) {
			return yield* notStarted(program, error);
		}
		// A program need not read its input. Input that is cut off is left open, so that it is not taken to be whole.
		Readable.from(input)
			.on("error", () => {})
			.pipe(running.stdin)
			.on("error", () => {});
		yield* outputOf(running, signal);
		running = undefined;
	} finally {
		if (running) {
			await endProcesses(tag);
			for (const stream of running.stdio) stream?.destroy();
		} else forgetProcesses(tag);
		dismissWatcher();
	}
}
