import { expect, test } from "vitest";
import { contractViolation } from "../../extension/subagent/contract.ts";

const sections = { format: "markdown_sections", sections: ["Key Code"] };
const json = { format: "json", schema: { type: "object", properties: { n: { type: "integer" } }, required: ["n"] } };

test.each([
	...[
		"## Key Code",
		"### key code:",
		"Key Code:",
		"Key Code: none",
		"**Key Code**",
		"**Key Code:** none",
		"## 2. **Key Code**\r",
	].map((heading) => [sections, `intro\n${heading}\ntext`]),
	[json, ' {"n": 1}\n'],
	[json, 'Here:\r\n```json\r\n{"n": 1}\r\n```\r\n'],
	[json, '{"n": 1, "code": "```\\nx\\n```"}'],
	[{ format: "json" }, "[]"],
])("%#: an answer in an accepted form meets the contract", (contract, answer) => {
	expect(contractViolation(contract, answer)).toBeUndefined();
});

test.each([
	[sections, "The Key Code is below.", "Key Code"],
	[sections, "```md\n## Key Code\n```", "Key Code"],
	[json, '{"n": "1"}', "/n"],
	[json, "n is 1", "not valid JSON"],
	[json, '```\n{"n": 1}\n```\n```\n{"n": 2}\n```', "more than one"],
])("%#: a miss says what is wrong", (contract, answer, reason) => {
	expect(contractViolation(contract, answer)).toContain(reason);
});
