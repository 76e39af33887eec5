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

function parseRecord(json: string): Output | undefined {
	const value = parseJson(json);
	// The parsed copy would reorder the keys.
	return PiRecord.safeParse(value).success ? { kind: "record", record: value as PiRecord, json } : undefined;
}

/** Where the JSON object that ends `line` begins. It reads backwards, since nothing is known of what comes before. */
function startOfLastObject(line: string): number {
	let depth = 0;
	let inString = false;
	for (let at = line.length - 1; at > 0; at--) {
		// Inside a string, a quote after a backslash is always an escaped one.
		if (line[at] === '"') inString = !inString || line[at - 1] === "\\";
		else if (!inString && line[at] === "}") depth++;
		else if (!inString && line[at] === "{" && --depth === 0) return at;
	}
	return line.length;
}

/** Noise that ends without a line break shares its line with the next record. */
function recover(line: string): Output[] {
	const start = startOfLastObject(line);
	const json = line.slice(start);
	// Pi begins each record with one of these.
	const record = /^\{"(type|id)":/.test(json) && parseRecord(json);
	if (record) return [{ kind: "noise", text: line.slice(0, start) }, record];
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
