import { PassThrough } from "node:stream";
import { parseJson, splitLines } from "../../protocol/lines.ts";

/** An abort command is a short line, so longer ones need not be kept. */
const MAX_LINE_BYTES = 4096;

/**
 * Aborts when a Pi in RPC mode is sent `abort`, until `stop` is called.
 * Pi tells an extension of an abort only during a run, and a command is none. So this listens beside Pi's own reader.
 */
export function hearRpcAbort(): { signal: AbortSignal; stop(): void } {
	const heard = new AbortController();
	const input = new PassThrough();
	const overhear = (chunk: Buffer | string) => input.write(chunk);
	process.stdin.on("data", overhear);
	void (async () => {
		for await (const { bytes } of splitLines(input, MAX_LINE_BYTES)) {
			if (Object(parseJson(bytes.toString())).type === "abort") heard.abort();
		}
	})();
	return {
		signal: heard.signal,
		stop() {
			process.stdin.off("data", overhear);
			input.end();
		},
	};
}
