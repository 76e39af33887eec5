import { parse } from "yaml";
import { messageOf } from "../../protocol/errors.ts";

/** A top-level field, with `text` being all that follows its colon, up to the next field. */
export type Field = { key: string; text: string };

const DOCUMENT = /^---[ \t]*\n(.*?\n)??[ \t]*---[ \t]*(?:\n|$)/s;
const FIELD_START = /^["']?([A-Za-z][\w -]{0,63})["']?[ \t]*:(.*)$/s;

/**
 * Splits a Markdown file into its frontmatter's fields and its body. Fields are split before YAML sees them,
 * because other tools accept frontmatter that is not YAML, such as `description: Use when: x`.
 */
export function splitFrontmatter(source: string): { fields: Field[]; body: string } {
	const text = source.replace(/\r\n?/g, "\n").trimStart();
	const match = DOCUMENT.exec(text);
	if (!match) throw new Error("it does not begin with frontmatter between two --- lines");

	const lines = (match[1] ?? "").split("\n").map((line) => line.replace(/^\s+/, widen).trimEnd());
	const margin = lines.find(isContent)?.search(/\S/) ?? 0;
	const fields: Field[] = [];
	for (const indented of lines) {
		const line = indented.slice(Math.min(margin, Math.max(0, indented.search(/\S/))));
		const [, key, rest] = FIELD_START.exec(line) ?? [];
		const current = fields.at(-1);
		if (key) fields.push({ key: key.trim(), text: rest?.trim() ?? "" });
		else if (line.startsWith("#")) continue;
		else if (current) current.text += `\n ${line}`;
		else if (isContent(line)) throw new Error(`"${line}" is not a "field: value" line`);
	}
	return { fields, body: text.slice(match[0].length).trim() };
}

const widen = (indent: string): string => indent.replaceAll("\t", "  ").replace(/\s/g, " ");
const isContent = (line: string): boolean => /^\s*[^\s#]/.test(line);

export function yamlValue({ key, text }: Field): unknown {
	try {
		return parse(`value: ${text}`, { logLevel: "error", prettyErrors: false }).value;
	} catch (error) {
		throw new Error(`${key} is not valid YAML (${messageOf(error)})`);
	}
}

/** Text as it was typed, colons and all, unless it is quoted or a YAML block. */
export function proseValue(field: Field): unknown {
	const text = field.text.trim();
	const isYaml = /^([|>][-+\d]*\n|"([^"\\]|\\[^a-z]|\\[ntux])*"(\s+#.*)?$|'([^']|'')*'(\s+#.*)?$)/.test(text);
	return isYaml ? yamlValue(field) : text.replace(/\s+/g, " ");
}
