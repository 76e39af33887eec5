import * as z from "zod";
import { explain, FleetError } from "../../protocol/errors.ts";
import { THINKING_LEVELS } from "../../protocol/instance.ts";
import { Until, type UntilRequest } from "../../protocol/job.ts";
import { oneLine } from "../../protocol/text.ts";
import { type Field, proseValue, splitFrontmatter, yamlValue } from "./frontmatter.ts";
import { isLimit, type Limits, limitsOf, looksLikeLimit } from "./limits.ts";
import { fold, List, oneOf, spelledAs } from "./spelling.ts";
import { allowedTools, deniedTools, readOnlyTools } from "./tools.ts";
import type { Warn, Warning } from "./warnings.ts";

/** Claude Code's names for a model. They say what kind is wanted, and must not fail with another provider. */
export const MODEL_FAMILIES = ["haiku", "sonnet", "opus", "fable"];

const Frontmatter = z.object({
	name: z
		.string("is required")
		.trim()
		.regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._:-]{0,127}$/u, "should be up to 128 letters, digits, spaces or ._:-"),
	description: z.string("is required").trim().min(1, "is required"),
	tools: z.unknown().optional(),
	disallowed_tools: z.unknown().optional(),
	model: z.string().trim().nullish(),
	preferred_models: List.nullish(),
	class: oneOf(["research", "review", "workflow", "planning", "implementation"]).nullish(),
	strictness: oneOf(["low", "medium", "high"]).nullish(),
	system_prompt: oneOf(["append", "replace"]).nullish(),
	output_format: oneOf(["markdown_sections", "json"]).nullish(),
	required_sections: List.nullish(),
	output_schema: z.record(z.string(), z.unknown()).nullish(),
	check: z.union([z.boolean(), Until.shape.command], "should be a command, or true for the repository's").nullish(),
	rounds: Until.shape.rounds,
	check_timeout: Until.shape.timeoutSeconds,
});
type Frontmatter = z.infer<typeof Frontmatter>;

/** What other subagent packages, and Claude Code, call our fields. */
const ALIASES = new Map([
	["allowedtools", "tools"],
	["until", "check"],
	["excludetools", "disallowed_tools"],
	["systempromptmode", "system_prompt"],
	["promptmode", "system_prompt"],
]);
const fieldName = (key: string) => ALIASES.get(fold(key)) ?? spelledAs(key, Object.keys(Frontmatter.shape));

const isUnknownLimit = (field: Field) => !fieldName(field.key) && !isLimit(field) && looksLikeLimit(field);

export type OutputContract =
	{ format: "markdown_sections"; sections: string[] } | { format: "json"; schema?: Record<string, unknown> };

export type Role = Omit<Limits, "readOnly"> & {
	name: string;
	description: string;
	body: string;
	/** Undefined means Pi's default tools. */
	tools: string[] | undefined;
	deniedTools: string[];
	/** A pin, which no caller overrides, or the name of a family that we do not know. `modelWishes` tells which. */
	model: string | undefined;
	preferredModels: string[];
	class: NonNullable<Frontmatter["class"]> | undefined;
	strictness: NonNullable<Frontmatter["strictness"]>;
	systemPrompt: NonNullable<Frontmatter["system_prompt"]>;
	contract: OutputContract | undefined;
	check: UntilRequest | undefined;
};

/** Reads an agent file's text. Throws for a file that cannot be used, and warns of what is ignored in one that can. */
export function parseRole(text: string, warn: Warn): Role {
	const { fields, body } = splitFrontmatter(text);
	const parsed = Frontmatter.safeParse(valuesOf(fields, warn));
	if (!parsed.success) throw new Error(explain(parsed.error));
	const front = parsed.data;
	const { readOnly, ...limits } = limitsOf(fields);
	limits.unsupportedLimits.push(...fields.filter(isUnknownLimit).map(({ key }) => `unknown field "${key}"`));
	if (limits.unsupportedLimits.length > 0) warn(`will not run: ${cannotEnforce(limits)}`, "unsupported_limit");
	const warnOfTool = (problem: string) => warn(problem, "tool_missing");
	const tools = front.tools === undefined ? undefined : allowedTools(front.tools, warnOfTool);
	return {
		...limits,
		name: front.name.normalize(),
		description: front.description,
		body,
		tools: readOnly ? readOnlyTools(tools, warnOfTool) : tools,
		deniedTools: deniedTools(front.disallowed_tools),
		...modelsOf(front, warn),
		class: front.class ?? undefined,
		strictness: front.strictness ?? "medium",
		systemPrompt: front.system_prompt ?? "append",
		contract: contractOf(front, warn),
		check: checkOf(front),
	};
}

