import { KIB, MAX_MESSAGE_BYTES } from "./limits.ts";

const LF = 0x0a;

export type Line = {
	/** Without the LF. Of a line that is too long, only the start. */
	bytes: Buffer;
	tooLong: boolean;
};

/**
 * Splits JSONL on LF alone; `readline` also splits on U+2028, which is legal inside a JSON string.
 * A line is reported as too long the moment it passes the limit, and the rest of it is skipped.
 */
export async function* splitLines(source: AsyncIterable<Buffer>, maxBytes = MAX_MESSAGE_BYTES): AsyncGenerator<Line> {
	let pieces: Buffer[] = [];
	let length = 0;
	for await (const chunk of source) {
		for (let start = 0; start < chunk.length; ) {
			const lineFeed = chunk.indexOf(LF, start);
			const end = lineFeed === -1 ? chunk.length : lineFeed;
			if (length <= maxBytes) {
				pieces.push(chunk.subarray(start, end));
				length += end - start;
				if (length > maxBytes) yield { bytes: Buffer.concat(pieces.splice(0), Math.min(KIB, maxBytes)), tooLong: true };
			}
			if (lineFeed !== -1) {
				if (length <= maxBytes) yield { bytes: Buffer.concat(pieces, length), tooLong: false };
				pieces = [];
				length = 0;
			}
			start = end + 1;
		}
	}
	if (pieces.length > 0) yield { bytes: Buffer.concat(pieces, length), tooLong: false };
}

/** Returns undefined for text that is not JSON. */
export function parseJson(text: string): unknown {
	try {
		return JSON.parse(text);
	} catch {
		return undefined;
	}
}
