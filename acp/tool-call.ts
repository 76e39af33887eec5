import { resolve } from "node:path";
import type { ToolCall, ToolKind } from "@agentclientprotocol/sdk";
import * as z from "zod";

const KINDS = new Map<string, ToolKind>([
	["read", "read"],
	["edit", "edit"],
	["write", "edit"],
	["bash", "execute"],
	["grep", "search"],
	["find", "search"],
	["ls", "search"],
]);

/** The arguments of Pi's own tools that an editor can show. */
const Arguments = z
	.object({
		path: z.string(),
		command: z.string(),
		pattern: z.string(),
		content: z.string(),
		edits: z.array(z.object({ oldText: z.string(), newText: z.string() })),
	})
	.partial()
	.catch({});

/** Pi does not report what `write` replaced, so its diff shows the whole file as new. */
export function toolCallOf(call: { id: string; name: string; arguments: unknown }, cwd: string): ToolCall {
	const kind = KINDS.get(call.name) ?? "other";
	const {
		path: given,
		command,
		pattern,
		content,
		edits = [],
	} = Arguments.parse(kind === "other" ? {} : call.arguments);
	const path = given && resolve(cwd, given);
	const changes = content === undefined ? edits : [{ oldText: null, newText: content }];
	return {
		toolCallId: call.id,
		title: command ?? [call.name, pattern, given].filter(Boolean).join(" "),
		kind,
		status: "in_progress",
		rawInput: call.arguments,
		...(path && { locations: [{ path }], content: changes.map((change) => ({ type: "diff", path, ...change })) }),
	};
}
