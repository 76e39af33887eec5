import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readHeader } from "../../pi/session/read.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { resultsForOpenCalls } from "../../pi/session/write.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const entry = (id, parentId, role, content, more = {}) =>
	JSON.stringify({ type: "message", id, parentId, message: { role, content, ...more } });
const call = (id) => ({ type: "toolCall", id, name: "bash" });
const LINES = [
	JSON.stringify({ type: "session", version: 3, cwd: "/project" }),
	entry("a1", null, "user", "one\u2028two"),
	entry("b1", "a1", "assistant", "a branch that was left"),
	entry("b2", "a1", "assistant", [call("done"), call("open")]),
	entry("c1", "b2", "toolResult", "ok", { toolCallId: "done" }),
];

function save(text) {
	const file = join(scratchDir(), "session.jsonl");
	writeFileSync(file, text);
	return file;
}

test.each([
	{ story: "as Pi writes it", text: `${LINES.join("\n")}\n` },
	{ story: "with no last line break", text: LINES.join("\n") },
	{ story: "with a BOM, CRLF and blank lines", text: `\ufeff${LINES.join("\r\n\r\n")}` },
	{ story: "with a torn last line", text: `${LINES.join("\n")}\n{"type":"mess` },
])("a session $story gives its active branch, and is not written to", async ({ text }) => {
	const file = save(text);
	const tree = await SessionTree.read(file);
	const path = tree.pathTo(tree.lastId);
	tree.requireWhole(path);
	expect(await Array.fromAsync(tree.entriesOn(path))).toEqual([LINES[1], LINES[3], LINES[4]]);
	expect(resultsForOpenCalls(path, "cut off")).toMatchObject([{ message: { toolCallId: "open" } }]);
	expect(readFileSync(file, "utf8")).toBe(text);
});

test("a damaged line in the middle is named, where Pi would forget what came before", async () => {
	const tree = await SessionTree.read(save(LINES.with(3, "{oops").join("\n")));
	expect(() => tree.requireWhole(tree.pathTo(tree.lastId))).toThrow(/^Line 4 of .* is damaged/);
});

test("an entry is found by its id, and a user's message by a prefix that cannot be meant as a position", async () => {
	const more = [
		entry("1234aaaa", "c1", "user", ""),
		entry("1234bbbb", "c1", "user", ""),
		entry("5678cccc", "c1", "assistant", ""),
	];
	const tree = await SessionTree.read(save([...LINES, ...more].join("\n")));
	expect(["c1", "1234b"].map((id) => tree.find(id).id)).toEqual(["c1", "1234bbbb"]);
	expect(() => tree.find("1234")).toThrow("more than one");
	for (const id of ["z", "a", "5678"]) expect(() => tree.find(id)).toThrow("no entry");
});

test("what is not a session is refused by name", async () => {
	for (const file of [save(""), save(LINES.slice(1).join("\n")), scratchDir(), join(scratchDir(), "missing")]) {
		await expect(readHeader(file)).rejects.toMatchObject({
			code: "bad_session",
			message: expect.stringContaining(file),
		});
	}
});