const cannotEnforce = ({ unsupportedLimits }: Pick<Role, "unsupportedLimits">): string =>
	`pi-fleet cannot enforce its ${unsupportedLimits.join(", ")}`;

/** Throws for a role with a limit that pi-fleet cannot enforce, since it would run with more freedom than its author gave it. */
export function requireEnforceable(role: Role & { file: string; hiddenBy?: Warning }): void {
	if (role.hiddenBy) {
		const { file, problem } = role.hiddenBy;
		const message = `The agent "${role.name}" does not run: ${file} would replace it, and was ${problem}`;
		throw new FleetError("bad_request", oneLine(message), {
			remedy: "Choose another agent. The user can mend or remove that file.",
		});
	}
	if (role.unsupportedLimits.length === 0) return;
	throw new FleetError("bad_request", `The agent "${role.name}" does not run: ${cannotEnforce(role)}.`, {
		remedy: `Choose another agent. The user can correct or remove the limit in ${role.file}.`,
	});
}

function valuesOf(fields: Field[], warn: Warn): Record<string, unknown> {
	const values: Record<string, unknown> = {};
	for (const field of fields) {
		const name = fieldName(field.key);
		if (name !== "output_schema") refuseSwallowedTools(field);
		if (isLimit(field) || isUnknownLimit(field)) continue;
		if (!name) warn(`field "${field.key}" is not supported`, "unknown_field");
		else if (name in values) throw new Error(`${name} is given twice`);
		else if (name === "description") values[name] = proseValue(field);
		// A bare * would be a YAML alias.
		else values[name] = field.text.trim() === "*" ? "*" : yamlValue(field);
	}
	return values;
}

/** A mistyped line with a limit would become part of the field above it, and the agent would get every tool. */
function refuseSwallowedTools({ key, text }: Field): void {
	const line =
		/^[^|>\n]/.test(text) && text.match(/\n *((?:(?:disallowed.?)?tools|read.?only|isolation) *[:=].*)/i)?.[1];
	if (line) throw new Error(`"${line}" reads as part of ${key}; write "field: value" at the start of its line`);
}

function modelsOf(front: Frontmatter, warn: Warn): Pick<Role, "model" | "preferredModels"> {
	const preferredModels = front.preferred_models ?? [];
	const model = front.model?.replace(new RegExp(`:(${THINKING_LEVELS.join("|")})$`, "i"), "");
	if (front.model && model !== front.model)
		warn("the thinking level after the model is ignored; the caller sets it", "ignored");
	if (!model || ["inherit", "default"].includes(fold(model))) return { model: undefined, preferredModels };
	// Claude Code also has sonnet[1m] and opusplan.
	const family = spelledAs(model.replace(/\[1m\]$|(?<=^opus)plan$/i, ""), MODEL_FAMILIES);
	return family ? { model: undefined, preferredModels: [family, ...preferredModels] } : { model, preferredModels };
}

function checkOf({ check, rounds, check_timeout }: Frontmatter): UntilRequest | undefined {
	return check ? { command: check === true ? undefined : check, rounds, timeoutSeconds: check_timeout } : undefined;
}

function contractOf(front: Frontmatter, warn: Warn): OutputContract | undefined {
	const sections = front.required_sections ?? [];
	const schema = front.output_schema ?? undefined;
	if (front.output_format === "json" || (schema && !front.output_format)) {
		if (sections.length > 0) warn("required_sections is ignored, since the output is JSON", "ignored");
		return { format: "json", schema };
	}
	if (schema) warn("output_schema is ignored, since output_format is markdown_sections", "ignored");
	return sections.length > 0 ? { format: "markdown_sections", sections } : undefined;
}

/** The flags that give a Pi the role's tools and prompt. `prompt` is text, or the path of a file that holds it. */
export function roleArguments(role: Pick<Role, "tools" | "deniedTools" | "systemPrompt">, prompt: string): string[] {
	return [
		...(role.tools ? (role.tools.length > 0 ? ["--tools", role.tools.join(",")] : ["--no-tools"]) : []),
		...(role.deniedTools.length > 0 ? ["--exclude-tools", role.deniedTools.join(",")] : []),
		role.systemPrompt === "replace" ? "--system-prompt" : "--append-system-prompt",
		prompt,
	];
}
