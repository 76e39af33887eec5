import * as fc from "fast-check";
import { expect, test } from "vitest";
import { splitLines } from "../../protocol/lines.ts";
import { awkwardText, chunked, chunkSizes, forAll } from "../support/properties.ts";

const line = awkwardText.map((text) => Buffer.from(text.replaceAll("\n", "")));

test("only LF ends a line, and a long line costs no other, however the stream is cut", () =>
	forAll([fc.array(line), line, chunkSizes, fc.integer({ min: 1, max: 60 })], async (lines, last, sizes, maxBytes) => {
		const stream = Buffer.concat([...lines.flatMap((bytes) => [bytes, Buffer.from("\n")]), last]);
		const expected = (last.length > 0 ? [...lines, last] : lines).map((bytes) => ({
			bytes: bytes.subarray(0, maxBytes),
			tooLong: bytes.length > maxBytes,
		}));
		expect(await Array.fromAsync(splitLines(chunked(stream, sizes), maxBytes))).toEqual(expected);
	}));
