import * as fc from "fast-check";
import { expect, test } from "vitest";
import { hasAtMostJsonValues, hasAtMostValues } from "../../protocol/count-values.ts";
import { encodeFrame, FrameDecoder } from "../../protocol/framing.ts";
import { awkwardText, bytes, chunked, chunkSizes, forAll } from "../support/properties.ts";

const message = fc.record({
	text: awkwardText,
	chunk: bytes(600),
	values: fc.array(fc.oneof(fc.maxSafeInteger(), fc.boolean(), fc.constantFrom(null, undefined, 0.25))),
});

test("frames come out as they went in, however the stream is cut", () =>
	forAll([fc.array(message), chunkSizes], (messages, sizes) => {
		const frames = messages.map(encodeFrame);
		const decoder = new FrameDecoder();
		const decoded = [...chunked(Buffer.concat(frames), sizes)].flatMap((chunk) => [...decoder.push(chunk)]);
		expect(decoded).toEqual(messages.map((value, index) => ({ value, bytes: frames[index].length })));
	}));

test("a frame at the limit is read, and the next one, a byte longer, is refused by its prefix alone", () => {
	const frame = encodeFrame("x".repeat(99));
	const longer = encodeFrame("x".repeat(100));
	const frames = new FrameDecoder(frame.length - 4).push(Buffer.concat([frame, longer.subarray(0, 4)]));
	expect(frames.next().value.value).toHaveLength(99);
	expect(() => frames.next()).toThrow("over the limit of 101 bytes");
});

test("a large frame is not overwritten by those that are made while it waits to be sent", () => {
	const messages = ["small", "a".repeat(3_000_000), "small again", "b".repeat(3_000_000), "last"];
	const decoded = [...new FrameDecoder().push(Buffer.concat(messages.map(encodeFrame)))];
	expect(decoded.map(({ value }, at) => value === messages[at])).not.toContain(false);
	expect(decoded).toHaveLength(messages.length);
});

function countOf(value) {
	if (typeof value !== "object" || value === null || Buffer.isBuffer(value)) return 1;
	const members = Array.isArray(value) ? value : Object.entries(value).flat();
	return members.reduce((sum, member) => sum + countOf(member), 1);
}

test("values are counted exactly, without being built", () => {
	const long = ["x".repeat(300), "x".repeat(70_000), Buffer.alloc(70_000), Array(20).fill(-200), 40_000, -40_000];
	return forAll([message, fc.jsonValue(), fc.integer()], (...values) => {
		const value = [...values, long];
		const body = encodeFrame(value).subarray(4);
		expect([0, -1].map((more) => hasAtMostValues(body, countOf(value) + more))).toEqual([true, false]);
	});
});

test("values in JSON are counted outside its strings only", () => {
	const json = JSON.stringify([1, { key: 'a, "b", [c]\\' }, null]);
	expect([6, 5].map((max) => hasAtMostJsonValues(json, max))).toEqual([true, false]);
});
