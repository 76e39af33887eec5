// The parsers of what a model, a provider or an extension writes.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseStringLists } from "../../extension/subagent/arguments.ts";
import { contractViolation } from "../../extension/subagent/contract.ts";
import { planWait } from "../../instance-agent/job/outage.ts";
import { passingFailure } from "../../pi/provider-failure.ts";
import { readPage } from "../../pi/session/page.ts";
import { readableError } from "../../web/provider-error.ts";
import { itemOfEntry, updateOfEvent } from "../../web/server/items.ts";
import { hunksIn } from "../../web/server/patch.ts";
import { testsAmong } from "../../workspace/check/test-files.ts";
import { awkwardText, damaged, forAll, textFrom } from "../support/properties.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const NOW_MS = Date.parse("2030-01-01T00:00:00Z");
const HEADER = '{"type":"session","version":3}\n';
const objectOf = (fields) => fc.record(fields, { requiredKeys: [] });
const anyValue = fc.oneof(awkwardText, fc.jsonValue({ maxDepth: 2 }));

test("a provider's reset time is still to come, and any wait for it ends at a real date", () => {
	const numbers = ["0", "1", "100", "99999999", "1e400", ".", "-", "s", "ms", "m", "d", " ", "2031-01-01T00:00:00Z"];
	const phrases = [
		"429 ",
		"try again in ",
		"resets_at:",
		"resets_in_seconds:",
		"regain access on 2031-01-01 at 00:00 UTC",
	];
	const name = fc.constantFrom(
		...["retry-after", "retry-after-ms", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"],
		...["tokens-remaining", "tokens-reset", "unified-status", "unified-reset"].map(
			(end) => `anthropic-ratelimit-${end}`,
		),
		...["used-percent", "reset-at", "reset-after-seconds"].map((end) => `x-codex-primary-${end}`),
	);
	const headers = fc.dictionary(name, fc.oneof(fc.constantFrom("0", "100", "rejected"), textFrom(...numbers)));
	const response = fc.option(fc.record({ status: fc.constantFrom(400, 429, 503), headers }), { nil: undefined });
	return forAll(
		[textFrom(...numbers, ...phrases), response],
		(error, response) => {
			const failure = passingFailure({ error, response }, NOW_MS);
			if (failure?.resetAtMs !== undefined) expect(failure.resetAtMs).toBeGreaterThan(NOW_MS);
			const { outage } = failure ? planWait(failure, undefined, NOW_MS, 0) : {};
			if (outage) expect(new Date(outage.resumeAtMs).getTime()).toBeGreaterThan(NOW_MS);
		},
		2_000,
	);
});

test("a provider's message is taken out of its JSON whole, or the error is left as it is", () =>
	forAll([fc.oneof(fc.string({ minLength: 1 }), awkwardText.filter(Boolean))], (message) => {
		const error = `429 ${JSON.stringify({ error: { type: "x", message, code: "y" } })}`;
		expect([`429 ${message}`, error]).toContain(readableError(error));
	}));

test("paging back through a session gives its active branch, whatever the page size and the noise", () => {
	const file = join(scratchDir(), "session.jsonl");
	const step = fc.record({
		back: fc.nat(2),
		role: fc.constantFrom("user", "assistant", "toolResult"),
		// The long ones lie across the chunks in which the file is read.
		text: fc.oneof(
			awkwardText,
			fc.nat(30_000).map((count) => "日".repeat(count)),
		),
		noise: fc.oneof(
			fc.constant(""),
			awkwardText.map((text) => `#${text.replaceAll("\n", "")}\n`),
		),
	});
	return forAll(
		[fc.array(step, { minLength: 1 }), fc.nat(40_000)],
		async (steps, pageBytes) => {
			const parentOf = (at) => at - 1 - steps[at].back;
			const lines = steps.map(({ role, text }, at) => {
				const parentId = parentOf(at) < 0 ? null : `e${parentOf(at)}`;
				return JSON.stringify({
					type: "message",
					id: `e${at}`,
					parentId,
					message: { role, content: [{ type: "text", text }] },
				});
			});
			writeFileSync(file, HEADER + lines.map((line, at) => `${line}\n${steps[at].noise}`).join(""));
			const branchTo = (at) => (at < 0 ? [] : [...branchTo(parentOf(at)), lines[at]]);

			const read = [];
			for (let end = { id: `e${steps.length - 1}`, end: Number.POSITIVE_INFINITY }; end; ) {
				const { entries, earlier } = await readPage(file, end, pageBytes);
				if (earlier) expect(JSON.parse(entries[0]).message.role).not.toBe("toolResult");
				read.unshift(...entries);
				end = earlier;
			}
			expect(read).toEqual(branchTo(steps.length - 1));
		},
		100,
	);
});

test("paging back through a session with loops and damage comes to an end, with lines of its own", () => {
	const file = join(scratchDir(), "session.jsonl");
	const id = fc.constantFrom("a", "b", "", null, 7);
	const message = fc.oneof(anyValue, fc.record({ role: fc.constant("user"), content: anyValue }));
	const entry = fc.record({ type: fc.constant("message"), id, parentId: id, message }).map((e) => JSON.stringify(e));
	return forAll([damaged(fc.array(entry).map((lines) => HEADER + lines.join("\n")))], async (content) => {
		writeFileSync(file, content);
		for (let end = { id: "a", end: content.length }; end; ) {
			const { entries, earlier } = await readPage(file, end, 1);
			for (const line of entries) expect(String(content)).toContain(line);
			if (earlier) expect(earlier.end).toBeLessThan(end.end);
			end = earlier;
		}
	});
});

test("any entry or event becomes something that the page can show, or nothing", () => {
	const either = (arbitrary) => fc.oneof({ weight: 3, arbitrary }, anyValue);
	const part = objectOf({
		type: fc.constantFrom("text", "toolCall", "image"),
		...{ text: anyValue, thinking: anyValue, data: anyValue, arguments: anyValue },
		mimeType: fc.constantFrom("image/png", "image/svg+xml", "image/png\n"),
	});
	const patch = textFrom("--- a/x\n", "+++ b/x\n", "@@ -1 +1 @@\n", "-a\n", "+b\n", "\nGIT binary patch\n");
	const message = objectOf({
		role: fc.constantFrom("user", "assistant", "toolResult", "bashExecution", "custom", "constructor"),
		stopReason: fc.constantFrom("error", "aborted", "stop", "constructor", "__proto__"),
		content: either(fc.array(either(part), { maxLength: 3 })),
		details: either(objectOf({ patch, results: fc.array(objectOf({ agent: anyValue, usage: anyValue })) })),
		...{ display: fc.boolean(), customType: anyValue, output: anyValue },
	});
	const type = fc.constantFrom(
		...["message", "custom_message", "compaction", "message_end", "message_update", "tool_execution_update"],
		...["compaction_end", "extension_error", "extension_ui_request", "queue_update"],
	);
	const fields = { message: either(message), partialResult: either(message), result: either(message) };
	const others = { id: anyValue, steering: anyValue, assistantMessageEvent: anyValue, method: fc.constant("notify") };
	return forAll(
		[fc.record({ type, ...fields, ...others })],
		(object) => {
			for (const item of [itemOfEntry(object), updateOfEvent(object)?.item]) {
				for (const key of ["text", "title", "error"]) expect(typeof (item?.[key] ?? "")).toBe("string");
				for (const image of item?.images ?? []) expect(image).toMatch(/^data:image\/png;base64,/);
			}
		},
		2_000,
	);
});

test("a subagent call's tasks are the same as a list, as JSON text, and as a list of JSON texts", () => {
	const tasks = fc.array(fc.record({ task: textFrom("```", "```json", "{", "[", "null") }));
	return forAll([tasks, anyValue], (list, other) => {
		const text = JSON.stringify(list);
		for (const form of [list, text, `\`\`\`json\n${text}\n\`\`\``, list.map((item) => JSON.stringify(item))])
			expect(parseStringLists({ tasks: form, other })).toEqual({ tasks: list, other });
		expect(parseStringLists({ chain: other, tasks: list }).tasks).toEqual(list);
	});
});

test("a heading counts for a contract outside a code block and not inside one, and JSON counts in both places", () => {
	const prose = textFrom("## Other\n", "**Bold**", "Note:", "\n", "`", "text").map((text) =>
		text.replace(/``|~~/g, ""),
	);
	const contract = { format: "markdown_sections", sections: ["Findings"] };
	return forAll([prose, prose, fc.json()], (before, after, json) => {
		expect(contractViolation(contract, `${before}\n## Findings\n${after}`)).toBeUndefined();
		expect(contractViolation(contract, `${before}\n\`\`\`\n## Findings\n\`\`\`\n${after}`)).toContain("Findings");
		for (const answer of [json, `${before}\n\`\`\`json\n${json}\n\`\`\`\n${after}`])
			expect(contractViolation({ format: "json" }, answer)).toBeUndefined();
	});
});

test("a check's script is found after any other command, and no path is made up", () =>
	forAll([textFrom(..."'\"();&| \n", "sh", "A=b", "-x", "npm")], (other) => {
		expect(testsAmong(["app/check.sh", "app/main.c"], `${other}; sh ./check.sh main.c`, "app")).toEqual([
			"app/check.sh",
		]);
	}));

const SECTIONS = { format: "markdown_sections", sections: ["A"] };
test.each([
	{
		what: "a provider's error",
		read: (error) => passingFailure({ error, response: { status: 429, headers: {} } }, NOW_MS),
		pieces: ["try again in ", "resets_in_seconds:", "retryDelay", "1", ".", "s", " ", ":", "E", "ECONN"],
	},
	{ what: "a provider's JSON", read: readableError, pieces: ["{", '"message":', '"', "\\", " ", "a"] },
	{
		what: "a user's message",
		read: (content) => itemOfEntry({ type: "message", message: { role: "user", content } }),
		pieces: ["The check `", "` ", ", in round 1 of 2. ", "\n", "a"],
	},
	{
		what: "a tool's patch",
		read: hunksIn,
		pieces: ["--- a\n", "diff --git a/", " b/", "@@ -1 +1 @@\n", "+\n", " ", '"'],
	},
	{
		what: "a subagent's answer",
		read: (text) => contractViolation(SECTIONS, text),
		pieces: ["```", "`", "~", "\n", "a"],
	},
])("$what that repeats itself for 100 kB is read within a second of CPU time", ({ read, pieces }) => {
	const few = (minLength) =>
		fc.array(fc.constantFrom(...pieces), { minLength, maxLength: 3 }).map((all) => all.join(""));
	return forAll(
		[few(0), few(1)],
		(start, unit) => {
			const before = process.cpuUsage();
			read(start + unit.repeat(100_000 / unit.length));
			expect(process.cpuUsage(before).user).toBeLessThan(1e6);
		},
		150,
	);
});
