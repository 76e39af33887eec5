import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import type { Catalog, FoundRole } from "../../pi/roles/catalog.ts";
import { spelledAs } from "../../pi/roles/spelling.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import { summarizeWarnings } from "./report.ts";

/** Gives each agent's tools this Pi's spelling. An unknown name stays, since a child extension may provide it. */
export function withKnownTools({ roles, warnings }: Catalog, known: readonly string[]): Catalog {
	const respell = (tool: string) => spelledAs(tool, known) ?? tool;
	const unknown = roles.flatMap(({ file, tools = [] }) => {
		const names = tools.filter((tool) => !spelledAs(tool, known) && !tool.includes("*"));
		return names.length > 0 ? { file, problem: `this Pi has no tool named ${names.join(", ")}` } : [];
	});
	return {
		roles: roles.map((role) => ({
			...role,
			tools: role.tools?.map(respell),
			deniedTools: role.deniedTools.map(respell),
		})),
		warnings: [...warnings, ...unknown],
	};
}

export function listAgents({ roles, warnings }: Catalog, models: string[] | undefined): AgentToolResult<unknown> {
	const parts = [
		roles.map(describeRole).join("\n") || "There are no agents in this scope.",
		models && `Usable models: ${models.join(", ") || "none"}`,
		summarizeWarnings(warnings),
	];
	const agents = roles.map(({ body: _body, ...role }) => role);
	return {
		content: [{ type: "text", text: printable(parts.filter(Boolean).join("\n\n")) }],
		details: { version: 1, agents, models, warnings },
	};
}

function describeRole({ name, description, origin, model }: FoundRole): string {
	const source = origin.package ? `${origin.source} ${origin.package.name}@${origin.package.version}` : origin.source;
	return `- ${name} (${source}${model ? `, pinned to ${model}` : ""}): ${oneLine(description, 300)}`;
}
