import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getHeapStatistics } from "node:v8";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decode, encode } from "../../mesh/encoding.ts";
import { digest } from "../../mesh/keys.ts";
import { decodeToken, encodeToken } from "../../mesh/pairing/invite-token.ts";
import { readText } from "../../pi/roles/files.ts";
import { preferredModel } from "../../pi/roles/model-preference.ts";
import { parseRole } from "../../pi/roles/role.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { FleetError } from "../../protocol/errors.ts";
import { encodeFrame, FrameDecoder } from "../../protocol/framing.ts";
import { GIB, MIB } from "../../protocol/limits.ts";
import { ToRadius } from "../../radius/wire/frames.ts";
import { readPsRows } from "../../system/process-table.ts";
import { awkwardText, bytes, chunked, chunkSizes, damaged, errorOf, forAll, textFrom } from "../support/properties.ts";
import { scratchDir } from "../support/scratch-dir.ts";

test("these run under a memory cap", () => expect(getHeapStatistics().heap_size_limit).toBeLessThan(512 * MIB));

test("a damaged frame does nothing to the frames of another connection", () => {
	const body = fc.oneof(bytes(), damaged(fc.jsonValue().map((value) => encodeFrame(value).subarray(4))));
	const sound = { type: "item", id: 64, value: [65, "text", { key: 127 }] };
	return forAll(
		[body, chunkSizes],
		async (body, sizes) => {
			const frame = Buffer.concat([Buffer.alloc(4), body]);
			frame.writeUInt32BE(body.length);
			const decoder = new FrameDecoder();
			await errorOf(() => [...chunked(frame, sizes)].flatMap((chunk) => [...decoder.push(chunk)]));
			expect([...new FrameDecoder().push(encodeFrame(sound))][0].value).toEqual(sound);
		},
		2_000,
	);
});

test("a damaged frame to radius does nothing to the frames of another machine", () => {
	const sound = { type: "data", stream: "@A", seq: 64, chunk: Buffer.from([65, 127]) };
	// MessagePack's extension 0x72 makes msgpackr read the numbers from 64 up as records.
	const record = Buffer.from("d4724091a16101", "hex");
	return forAll(
		[fc.oneof(bytes(), damaged(fc.constantFrom(encode(sound), record)))],
		async (frame) => {
			await errorOf(() => decode(ToRadius, frame));
			expect(decode(ToRadius, encode(sound))).toEqual(sound);
		},
		2_000,
	);
});

test.each([
	{ claim: "an array", hex: "00000005dd7fffffff" },
	{ claim: "a map", hex: "00000005df7fffffff" },
	{ claim: "a string", hex: "00000005db7fffffff" },
	{ claim: "a length", hex: "7fffffff" },
])("a short frame that claims $claim of two billion is refused", ({ hex }) => {
	expect(() => [...new FrameDecoder().push(Buffer.from(hex, "hex"))]).toThrow();
});

test("a frame of empty maps, which would take gigabytes to build, is refused at both ends", () => {
	const frame = Buffer.alloc(4 + 64 * MIB, 0x80);
	frame.write("04000000dd03fffffb", "hex");
	expect(() => [...new FrameDecoder().push(frame)]).toThrow("limit of 4000000 plain values");
	expect(() => encodeFrame(Array(4_000_000).fill(0))).toThrow("limit of 4000000 plain values");
});

test("an invite token is read whole, however it is wrapped, or refused with a remedy", () => {
	const invite = { radiusUrls: ["http://127.0.0.1:1"], inviter: digest("a"), secret: digest("b"), expiresAtMs: 1 };
	const token = encodeToken(invite);
	const fields = Buffer.from(token.slice("pifleet1.".length, -4), "base64url");
	const withChecksum = damaged(fc.constant(fields))
		.map((body) => body.toString("base64url"))
		.map((body) => `pifleet1.${body}${digest(body).slice(0, 4)}`);
	const pasted = fc.oneof(awkwardText, damaged(fc.constant(token)).map(String), withChecksum);
	return forAll(
		[pasted, chunkSizes],
		async (text, sizes) => {
			expect(decodeToken([...chunked(Buffer.from(token), sizes)].join("\r\n "))).toEqual(invite);
			const error = await errorOf(() => decodeToken(text));
			if (error) expect(error.code).toMatch(/^bad_(invite|radius_url)$/);
		},
		500,
	);
});

