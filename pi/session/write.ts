import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Node } from "./tree.ts";

const CURRENT_VERSION = 3;
/** Ends the name of a session that is still being written. */
export const PARTIAL = ".partial";

export type NewSession = {
	cwd: string;
	/** That of the entries. Pi migrates an old one when it opens the file. */
	version?: number;
	parentSession?: string;
	/** JSON text, one entry each. */
	entries?: AsyncIterable<string>;
};

/** Writes a session with a new id into `dir`, or nothing at all. */
export async function writeSession(
	dir: string,
	{ cwd, version = CURRENT_VERSION, parentSession, entries }: NewSession,
) {
	const sessionId = randomUUID();
	const timestamp = new Date().toISOString();
	const sessionFile = join(dir, `${timestamp.replace(/[:.]/g, "-")}_${sessionId}.jsonl`);
	const partial = sessionFile + PARTIAL;
	async function* lines() {
		yield `${JSON.stringify({ type: "session", version, id: sessionId, timestamp, cwd, parentSession })}\n`;
		for await (const json of entries ?? []) yield `${json}\n`;
	}
	try {
		await pipeline(
			lines,
			createWriteStream(partial, { flags: "wx", mode: 0o600, flush: true, highWaterMark: 2 ** 20 }),
		);
	} catch (error) {
		await rm(partial, { force: true });
		throw error;
	}
	await rename(partial, sessionFile);
	return { sessionId, sessionFile, sessionSaved: true };
}

/** Returns a function that turns entries into JSON text, each the child of the one before, starting below `leafId`. */
export function appenderAt(leafId: string | undefined): (fields: object) => string {
	let parentId = leafId ?? null;
	return (fields) => {
		const entry = { ...fields, id: randomUUID().slice(0, 8), parentId, timestamp: new Date().toISOString() };
		parentId = entry.id;
		return JSON.stringify(entry);
	};
}

/** Entries that answer the tool calls left open at the end of `path`, each with `text`. */
export function resultsForOpenCalls(path: readonly Node[], text: string): object[] {
	const sinceLastTurn = path.slice(
		Math.max(
			0,
			path.findLastIndex(({ role }) => role === "assistant" || role === "user"),
		),
	);
	const open = sinceLastTurn[0]?.calls?.filter(({ id }) => !sinceLastTurn.some(({ answers }) => answers === id)) ?? [];
	return open.map(({ id, name }) => ({
		type: "message",
		message: {
			role: "toolResult",
			toolCallId: id,
			toolName: name,
			content: [{ type: "text", text }],
			isError: true,
			timestamp: Date.now(),
		},
	}));
}

/** An entry that the model reads, and that people see in the transcript. */
export const noteToModel = (text: string): object => ({
	type: "custom_message",
	customType: "pi-fleet",
	content: text,
	display: true,
});
