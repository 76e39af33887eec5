import { spawnSync } from "node:child_process";
import { type Readable, Transform, type Writable } from "node:stream";
import { ReadStream } from "node:tty";
import type { Connection } from "../connection.ts";
import { streamInside, untilExit, writeTo } from "./stream.ts";

export type ShellOptions = {
	/** The keys. A terminal is in raw mode until the shell ends. If they end, the shell gets Ctrl-D. */
	input?: Readable;
	/** The screen. Its `columns` and `rows` are read at the start, and at each of its `resize` events. */
	output?: Writable & { columns?: number; rows?: number };
	/** The shell's TERM. The default is this process's. */
	term?: string;
	/** Aborting ends the shell and its jobs. */
	signal?: AbortSignal;
};

/** Returns how to put the terminal back as it was. */
function makeRaw(input: Readable): () => void {
	if (!(input instanceof ReadStream) || input.isRaw) return () => {};
	input.setRawMode(true);
	// Node's raw mode still adds a carriage return to each line feed, which garbles full-screen programs.
	spawnSync("stty", ["-opost"], { stdio: [input, "ignore", "ignore"] });
	return () => void input.setRawMode(false);
}

export async function shell(
	connection: Connection,
	instance: string,
	{ input = process.stdin, output = process.stdout, term = process.env.TERM || "xterm", signal }: ShellOptions,
): Promise<{ exitCode: number }> {
	const size = () => ({ columns: output.columns || 80, rows: output.rows || 24 });
	const items = new Transform({
		objectMode: true,
		// An input that has an encoding gives text.
		transform: (item, _, done) => done(null, typeof item === "string" ? Buffer.from(item) : item),
	});
	const resized = () => items.writable && items.write(size());
	let restore: (() => void) | undefined;
	output.on("resize", resized);
	try {
		const screen = streamInside(connection, "shell", { instance, size: size(), term }, signal, items);
		const exitCode = await untilExit(screen, (_, data) => {
			// Until the shell is there, Ctrl-C stays with this process, so that it can give up on a silent machine.
			if (!restore) {
				restore = makeRaw(input);
				input.pipe(items);
			}
			return writeTo(output, data, signal);
		});
		return { exitCode };
	} finally {
		output.off("resize", resized);
		input.unpipe(items);
		items.end();
		restore?.();
	}
}
