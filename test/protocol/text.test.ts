import * as fc from "fast-check";
import { expect, test } from "vitest";
import { oneLine, printable } from "../../protocol/text.ts";
import { awkwardText, forAll } from "../support/properties.ts";

const ACTS_ON_A_TERMINAL = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/u;

test.each([
	{ story: "an escape sequence is shown", text: "\x1b]0;title\x07", shown: "\\x1b]0;title\\x07" },
	{ story: "so is its one-byte form", text: "\x9b2J", shown: "\\x9b2J" },
	{ story: "a lone CR cannot overwrite the line", text: "safe\rrm", shown: "safe\\x0drm" },
	{ story: "an override cannot reorder it", text: "a\u202eb", shown: "a\\u202eb" },
	{ story: "CRLF is a line break", text: "a\r\n\tb", shown: "a\n\tb" },
	{ story: "joined emoji and other scripts stay", text: "👩‍💻 日本語 עברית", shown: "👩‍💻 日本語 עברית" },
])("$story", ({ text, shown }) => expect(printable(text)).toBe(shown));

test("printable text holds nothing that acts on a terminal, and stays as it is from then on", () =>
	forAll([awkwardText], (text) => {
		expect(printable(text)).not.toMatch(ACTS_ON_A_TERMINAL);
		expect(printable(printable(text))).toBe(printable(text));
	}));

test("oneLine gives one safe line, cut between whole characters and only if it must be", () =>
	forAll([awkwardText, fc.integer({ min: 1, max: 30 })], (text, maxLength) => {
		const [whole, cut] = [oneLine(text), oneLine(text, maxLength)];
		expect(whole).not.toMatch(/[\n\t\u2028\u2029]/);
		expect(whole).not.toMatch(ACTS_ON_A_TERMINAL);
		expect(cut.length).toBeLessThanOrEqual(maxLength);
		expect(cut.isWellFormed()).toBe(true);
		expect(cut).toBe(whole.length <= maxLength ? whole : `${whole.slice(0, cut.length - 1)}…`);
	}));
