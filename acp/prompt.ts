import { isAbsolute, relative } from "node:path";
import { fileURLToPath } from "node:url";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import { FleetError, type PromptImage } from "../client/index.ts";

/** A file of the project gets a relative path, which also holds in a copy on another machine. */
function pathOf(uri: string, project: string): string {
	if (!uri.startsWith("file:///")) return uri;
	const path = fileURLToPath(uri);
	const inside = relative(project, path);
	return (inside.startsWith("../") || isAbsolute(inside) ? path : inside || ".") + new URL(uri).hash;
}

function textOf(block: ContentBlock, project: string): string {
	if (block.type === "text") return block.text;
	if (block.type === "image") return "";
	if (block.type === "resource_link") return pathOf(block.uri, project);
	if (block.type === "resource" && "text" in block.resource)
		return `\n<file path=${JSON.stringify(pathOf(block.resource.uri, project))}>\n${block.resource.text}\n</file>\n`;
	throw new FleetError("bad_request", "Pi takes only text and images.", { remedy: "Remove the other attachment." });
}

export function promptOf(blocks: ContentBlock[], project: string): { text: string; images: PromptImage[] } {
	const images = blocks.filter((block) => block.type === "image").map(({ data, mimeType }) => ({ data, mimeType }));
	const text = blocks.map((block) => textOf(block, project)).join("");
	return { text: text.trim() || images.length === 0 ? text : "See the image.", images };
}
