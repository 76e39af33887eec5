import { Errors } from "typebox/value";
import type { OutputContract } from "../../pi/roles/role.ts";

const FENCE = /^ {0,3}(`{3,}|~{3,})(.*)$/s;

/** Separates the fenced blocks from the other lines, in one pass. A fence that is never closed opens no block. */
function splitAtFences(answer: string): { prose: string[]; blocks: string[] } {
	const [prose, blocks]: [string[], string[]] = [[], []];
	let open: { fence: string; lines: string[] } | undefined;
	for (const line of answer.split("\n")) {
		const [, fence, rest = ""] = line.match(FENCE) ?? [];
		if (open && fence?.startsWith(open.fence) && !rest.trim()) {
			blocks.push(open.lines.join("\n"));
			open = undefined;
		} else if (open) open.lines.push(line);
		else if (fence) open = { fence, lines: [] };
		else prose.push(line);
	}
	return { prose: prose.concat(open?.lines ?? []), blocks };
}

export function describeContract(contract: OutputContract): string {
	if (contract.format === "markdown_sections") {
		return `Answer in Markdown, with each of these headings:\n${contract.sections.map((name) => `## ${name}`).join("\n")}`;
	}
	const matching = contract.schema ? ` It must match this JSON Schema:\n${JSON.stringify(contract.schema)}` : "";
	return `Answer with one JSON value and nothing else.${matching}`;
}

/** How `answer` misses the contract, or undefined when it meets it. */
export function contractViolation(contract: OutputContract, answer: string): string | undefined {
	if (contract.format === "json") return jsonViolation(answer, contract.schema);
	const headings = new Set(splitAtFences(answer).prose.flatMap(headingsIn));
	const missing = contract.sections.filter((section) => !headings.has(plain(section)));
	return missing.length > 0 ? `missing sections: ${missing.join(", ")}` : undefined;
}

const plain = (heading: string): string =>
	heading
		.replace(/[#*_`:]/g, " ")
		.trim()
		.replace(/^\d+[.)]\s/, "")
		.replace(/\s+/g, " ")
		.trim()
		.toLowerCase();

/** The ways to read a line as a heading: `## X`, `**X**` or `X:`. The last two may have text after them. */
function headingsIn(line: string): string[] {
	const start = line.slice(0, 300).trim();
	const forms = [/^#{1,6}\s+(.+)/, /^\*\*(.+?)\*\*/, /^([^:]+):/];
	return forms.flatMap((form) => start.match(form)?.[1] ?? []).map(plain);
}

function jsonViolation(answer: string, schema: object = {}): string | undefined {
	const [block, ...moreBlocks] = splitAtFences(answer).blocks;
	if (moreBlocks.length > 0) return "there is more than one fenced block";
	try {
		const errors = [...Errors(schema, JSON.parse(block ?? answer))].slice(0, 5);
		return (
			errors.map(({ instancePath, message }) => `${instancePath || "the value"} ${message}`).join("; ") || undefined
		);
	} catch (error) {
		return `not valid JSON (${String(error)})`;
	}
}
