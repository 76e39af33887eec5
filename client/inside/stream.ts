import type { Writable } from "node:stream";
import { type CommandOutput, INSIDE_API, type InsideApi } from "../../protocol/api/inside.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { InputOf, ItemOf, ParamsOf, StreamName } from "../../protocol/peer/methods.ts";
import { addressRemedy } from "../../protocol/remedies/for-instance.ts";
import type { Connection } from "../connection.ts";

type Name = StreamName<InsideApi>;

const COPY_CUT_OFF = "Copy again. Each file that was copied so far is whole.";
const AFTER_LOST_LINK: Record<Name, string> = {
	exec: "The command is ended, and may have done part of its work. Run it again if that is safe.",
	shell: "The shell is ended, with its jobs. Open another.",
	getFiles: COPY_CUT_OFF,
	putFiles: COPY_CUT_OFF,
	connectPort: "Connect again.",
};

/** Opens a stream once. It is never sent again, because its input has been used up and it may have had effects. */
export async function* streamInside<Method extends Name>(
	connection: Connection,
	method: Method,
	params: ParamsOf<SupervisorApi[Method]> & { instance: string },
	signal?: AbortSignal,
	input?: AsyncIterable<InputOf<SupervisorApi[Method]>>,
): AsyncGenerator<ItemOf<SupervisorApi[Method]>> {
	try {
		yield* (await connection.openFor(INSIDE_API, signal)).stream(method, params, signal, input);
	} catch (error) {
		if (!hasCode(error, "disconnected")) throw addressRemedy(error, params.instance);
		throw new FleetError("disconnected", FleetError.from(error).message, { remedy: AFTER_LOST_LINK[method] });
	}
}

/** Resolves once `to` has taken the bytes, so that a slow reader holds up the sender. */
export function writeTo(to: Writable, data: Uint8Array, signal?: AbortSignal): Promise<void> {
	const written = new Promise<void>((resolve, reject) =>
		to.write(data, (error) => (error ? reject(error) : resolve())),
	);
	return unlessAborted(written, signal);
}

/** Hands a command's output to `write`, and resolves with its exit code. */
export async function untilExit(
	output: AsyncIterable<CommandOutput>,
	write: (stream: "stdout" | "stderr", data: Uint8Array) => Promise<void> | void,
): Promise<number> {
	let exitCode: number | undefined;
	// Leaving at the exit code would cancel the request, and so end what the command left in the background.
	for await (const item of output) {
		if ("exitCode" in item) exitCode = item.exitCode;
		else await write(item.stream, item.data);
	}
	if (exitCode === undefined) throw new FleetError("outcome_unknown", "The command ended without an exit code.");
	return exitCode;
}
