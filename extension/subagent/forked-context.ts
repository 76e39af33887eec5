import { buildSessionContext, convertToLlm, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { appenderAt } from "../../pi/session/write.ts";
import { MIB } from "../../protocol/limits.ts";
import { refusal } from "../describe-failure.ts";

/** Half of what one request to a supervisor may hold. */
const MAX_BYTES = 32 * MIB;
const OPEN_CALL = "This call is the original agent's, and its result goes there. Your own task follows.";

/**
 * What the parent's model has in its context, as the entries of a new session, each as JSON text.
 * The system prompt and the tools are left out, since the child has its own.
 */
export function forkedConversation({ sessionManager }: ExtensionContext): string[] {
	const { messages: all } = buildSessionContext(sessionManager.getEntries(), sessionManager.getLeafId());
	const messages = convertToLlm(all).filter(({ role }) => ["user", "assistant", "toolResult"].includes(role));
	const last = messages.findLast((message) => message.role === "assistant");
	const answered = messages.flatMap((message) => (message.role === "toolResult" ? message.toolCallId : []));
	const open =
		last?.content.flatMap((part) => (part.type === "toolCall" && !answered.includes(part.id) ? part : [])) ?? [];
	const results = open.map(({ id, name }) => ({
		role: "toolResult",
		toolCallId: id,
		toolName: name,
		content: [{ type: "text", text: OPEN_CALL }],
		isError: false,
		timestamp: Date.now(),
	}));
	const entries = [...messages, ...results].map((message) => ({ type: "message", message })).map(appenderAt(undefined));
	if (entries.reduce((sum, json) => sum + Buffer.byteLength(json), 0) <= MAX_BYTES) return entries;
	throw refusal(`The conversation is over the ${MAX_BYTES / MIB} MiB that a fork can take.`, "Leave out context.");
}
