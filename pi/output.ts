import * as z from "zod";
import { parseJson, splitLines } from "../protocol/lines.ts";

const PiRecord = z.looseObject({ type: z.string() });
/** An event, a response or a UI request. Fields and types that we do not know pass through. */
export type PiRecord = z.infer<typeof PiRecord>;

export type Output =
	| { kind: "record"; record: PiRecord; json: string }
	/** Something else in Pi's process wrote to its stdout. */
	| { kind: "noise"; text: string }
	| { kind: "too_long"; start: string };

const RECORD_START = /\{"(?:type|id)":/g;
/** Each try parses the rest of the line. */
const MAX_RECOVERY_TRIES = 16;

function parseRecord(json: string): Output | undefined {
	const value = parseJson(json);
	// The parsed copy would reorder the keys.
	return PiRecord.safeParse(value).success ? { kind: "record", record: value as PiRecord, json } : undefined;
}

/** Noise that ends without a line break shares its line with the next record. */
function recover(line: string): Output[] {
	for (const { index } of line.matchAll(RECORD_START).take(MAX_RECOVERY_TRIES)) {
		const record = parseRecord(line.slice(index));
		if (record) return [{ kind: "noise", text: line.slice(0, index) }, record];
	}
	return line.trim() ? [{ kind: "noise", text: line }] : [];
}

/** Reads the stdout of a Pi in RPC or JSON mode. */
export async function* readOutput(stdout: AsyncIterable<Buffer>): AsyncGenerator<Output> {
	for await (const { bytes, tooLong } of splitLines(stdout)) {
		const line = bytes.toString();
		const whole: Output | undefined = tooLong ? { kind: "too_long", start: line } : parseRecord(line);
		if (whole) yield whole;
		else yield* recover(line);
	}
}
