// An interactive shell on a pseudo-terminal. Node cannot open one, so `script` does, which Linux and macOS both have.
import { execFile } from "node:child_process";
import { userInfo } from "node:os";
import { promisify } from "node:util";
import type { CommandOutput, TerminalInput, WindowSize } from "../../protocol/api/inside.ts";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { type CommandPlace, runInside } from "./command.ts";

const IS_LINUX = process.platform === "linux";
const RESIZE_TIMEOUT_MS = 5_000;
/** What `tty` prints on the new terminal, before the shell starts. */
const DEVICE_LINE = /^.*?(\/dev\/[\w/]+)\r*\n/s;

function underScript(line: string): string[] {
	if (IS_LINUX) return ["script", "-qefc", line, "/dev/null"];
	// Apple's `script` refuses a socket as its input, and Node's pipes are sockets. So `cat` feeds it through a real pipe.
	const piped = 'exec 3<&0; exec /usr/bin/script -q /dev/null /bin/sh -c "$0" < <(exec cat <&3 2>/dev/null) 3<&-';
	return ["/bin/bash", "--norc", "-c", piped, line];
}

const sizeWords = ({ rows, columns }: WindowSize) => ["rows", `${rows}`, "cols", `${columns}`];

/** The kernel tells the program in the foreground. A failure is ignored, since the terminal may have just closed. */
async function resize(device: string, size: WindowSize): Promise<void> {
	const args = [IS_LINUX ? "-F" : "-f", device, ...sizeWords(size)];
	await promisify(execFile)("stty", args, { timeout: RESIZE_TIMEOUT_MS }).catch(() => {});
}

/** Runs the user's shell. It is not a login shell, because a profile would reset the instance's PATH. */
export async function* runShell(
	{ size, term }: { size: WindowSize; term: string },
	place: CommandPlace,
	input: AsyncIterable<TerminalInput>,
	signal: AbortSignal,
): AsyncGenerator<CommandOutput> {
	const shell = shellWord(place.env.SHELL || userInfo().shell || "/bin/sh");
	const line = `stty ${sizeWords(size).join(" ")} echo iutf8 2>/dev/null; tty; SHELL=${shell} exec ${shell} -i`;
	// `script` gives that line to $SHELL. The other variables describe the terminal that started the instance.
	const { COLUMNS, LINES, TMUX, TMUX_PANE, ...kept } = place.env;
	const env = { ...kept, SHELL: "/bin/sh", TERM: term };

	const device = Promise.withResolvers<string>();
	async function* keys() {
		// Until the device's name has been read, the echo of a key would be mixed with it.
		const path = await device.promise;
		for await (const item of input) {
			if (item instanceof Uint8Array) yield item;
			// A sandbox has terminals of its own, and outside the same name is another's.
			else if (!place.confinement) await resize(path, item);
		}
	}

	let opening: string | undefined = "";
	let complaint = "";
	for await (const item of runInside(underScript(line), { ...place, env }, keys(), signal)) {
		if (opening === undefined) yield item;
		else if ("exitCode" in item)
			throw new FleetError("no_terminal", `Could not open a terminal. ${oneLine(complaint + opening, 300)}`);
		else if (item.stream === "stderr") complaint += Buffer.from(item.data);
		else {
			opening += Buffer.from(item.data).toString("latin1");
			const [found, path] = opening.match(DEVICE_LINE) ?? [];
			if (!found || !path) continue;
			device.resolve(path);
			yield { stream: "stdout", data: Buffer.from(opening.slice(found.length), "latin1") };
			opening = undefined;
		}
	}
}
