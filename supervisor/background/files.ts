import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { MAX_SESSION_BYTES } from "../../protocol/limits.ts";
import { makeDir } from "../../system/files.ts";
import { tooLarge } from "../../workspace/limit.ts";

type Pieces = Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;

/** Writes the file whole or not at all, since git might apply half a patch without complaint. */
export async function writeWhole(file: string, pieces: Pieces, limitBytes = Number.POSITIVE_INFINITY): Promise<void> {
	const partial = `${file}.${crypto.randomUUID()}`;
	async function* limited() {
		let size = 0;
		for await (const piece of pieces) {
			size += piece.length;
			if (size > limitBytes) throw tooLarge("What the subagent left", limitBytes);
			yield piece;
		}
	}
	makeDir(dirname(file));
	try {
		await pipeline(limited, createWriteStream(partial, { mode: 0o600, flush: true }));
		await rename(partial, file);
	} finally {
		await rm(partial, { force: true });
	}
}

/** Writes entries, given as JSON text, as a session that `spawn` can continue. */
export function writeConversation(file: string, cwd: string, entries: Iterable<string> | AsyncIterable<string>) {
	async function* lines() {
		const header = { type: "session", version: 3, id: crypto.randomUUID(), timestamp: new Date().toISOString(), cwd };
		yield `${JSON.stringify(header)}\n`;
		for await (const json of entries) yield `${json}\n`;
	}
	return writeWhole(file, lines(), MAX_SESSION_BYTES);
}
