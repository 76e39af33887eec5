import * as fc from "fast-check";
import { expect, test } from "vitest";
import { readOutput } from "../../pi/output.ts";
import { awkwardText, chunked, chunkSizes, forAll } from "../support/properties.ts";

const read = (text, sizes = [1]) => Array.fromAsync(readOutput(chunked(Buffer.from(text), sizes)));

const record = fc.oneof(
	awkwardText.map((delta) => ({ type: "message_update", event: { type: "text_delta", delta } })),
	awkwardText.map((id) => ({ id, type: "response", success: true })),
);
const noise = fc.oneof(awkwardText, fc.constantFrom("", "null\n", "[1]\n", '{"type":7}\n', '{"type":"torn","text":"'));

test("a byte at a time, text with line separators and wide characters is intact", async () => {
	const json = JSON.stringify({ zebra: 1, type: "message_end", text: "a\u2028b\u2029日本語😀" });
	expect(await read(`${json}\n`)).toEqual([{ kind: "record", record: JSON.parse(json), json }]);
});

test("noise, with or without a line break, loses no record and makes none up", () =>
	forAll([fc.array(fc.tuple(noise, record)), chunkSizes], async (writes, sizes) => {
		const outputs = await read(writes.map(([text, value]) => `${text}${JSON.stringify(value)}\n`).join(""), sizes);
		expect(outputs.flatMap((output) => output.record ?? [])).toEqual(writes.map(([, value]) => value));
	}));

test("noise is reported, and blank lines are not", async () => {
	expect(await read('debug\n\n \r\n50%{"type":"agent_end"}\r\n')).toMatchObject([
		{ kind: "noise", text: "debug" },
		{ kind: "noise", text: "50%" },
		{ kind: "record", record: { type: "agent_end" } },
	]);
});

test("an extension that prints a long list of objects with no line break does not hide the next record", async () => {
	const dump = JSON.stringify(Array.from({ length: 500 }, (_, id) => ({ id })));
	const json = JSON.stringify({ type: "message_end", content: Array(500).fill({ type: "text", text: '}"{\\' }) });
	expect(await read(`${dump}${json}\n`, [4096])).toMatchObject([{ text: dump }, { json }]);
});