test("a command line in the output of ps is never taken for another process", () => {
	const row = (pid, command) => `  ${pid}     1   ${pid} Ss   Thu Dec  3 09:05:07 2026 ${command}\n`;
	// ps writes a line feed in a command as \012, and pi-fleet reads its output as Latin-1.
	const command = textFrom(row(9, "pi").trimEnd(), "\r", " ").map((text) =>
		Buffer.from(text).toString("latin1").replaceAll("\n", "\\012"),
	);
	return forAll(
		[fc.array(command, { minLength: 1 })],
		(commands) => {
			const stdout = commands.map((text, at) => row(100 + at, text)).join("");
			const rows = readPsRows({ status: 0, stdout, stderr: "" });
			expect(rows.map(({ pid, command }) => [pid, command])).toEqual(commands.map((text, at) => [100 + at, text]));
		},
		1_000,
	);
});

test("a preferred model is a usable one, of its parent's provider and region", () => {
	const words = textFrom("claude", "sonnet", "-", "5", ".", "-v1:0", "-20260101", "/", "@", "batch");
	const place = fc.constantFrom("bedrock/eu.anthropic.", "bedrock/us.anthropic.", "anthropic/x-");
	const model = fc.tuple(place, words).map((parts) => parts.join(""));
	return forAll(
		[fc.array(words), fc.array(model), place],
		(kinds, usable, home) => {
			const allowed = usable.filter((name) => name.startsWith(home));
			expect([undefined, ...allowed]).toContain(preferredModel(kinds, usable, `${home}parent`));
		},
		1_000,
	);
});

const HEADER = '{"type":"session","version":3}\n';

test("a session with loops, twins and damage gives a finite branch of its own lines, or a clear refusal", () => {
	const file = join(scratchDir(), "session.jsonl");
	const id = fc.constantFrom("a", "b", "c", "", "__proto__", null, 7);
	const role = fc.constantFrom("user", "assistant", "toolResult");
	const message = fc.oneof(fc.jsonValue(), fc.record({ role, content: fc.jsonValue() }));
	const entry = fc.record({ type: fc.constant("message"), id, parentId: id, message }).map((e) => JSON.stringify(e));
	return forAll([damaged(fc.array(entry).map((lines) => HEADER + lines.join("\n")))], async (content) => {
		writeFileSync(file, content);
		const error = await errorOf(async () => {
			const tree = await SessionTree.read(file);
			const path = tree.pathTo(tree.lastId);
			tree.requireWhole(path);
			const lines = await Array.fromAsync(tree.entriesOn(path));
			expect(lines).toHaveLength(path.length);
			for (const line of lines) expect(String(content)).toContain(line);
		});
		if (error && !(error instanceof FleetError)) throw error;
	});
});

test("an agent file gives a role or a reason, and never more tools than its author listed", () => {
	const key = fc.constantFrom("model", "class", "output_schema", "required_sections", "disallowedTools", "constructor");
	const piece = fc.constantFrom(..."[]{}:,-|>&*!#'\" \n\t", "&a ", "*a", "<<: ", "---", "x");
	const value = fc.oneof(awkwardText, fc.string({ unit: piece }), fc.json());
	const others = fc.array(fc.tuple(key, value), { maxLength: 3 }).map((all) => all.map((f) => f.join(": ")).join("\n"));
	return forAll(
		[damaged(others)],
		async (fields) => {
			let role = { tools: [] };
			const error = await errorOf(() => {
				role = parseRole(`---\nname: a\ndescription: b\ntools: read\n${fields}\n---\nBody`, () => {});
			});
			// A TypeError or a RangeError would be a slip of ours, not a reason.
			if (error) expect(error.name).toBe("Error");
			expect(role.tools.filter((tool) => ["bash", "edit", "write"].includes(tool))).toEqual([]);
		},
		1_000,
	);
});

test("an agent file whose aliases multiply is refused", () => {
	const levels = Array.from({ length: 12 }, (_, n) => `  l${n + 1}: &l${n + 1} [${Array(9).fill(`*l${n}`)}]`);
	const text = `---\nname: a\ndescription: b\noutput_schema:\n  l0: &l0 [x]\n${levels.join("\n")}\n---\n`;
	expect(() => parseRole(text, () => {})).toThrow(/output_schema is not valid YAML.*alias/);
});

test.each([
	{ what: "a session file", size: GIB + 1, read: SessionTree.read, limit: "limit of 1 GiB" },
	{ what: "a line of a session", size: GIB, read: SessionTree.read, limit: /Line 2 .* limit of 64 MiB/ },
	{ what: "an agent file", size: MIB + 1, read: readText, limit: "limit of 1 MiB" },
])("$what past its limit is refused by name", async ({ size, read, limit }) => {
	const file = join(scratchDir(), "sparse");
	writeFileSync(file, HEADER);
	truncateSync(file, size);
	expect((await errorOf(() => read(file))).message).toMatch(limit);
});
