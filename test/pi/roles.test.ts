import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findRoles } from "../../pi/roles/catalog.ts";
import { parseRole } from "../../pi/roles/role.ts";

const CLEAN = "---\nname: a\ndescription: Finds things\ntools: read, ls\noutput_format: json\n---\nOne.\n\n---\nTwo.\n";

function parse(text) {
	const warnings = [];
	return { ...parseRole(text, (problem) => warnings.push(problem)), warnings };
}
const withField = (field) => parse(`---\nname: a\ndescription: b\n${field}\n---\n`);

test.each([
	["CRLF and a BOM", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
	["blank lines and trailing spaces", `\n\n${CLEAN.replace("a\n", "a  \n\n").replace("---", "--- ")}`],
	["other spacing", CLEAN.replace("name: ", "name:").replace("tools: read, ", "tools :\tread ")],
	["other letter case", CLEAN.replace("name", "Name").replace("output_format: json", "outputFormat: JSON")],
	["a flow list", CLEAN.replace("read, ls", "[read, ls]")],
	["a block list", CLEAN.replace("read, ls", "\n- read\n- LS # lists")],
	["a block list with tabs", CLEAN.replace("read, ls", "\n\t- read\n\t- ls")],
	["quotes", CLEAN.replace("Finds things", '"Finds things"')],
	["a folded description", CLEAN.replace("Finds things", ">\n  Finds\n  things")],
	["an indented block", CLEAN.replace(/^(name|description|tools|output_format)/gm, "  $1")],
])("a file with %s reads as the clean one does", (_story, text) => {
	expect(parse(text)).toEqual(parse(CLEAN));
	expect(parse(text)).toMatchObject({ tools: ["read", "ls"], body: "One.\n\n---\nTwo.", warnings: [] });
});

test.each(["Use when: x", "[WIP] fixes #12", '"Quick" checks: all', "*Always* use it"])("description: %s", (text) => {
	expect(parse(CLEAN.replace("Finds things", text)).description).toBe(text);
});

test.each([
	["tools: Read, Grep, Glob, MultiEdit", { tools: ["read", "grep", "find", "edit"] }],
	["isolation: worktree", { isolate: true }],
	["read_only: yes", { tools: ["read", "grep", "find", "ls"] }],
	["permissionMode: plan", { tools: ["read", "grep", "find", "ls"] }],
	["readonly: false\nisolation: none", { tools: undefined, isolate: false, unsupportedLimits: [] }],
	["tools: *", { tools: undefined }],
	["disallowedTools: Write, Bash(rm:*)", { tools: undefined, deniedTools: ["write", "bash"] }],
	["model: inherit", { model: undefined, preferredModels: [] }],
	["model: Sonnet", { model: undefined, preferredModels: ["sonnet"] }],
	["model: fable", { model: undefined, preferredModels: ["fable"] }],
	["model: sonnet[1m]", { model: undefined, preferredModels: ["sonnet"] }],
	["model: opusplan", { model: undefined, preferredModels: ["opus"] }],
	["model: ollama/qwen3:8b", { model: "ollama/qwen3:8b" }],
	["systemPromptMode: replace", { systemPrompt: "replace" }],
	["required_sections: A, B c", { contract: { format: "markdown_sections", sections: ["A", "B c"] } }],
	['output_schema: {\n  "type": "array"\n}', { contract: { format: "json", schema: { type: "array" } } }],
])("%s works as its author meant", (field, meaning) => {
	expect(withField(field)).toMatchObject({ ...meaning, warnings: [] });
});

test.each([
	["tools: []", []],
	["tools:", []],
	["tools: 7", []],
	["tools:\n  read: true\n  bash: false", ["read"]],
	["tools: Read, Bash(git diff:*)", ["read"]],
	["tools: read, bash\nreadonly: true", ["read"]],
	["tools: -bash", []],
	["tools: read, Task, subagent_list", ["read"]],
])("%s gives a warning, and no more than was asked for", (field, tools) => {
	expect(withField(field)).toMatchObject({ tools, warnings: expect.arrayContaining([expect.any(String)]) });
});

test.each([
	"maxTurns: 5",
	"isolation: container",
	"readonly: mostly",
	"permissionMode: dontAsk",
	"permission:\n  bash: deny",
])("%s is a limit that cannot be enforced", (field) => {
	expect(withField(field)).toMatchObject({
		unsupportedLimits: [field.split(":")[0]],
		warnings: [expect.stringContaining("will not run")],
	});
});

test.each([
	"tool",
	"Toosl",
	"toolls",
	"allowed-tool",
	"disalowedTools",
	"deny_tools",
	"readonyl",
	"isolaton",
	"maxTurn",
])("%s looks like a limit, so it stops the role", (key) =>
	expect(withField(`${key}: read`).unsupportedLimits).toEqual([`unknown field "${key}"`]),
);

test.each(["color", "tags", "skills", "todos", "mcp_tools"])("%s is only unknown", (key) => {
	expect(withField(`${key}: x`)).toMatchObject({ unsupportedLimits: [], warnings: [expect.any(String)] });
});

test("each broken file is named with its fault, and the good one beside them works", () => {
	const agentDir = mkdtempSync(join(tmpdir(), "pi-fleet-roles-"));
	onTestFinished(() => rmSync(agentDir, { recursive: true }));
	const broken = {
		"class.md": [CLEAN.replace("output_format", "class"), "class: Invalid option"],
		"huge.md": [CLEAN + "x".repeat(2 ** 20), "1 MiB"],
		"indented.md": [CLEAN.replace("tools", " tools"), "reads as part of description"],
		"nameless.md": [CLEAN.replace("name: a\n", ""), "name: is required"],
		"open.md": ["---\nname: a\n", "frontmatter"],
		"twice.md": [CLEAN.replace("output_format", "Tools"), "tools is given twice"],
		"utf16.md": [Buffer.from(`\ufeff${CLEAN}`, "utf16le"), "utf-8"],
		"yaml.md": [CLEAN.replace("read, ls", "[read"), "tools is not valid YAML"],
	};
	mkdirSync(join(agentDir, "agents"));
	for (const [name, [text]] of Object.entries({ ...broken, "good.MD": [CLEAN], "README.md": ["Our agents"] })) {
		writeFileSync(join(agentDir, "agents", name), text);
	}
	const { roles, warnings } = findRoles({ cwd: agentDir, agentDir, scope: "user", packages: [] });
	expect(roles.map(({ name }) => name)).toEqual(["a"]);
	expect(warnings.map(({ file, problem }) => [basename(file), problem])).toEqual(
		Object.entries(broken).map(([name, [, fault]]) => [name, expect.stringContaining(fault)]),
	);
});
