import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KIB } from "../../protocol/limits.ts";
import type { TaskReport } from "./report.ts";

const MAX_INLINE_BYTES = 24 * KIB;
export const PREVIEW_BYTES = 8 * KIB;

/** An answer as the parent gets it: whole, or its start and a file with all of it. */
export function shortened(answer: string): Pick<TaskReport, "output" | "outputFile" | "error"> {
	if (Buffer.byteLength(answer) <= MAX_INLINE_BYTES) return { output: answer };
	// Streaming makes the decoder hold back a character that the cut split.
	const output = new TextDecoder().decode(Buffer.from(answer).subarray(0, PREVIEW_BYTES), { stream: true });
	try {
		const outputFile = join(mkdtempSync(join(tmpdir(), "pi-fleet-answer-")), "answer.md");
		writeFileSync(outputFile, answer, { mode: 0o600 });
		return { output, outputFile };
	} catch (cause) {
		return { output, error: `Only the answer's start could be kept: ${cause}` };
	}
}
