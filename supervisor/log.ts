import { basename, dirname } from "node:path";
import type { Writable } from "node:stream";
import { type Logger, multistream, pino } from "pino";
import { createStream } from "rotating-file-stream";

/** Logs to `file` and one older file, of 5 MB each, and to stderr too if someone is watching. */
export function openLog(file: string, toStderr: boolean): { log: Logger; close(): Promise<void> } {
	const rotating = createStream(basename(file), { path: dirname(file), size: "5M", rotate: 1, mode: 0o600 });
	// A full disk costs log lines, not the supervisor.
	(rotating as Writable).on("error", () => {});
	const streams = toStderr ? [rotating, process.stderr] : [rotating];
	return {
		log: pino({ base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime }, multistream(streams)),
		close: () => new Promise((resolve) => rotating.end(resolve)),
	};
}
