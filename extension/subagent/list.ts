import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import { packageFile } from "../../pi/package-copy.ts";
import type { Catalog, FoundRole } from "../../pi/roles/catalog.ts";
import { searchRoles } from "../../pi/roles/search.ts";
import { spelledAs } from "../../pi/roles/spelling.ts";
import { worstFirst } from "../../pi/roles/warnings.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import { summarizeWarnings } from "./report.ts";

const DESCRIBED = 20;
const NAMED = 250;

/** Gives each agent's tools this Pi's spelling. An unknown name stays, since a child extension may provide it. */
export function withKnownTools({ roles, warnings }: Catalog, known: readonly string[]): Catalog {
	const respell = (tool: string) => spelledAs(tool, known) ?? tool;
	const unknown = roles.flatMap(({ file, tools = [] }) => {
		const names = tools.filter((tool) => !spelledAs(tool, known) && !tool.includes("*"));
		return names.length > 0
			? { file, problem: `this Pi has no tool named ${names.join(", ")}`, code: "tool_missing" as const }
			: [];
	});
	return {
		roles: roles.map((role) => ({
			...role,
			tools: role.tools?.map(respell),
			deniedTools: role.deniedTools.map(respell),
		})),
		warnings: worstFirst([...warnings, ...unknown]),
	};
}

export function listAgents(catalog: Catalog, models: string[] | undefined, search = ""): AgentToolResult<unknown> {
	const { warnings } = catalog;
	const roles = search.trim() ? searchRoles(catalog.roles, search) : catalog.roles;
	const parts = [
		search.trim() ? describeMatches(roles) : describeAll(roles),
		models && `Usable models: ${models.join(", ") || "none"}`,
		summarizeWarnings(warnings),
		!search.trim() && guides(),
	];
	const agents = roles.map(({ body: _body, ...role }) => role);
	return {
		content: [{ type: "text", text: printable(parts.filter(Boolean).join("\n\n")) }],
		details: { version: 1, agents, models, warnings },
	};
}

/** Listing the skills in the system prompt would cost every request a third as much again as the tools do. */
const guides = (): string =>
	`Guides to read first:
- Delegating: ${packageFile("skills/using-subagents/SKILL.md")}
- Running a fleet, whose agents' work is checked and committed: ${packageFile("skills/running-a-fleet/SKILL.md")}`;

/** The model pays for the listing in every later request, so a large collection is shown by name only. */
function describeAll(roles: FoundRole[]): string {
	if (roles.length <= DESCRIBED) return roles.map(describeRole).join("\n") || "There are no agents in this scope.";
	const names = roles.slice(0, NAMED).map(({ name }) => name);
	const rest = roles.length > NAMED ? ` and ${roles.length - NAMED} more` : "";
	return `${roles.length} agents. Pass search, with a few words, for descriptions.\n${names.join(", ")}${rest}`;
}

function describeMatches(roles: FoundRole[]): string {
	const lines = roles.slice(0, DESCRIBED).map(describeRole);
	if (roles.length > DESCRIBED) lines.push(`${roles.length - DESCRIBED} more match. Try other words.`);
	return lines.join("\n") || "No agent matches. Leave out search to see every name.";
}

function describeRole({ name, description, origin, model }: FoundRole): string {
	const source = origin.package ? `${origin.source} ${origin.package.name}@${origin.package.version}` : origin.source;
	return `- ${name} (${source}${model ? `, pinned to ${model}` : ""}): ${oneLine(description, 300)}`;
}
