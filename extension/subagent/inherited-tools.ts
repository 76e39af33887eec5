import { type ExtensionAPI, parseArgs } from "@earendil-works/pi-coding-agent";
import { matchesTool, SEARCH_TOOLS } from "../../pi/roles/tools.ts";
import type { ChildSettings } from "../../protocol/api/tasks.ts";

type Tools = Pick<ChildSettings["role"], "tools" | "deniedTools">;

const isMcp = (name: string): boolean => name.startsWith("mcp__");

/** Narrows a role's tools, so that its child has none that this Pi was denied. */
export function withinParentTools(role: Tools, pi: ExtensionAPI): Tools {
	const { tools: listed, excludeTools = [], noMcp } = parseArgs(process.argv.slice(2));
	// A list of +name and -name changes the default selection, and is no allowlist.
	const allowlist = listed?.some((name) => /^[+-]/.test(name)) ? undefined : listed;
	const active = pi.getActiveTools();
	const registered = pi.getAllTools().map(({ name }) => name);
	const has = (name: string) => active.includes(name);

	// Pi leaves these off by default, so a parent without them was not denied them if it can do the same in another way.
	const implied = [
		...SEARCH_TOOLS.filter((name) => has("read") && (has("bash") || registered.includes(name))),
		...(has("bash") && registered.includes("powershell") ? ["powershell"] : []),
	];
	const lacking = ["read", "bash", "powershell", "edit", "write", ...SEARCH_TOOLS].filter(
		(name) => !has(name) && !implied.includes(name),
	);
	const deniedTools = [...role.deniedTools, ...excludeTools, ...lacking, ...(noMcp ? ["mcp__*"] : [])];
	if (!allowlist) return { tools: role.tools, deniedTools };

	const allowed = [...allowlist, ...implied];
	const tools = role.tools
		? [
				...role.tools.filter((name) => matchesTool(allowed, name)),
				...allowed.filter((name) => matchesTool(role.tools ?? [], name)),
			]
		: allowlist;
	// Pi keeps every MCP tool unless the allowlist names one.
	if (allowlist.some(isMcp) && !tools.some(isMcp)) deniedTools.push("mcp__*");
	return { tools: [...new Set(tools)], deniedTools };
}
