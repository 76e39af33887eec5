import type { Writable } from "node:stream";
import { FleetError } from "../../protocol/errors.ts";
import { KIB, MIB } from "../../protocol/limits.ts";
import type { Connection } from "../connection.ts";
import { streamInside, untilExit, writeTo } from "./stream.ts";

const CHUNK_BYTES = 64 * KIB;
const MAX_COLLECTED_BYTES = 64 * MIB;

export type ExecOptions = {
	/** Without it, the command's input is empty. */
	stdin?: string | Uint8Array | AsyncIterable<string | Uint8Array>;
	/** Gets the bytes as they come, and is left open. Without it, they are returned as text. */
	stdout?: Writable;
	stderr?: Writable;
	/** Aborting ends the command's processes. */
	signal?: AbortSignal;
};
/** After a signal, `exitCode` is 128 plus the signal's number. */
export type ExecResult = { exitCode: number; stdout: string; stderr: string };

async function* inChunks(stdin: ExecOptions["stdin"] = ""): AsyncGenerator<Uint8Array> {
	for await (const piece of typeof stdin === "string" || stdin instanceof Uint8Array ? [stdin] : stdin) {
		const bytes = typeof piece === "string" ? Buffer.from(piece) : piece;
		for (let start = 0; start < bytes.length; start += CHUNK_BYTES) yield bytes.subarray(start, start + CHUNK_BYTES);
	}
}

export async function exec(
	connection: Connection,
	instance: string,
	command: string[],
	{ stdin, signal, ...streams }: ExecOptions,
): Promise<ExecResult> {
	if (!command[0]) throw new FleetError("bad_request", "The command is empty.");
	const collected = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
	let collectedBytes = 0;
	const output = streamInside(connection, "exec", { instance, command }, signal, inChunks(stdin));
	const exitCode = await untilExit(output, async (name, data) => {
		if (streams[name]) return writeTo(streams[name], data, signal);
		collected[name].push(data);
		collectedBytes += data.length;
		if (collectedBytes <= MAX_COLLECTED_BYTES) return;
		throw new FleetError("too_large", `The command printed more than ${MAX_COLLECTED_BYTES / MIB} MiB, and is ended.`, {
			remedy: "Stream its output: leave out --json, or give the SDK `stdout` and `stderr`.",
		});
	});
	return { exitCode, stdout: `${Buffer.concat(collected.stdout)}`, stderr: `${Buffer.concat(collected.stderr)}` };
}
