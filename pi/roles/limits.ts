// The fields with which other programs' agent files restrict an agent. Each is honoured, or stops the agent.
import { type Field, yamlValue } from "./frontmatter.ts";
import { fold, isTypoOf } from "./spelling.ts";

export type Limits = {
	/** It works in a copy of the files. */
	isolate: boolean;
	/** It works in a copy, and is confined to it. */
	sandbox: boolean;
	readOnly: boolean;
	/** The fields that pi-fleet cannot enforce. An agent with any does not run. */
	unsupportedLimits: string[];
};

type Meaning = "isolate" | "sandbox" | "readOnly" | "none";

const OFF = { false: "none", no: "none", off: "none", none: "none" } as const;
const whenOn = (meaning: Meaning) => ({ ...OFF, true: meaning, yes: meaning, on: meaning });
const NEVER_HONOURED = [
	...[
		"maxturns",
		"maxsteps",
		"maxtokens",
		"maxcost",
		"maxbudgetusd",
		"budget",
		"timeout",
		"timeoutms",
		"timeoutseconds",
	],
	...["permission", "permissions", "hooks"],
];

/** What each value of each field means, both in folded spelling. Any other value cannot be honoured. */
const MEANINGS = new Map<string, Record<string, Meaning>>([
	["isolation", { ...OFF, worktree: "isolate" }],
	["isolate", whenOn("isolate")],
	["worktree", whenOn("isolate")],
	["sandbox", whenOn("sandbox")],
	["readonly", whenOn("readOnly")],
	// Claude Code's other modes only ask less than its default, and Pi asks nothing.
	["permissionmode", { plan: "readOnly", default: "none", acceptedits: "none", bypasspermissions: "none" }],
	["sandboxmode", { readonly: "readOnly", dangerfullaccess: "none" }],
	...NEVER_HONOURED.map((name) => [name, OFF] as const),
]);

export const isLimit = ({ key }: Field): boolean => MEANINGS.has(fold(key));

const TOOL_FIELDS = ["tools", "allowedtools", "disallowedtools", "excludetools"];
const RESTRICTING_WORD = /allow|den[yi]|exclu|includ|block|forbid|abled|permit|restrict|only|list|^no/;

/** For a field that pi-fleet does not know: whether it is a mistyped limit, or another name for a limit on tools. */
export function looksLikeLimit({ key }: Field): boolean {
	const name = fold(key);
	if (name.includes("tool") && RESTRICTING_WORD.test(name)) return true;
	return [...TOOL_FIELDS, ...MEANINGS.keys()].some((limit) => isTypoOf(name, limit));
}

export function limitsOf(fields: Field[]): Limits {
	const limits: Limits = { isolate: false, sandbox: false, readOnly: false, unsupportedLimits: [] };
	for (const field of fields.filter(isLimit)) {
		const value = yamlValue(field);
		if (value === null) continue;
		const meanings = Object.entries(MEANINGS.get(fold(field.key)) ?? {});
		const meaning = meanings.find(([name]) => typeof value !== "object" && name === fold(String(value)))?.[1];
		if (!meaning) limits.unsupportedLimits.push(field.key);
		else if (meaning !== "none") limits[meaning] = true;
	}
	return { ...limits, isolate: limits.isolate || limits.sandbox };
}
