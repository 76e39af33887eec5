import type { Command } from "commander";
import type { RpcStream } from "../../client/rpc-stream.ts";
import { FleetError } from "../../protocol/errors.ts";
import { PiCommand } from "../../protocol/instance.ts";
import { MAX_MESSAGE_BYTES, MIB } from "../../protocol/limits.ts";
import { parseJson, splitLines } from "../../protocol/lines.ts";
import { action, positiveInteger, usageError } from "../action.ts";
import type { LogsFlags } from "../logs.ts";
import { safeJson, write } from "../output.ts";
import { warnOfEnvironment } from "../waiting.ts";
import { promptText } from "./talk.ts";

function parseCommand(json: string): PiCommand {
	const command = PiCommand.safeParse(parseJson(json)).data;
	if (!command) throw usageError('A command is a JSON object with a "type".', `For example: '{"type":"get_state"}'`);
	return command;
}

/** Pi answers a line that it cannot use with a failed response, and so do we. */
async function sendStdin(stream: RpcStream): Promise<void> {
	for await (const { bytes, tooLong } of splitLines(process.stdin)) {
		const line = new TextDecoder().decode(bytes).trim();
		let command: PiCommand | undefined;
		try {
			if (tooLong) throw new FleetError("too_large", `The line is over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB.`);
			if (!line) continue;
			command = parseCommand(line);
			await stream.send(command);
		} catch (error) {
			const failed = { id: command?.id, type: "response", command: command?.type ?? "parse", success: false };
			await write(`${JSON.stringify({ ...failed, error: FleetError.from(error).message })}\n`);
		}
	}
	stream.end();
}

export function addStreamCommands(program: Command): void {
	program
		.command("logs")
		.description("print the conversation")
		.argument("<instance>")
		.option("-f, --follow", "keep printing as it goes on, until the instance is stopped")
		.option("-n, --tail <count>", "only the last messages", positiveInteger)
		.option("--times", "show when each message was written (default in a terminal)")
		.option("--no-times", "leave the times out")
		.option("--peek", "leave the outcome and any failures unread")
		.action(action<LogsFlags>(async (invocation) => (await import("../logs.ts")).printLogs(invocation)));

	program
		.command("rpc")
		.description("send one of Pi's RPC commands and print the response")
		.argument("<instance>")
		.argument("<json>", "the command; - reads stdin")
		.action(
			action(async ({ fleet, args: [instance = "", command = ""] }) => {
				const response = await fleet.rpc(instance, parseCommand(await promptText(command)));
				warnOfEnvironment(await fleet.status(instance));
				if (!response.success) process.exitCode = 1;
				return { fields: { response }, text: safeJson(JSON.stringify(response, undefined, 2)) };
			}),
		);

	program
		.command("rpc-stream")
		.description("speak Pi's RPC protocol with an instance on stdin and stdout")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [instance = ""] }) => {
				const stream = await fleet.rpcStream(instance);
				warnOfEnvironment(await fleet.status(instance));
				sendStdin(stream).catch(() => stream.end());
				try {
					for await (const line of stream.lines) await write(`${safeJson(line)}\n`);
				} finally {
					process.stdin.destroy();
				}
				return undefined;
			}),
		);

	program
		.command("acp")
		.description("let an editor drive instances through the Agent Client Protocol, on stdin and stdout")
		.option("--on <machine>", "start new sessions there, in a copy of the project")
		.action(
			action<{ on?: string }>(async ({ fleet, options: { on } }) => {
				const { serveAcp } = await import("../../acp/serve.ts");
				await serveAcp(fleet, { input: process.stdin, output: process.stdout, on });
				return undefined;
			}),
		);
}
