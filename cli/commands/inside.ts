import { once } from "node:events";
import type { Command } from "commander";
import type { Copied, CopyFilesOptions } from "../../client/inside/files.ts";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine, plural, printable } from "../../protocol/text.ts";
import { action, usageError } from "../action.ts";
import { print, type Report, tell, tellError } from "../output.ts";
import { megabytes, showingProgress } from "../views/progress.ts";

/** Leaves the alternate screen, shows the cursor, and turns off colours, mouse reports and bracketed paste. */
const RESET_SCREEN = "\x1b[?1047l\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\n";

/** Aborts at the first signal to end, so that the command can clean up. A second one ends the process. */
function interruption(): AbortSignal {
	const interrupted = new AbortController();
	const reason = new FleetError("aborted", "The copy was interrupted.", {
		remedy: "Copy again. Each file that was copied so far is whole.",
	});
	for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(name, () => interrupted.abort(reason));
	return interrupted.signal;
}

async function reportCopy(copy: (options: CopyFilesOptions) => Promise<Copied>): Promise<Report> {
	const copied = await showingProgress((onProgress) => copy({ onProgress, signal: interruption() }));
	const { files, bytes, path, skipped } = copied;
	for (const left of skipped) tell(`Left out ${oneLine(left)}, which is not a file, a folder or a link.`);
	return { fields: copied, text: `Copied ${plural(files, "file")} (${megabytes(bytes)}) to ${oneLine(path)}.` };
}

const portOf = (text: string): number => (/^\d+$/.test(text) ? Number(text) : Number.NaN);

export function addInsideCommands(program: Command): void {
	program
		.command("exec")
		.description("run a command in an instance's directory and environment, without waking it")
		.usage("[options] <instance> -- <command...>")
		.argument("<instance>")
		.argument("<command...>")
		.action(
			action(async ({ fleet, args: [instance = "", ...command], json }) => {
				const streams = json ? {} : { stdout: process.stdout, stderr: process.stderr };
				// Input that the command left unread would keep this process alive.
				const result = await fleet
					.exec(instance, command, { stdin: process.stdin, ...streams })
					.finally(() => process.stdin.destroy());
				process.exitCode = result.exitCode;
				return { fields: result };
			}),
		);

	program
		.command("shell")
		.description("open an interactive shell in an instance's directory and environment")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [instance = ""] }) => {
				if (!process.stdin.isTTY || !process.stdout.isTTY)
					throw usageError("shell needs a terminal.", "Use `pi-fleet exec` in scripts.");
				const result = await fleet.shell(instance).catch((error) => {
					// A full-screen program that was cut off has not put the screen back.
					if (FleetError.from(error).code === "disconnected") process.stdout.write(RESET_SCREEN);
					throw error;
				});
				process.exitCode = result.exitCode;
				return { fields: result };
			}),
		);

	program
		.command("path")
		.description("print an instance's directory")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [instance = ""] }) => {
				const found = await fleet.path(instance);
				return { fields: found, text: printable(found.path) };
			}),
		);

	program
		.command("get")
		.description("copy a file or a folder from an instance's directory, ignored ones too")
		.argument("<instance>")
		.argument("<source>", "a path in the instance's directory")
		.argument("[path]", "where to put it here (default: the current directory)")
		.action(
			action(({ fleet, args: [instance = "", source = "", destination] }) =>
				reportCopy((options) => fleet.get(instance, source, destination, options)),
			),
		);

	program
		.command("put")
		.description("copy a file or a folder into an instance's directory")
		.argument("<instance>")
		.argument("<file>", "a file or a folder here")
		.argument("[destination]", "where to put it there (default: the instance's directory)")
		.action(
			action(({ fleet, args: [instance = "", file = "", destination] }) =>
				reportCopy((options) => fleet.put(instance, file, destination, options)),
			),
		);

	program
		.command("forward")
		.description("show a port of an instance's machine on this machine's loopback, until Ctrl-C")
		.argument("<instance>")
		.argument("<port>")
		.argument("[local-port]", "the port here (default: the same if it is free, else any)")
		.action(
			action(async ({ fleet, args: [instance = "", port = "", local], json }) => {
				const localPort = local === undefined ? undefined : portOf(local);
				const { close, ...fields } = await fleet.forward(instance, portOf(port), { localPort, onError: tellError });
				const interrupted = once(interruption(), "abort");
				if (!json) tell(`Forwarding to port ${fields.port} of ${oneLine(instance)}. Ctrl-C stops it.`);
				await print("forward_result", { fields, text: fields.url }, json);
				await interrupted;
				close();
				return undefined;
			}),
		);
}
