import { fold, spelledAs } from "./spelling.ts";

export const DELEGATION_TOOLS = ["subagent", "subagent_list"];
export const SEARCH_TOOLS = ["grep", "find", "ls"];
const READ_ONLY_TOOLS = ["read", ...SEARCH_TOOLS];
const BUILT_IN_TOOLS = ["read", "bash", "powershell", "edit", "write", "grep", "find", "ls"];
const CLAUDE_CODE_TOOLS = new Map([
	["glob", "find"],
	["multiedit", "edit"],
	["task", "subagent"],
	["agent", "subagent"],
]);

/** A name, with the rule in parentheses that Claude Code allows after it. */
const ENTRY = /[^\s,;(]+(\([^)]*\))?/g;
/** Pi reads a leading + or - as a change to its default tools, which would grant more than the list names. */
const TOOL_NAME = /^\w[\w.:*-]*$/;

const piName = (name: string): string => CLAUDE_CODE_TOOLS.get(fold(name)) ?? spelledAs(name, BUILT_IN_TOOLS) ?? name;

/** Returns undefined for a value that is neither a string nor a list of strings. */
function entriesOf(value: unknown): string[] | undefined {
	const items = [value ?? []].flat();
	return items.every((item) => typeof item === "string") ? [...(items.join(",").match(ENTRY) ?? [])] : undefined;
}

/** Reads `tools`. Undefined means Pi's default tools. Whatever is unclear grants nothing, and is warned about. */
export function allowedTools(value: unknown, warn: (problem: string) => void): string[] | undefined {
	let entries = entriesOf(value);
	if (!entries) {
		warn("tools should be a list of names; only names set to true are granted");
		entries = Object.entries(Object(value)).flatMap(([name, granted]) => (granted === true ? name : []));
	}
	const only = entries.length === 1 ? fold(entries[0] ?? "") : "";
	if (["*", "all", "inherit"].includes(only)) return undefined;
	if (only === "none") return [];

	const tools = entries.flatMap((entry) => {
		const name = TOOL_NAME.test(entry) ? piName(entry) : undefined;
		if (!name) warn(`tool "${entry}" is left out: Pi grants only whole tools, by name`);
		else if (spelledAs(name, DELEGATION_TOOLS)) warn(`tool "${entry}" is left out: subagents cannot delegate`);
		else return name;
		return [];
	});
	if (tools.length === 0) warn("tools grants nothing, so the agent has no tools; remove the field for Pi's defaults");
	return [...new Set(tools)];
}

/** Whether one of Pi's tool names or patterns covers `name`. In a pattern, `*` stands for any characters. */
export const matchesTool = (patterns: readonly string[], name: string): boolean =>
	patterns.some((pattern) => new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(name));

/** Keeps the tools that are known to change nothing. A shell or an extension's tool could write. */
export function readOnlyTools(tools: string[] | undefined, warn: (problem: string) => void): string[] {
	if (!tools) return READ_ONLY_TOOLS;
	for (const name of tools)
		if (!READ_ONLY_TOOLS.includes(name)) warn(`tool "${name}" is left out: the agent is read-only`);
	return READ_ONLY_TOOLS.filter((name) => matchesTool(tools, name));
}

/** Reads `disallowed_tools`. Pi cannot deny a part of a tool, so a rule denies all of it. */
export function deniedTools(value: unknown): string[] {
	const entries = entriesOf(value);
	if (!entries) throw new Error("disallowed_tools should be a list of names");
	return entries.map((entry) => piName(entry.replace(/\(.*/s, "")));
}
