// bench/ imports this too, so it has types and does not use vitest.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";

const NO_COST = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const USAGE = { ...NO_COST, totalTokens: 0, cost: { ...NO_COST, total: 0 } };

/** A session of about `bytes`. Turn N is "Question N", a tool call, and "Answer N". Returns how many turns it has. */
export function writeLongSession(file: string, cwd: string, bytes: number): number {
	const timestamp = new Date().toISOString();
	const lines = [JSON.stringify({ type: "session", version: 3, id: randomUUID(), timestamp, cwd })];
	let [size, turns] = [0, 0];
	function add(message: object): void {
		const [id, parentId] = [`e${lines.length}`, lines.length > 1 ? `e${lines.length - 1}` : null];
		const line = JSON.stringify({ type: "message", id, parentId, timestamp, message: { ...message, timestamp: 1 } });
		lines.push(line);
		size += line.length;
	}
	const text = (value: string) => [{ type: "text", text: value }];
	const assistant = { role: "assistant", api: "openai-completions", provider: "scripted", model: "main", usage: USAGE };
	while (size < bytes) {
		const id = `call_${++turns}`;
		add({ role: "user", content: text(`Question ${turns}`) });
		const call = { type: "toolCall", id, name: "bash", arguments: { command: "cat notes" } };
		add({ ...assistant, content: [call], stopReason: "toolUse" });
		add({
			role: "toolResult",
			toolCallId: id,
			toolName: "bash",
			content: text("é notes\n".repeat(120)),
			isError: false,
		});
		add({ ...assistant, content: text(`Answer ${turns}\n\n${"It is **so**. ".repeat(20)}`), stopReason: "stop" });
	}
	writeFileSync(file, `${lines.join("\n")}\n`);
	return turns;
}
