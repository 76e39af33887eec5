import { anySignal } from "../protocol/condition.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Cursor, PiCommand } from "../protocol/instance.ts";
import type { Connection } from "./connection.ts";

/** An instance as `pi --mode rpc` would present it: commands in, and lines of JSON out, in Pi's own order. */
export type RpcStream = {
	/** Resolves when the instance has the command. Its response arrives in `lines`. */
	send(command: PiCommand): Promise<void>;
	/** Ends `lines` once every command sent so far has its response. */
	end(): void;
	/** Open dialogs, then events and this stream's responses. Throws `not_running` if Pi ends first. */
	lines: AsyncIterable<string>;
};

export async function openRpcStream(
	connection: Connection,
	instance: string,
	signal?: AbortSignal,
): Promise<RpcStream> {
	const mailbox = crypto.randomUUID();
	const finished = new AbortController();
	let cursor: Cursor | undefined;
	let unanswered = 0;
	let ending = false;

	const either = anySignal([signal, finished.signal]);
	const batches = connection.stream("events", () => ({ instance, cursor, mailbox, attached: true }), either);
	// Having the cursor before any command is sent means that no response can be missed.
	let batch = await batches.next();

	function finishIfDone(): void {
		if (ending && unanswered <= 0) finished.abort();
	}

	async function* lines(): AsyncGenerator<string> {
		try {
			for (; !batch.done; batch = await batches.next()) {
				cursor = batch.value.cursor;
				for (const { json, response } of batch.value.events) {
					yield json;
					if (response) unanswered--;
				}
				finishIfDone();
			}
		} catch (error) {
			if (!finished.signal.aborted) throw error;
		} finally {
			await batches.return(undefined);
		}
		if (!finished.signal.aborted)
			throw new FleetError("not_running", "The instance's Pi has ended.", { remedy: "`pi-fleet status` says why." });
	}

	return {
		lines: lines(),
		async send(command) {
			const commandId = crypto.randomUUID();
			const expected = command.type === "extension_ui_response" ? 0 : 1;
			unanswered += expected;
			await connection
				.call("post", (ageMs) => ({ instance, commandId, ageMs, command, mailbox }), signal)
				.catch((error) => {
					unanswered -= expected;
					throw error;
				});
		},
		end() {
			ending = true;
			finishIfDone();
		},
	};
}
