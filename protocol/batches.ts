import { KIB } from "./limits.ts";

const BATCH_SIZE = 256 * KIB;

/** Groups texts into frames of a useful size. Always yields at least one batch, and marks the last. */
export async function* inBatches(
	texts: AsyncIterable<string> | Iterable<string>,
): AsyncGenerator<{ batch: string[]; last: boolean }> {
	let batch: string[] = [];
	let size = 0;
	for await (const text of texts) {
		if (size > 0 && size + text.length > BATCH_SIZE) {
			yield { batch, last: false };
			[batch, size] = [[], 0];
		}
		batch.push(text);
		size += text.length;
	}
	yield { batch, last: true };
}
