import * as fc from "fast-check";

/** FUZZ_SECONDS=N runs each property for that long, on a new seed unless FUZZ_SEED repeats one that failed. */
const seconds = Number(process.env.FUZZ_SECONDS ?? 0);
const seed = Number(process.env.FUZZ_SEED ?? (seconds ? Date.now() : 1));

/** Checks that `holds` does not throw for any of `runs` inputs. */
export async function forAll(arbitraries, holds, runs = 200) {
	const deadline = performance.now() + seconds * 1000;
	const property = fc.asyncProperty(...arbitraries, async (...inputs) => void (await holds(...inputs)));
	let round = 0;
	do await fc.assert(property, { seed: seed + round++, numRuns: runs });
	while (performance.now() < deadline);
}

/** Any Unicode, with plenty of what terminals and line splitters treat specially. */
export const awkwardText = fc.string({
	unit: fc.oneof(
		fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
		fc.constantFrom(...'a \t\r\n\0\x1b\x7f\x85\x9b\u2028\u2029\u202e\u2066"\\{日😀'),
	),
	maxLength: 40,
});

/** Text that is made mostly of a format's own `pieces`, so that it gets past a parser's first step. */
export const textFrom = (...pieces) =>
	fc
		.array(fc.oneof({ weight: 8, arbitrary: fc.constantFrom(...pieces) }, awkwardText), { maxLength: 14 })
		.map((parts) => parts.join(""));

/** The error that `work` ends with, if any. */
export const errorOf = (work) =>
	Promise.resolve()
		.then(work)
		.then(
			() => undefined,
			(error) => error,
		);

export const bytes = (maxLength = 64) => fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array));

/** The sizes of the pieces in which a stream arrives, repeated for as long as it lasts. */
export const chunkSizes = fc.array(fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 300 })), { minLength: 1 });

export function* chunked(buffer, sizes) {
	for (let start = 0, turn = 0; start < buffer.length; turn++) {
		const end = start + sizes[turn % sizes.length];
		yield buffer.subarray(start, end);
		start = end;
	}
}

/** Valid inputs, each with a few stretches cut out, overwritten or added. */
export function damaged(valid) {
	const edit = fc.record({ at: fc.nat(), remove: fc.nat(4), insert: bytes(4) });
	return fc.tuple(valid, fc.array(edit, { maxLength: 3 })).map(([input, edits]) =>
		edits.reduce((buffer, { at, remove, insert }) => {
			const start = at % (buffer.length + 1);
			return Buffer.concat([buffer.subarray(0, start), insert, buffer.subarray(start + remove)]);
		}, Buffer.from(input)),
	);
}
