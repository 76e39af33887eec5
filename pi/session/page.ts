// Reads a session from its end, so that showing the latest messages takes the same time however long the file is.
import { refuseCrowdedJson } from "../../protocol/count-values.ts";
import { FleetError } from "../../protocol/errors.ts";
import { KIB, MAX_MESSAGE_BYTES, MIB } from "../../protocol/limits.ts";
import { parseJson } from "../../protocol/lines.ts";
import { openSession } from "./open.ts";
import { Entry } from "./read.ts";

const CHUNK_BYTES = 64 * KIB;
const LF = 0x0a;

/** `start` is the offset of its line in the file. */
export type StoredEntry = { entry: Entry; json: string; start: number };

async function* linesBefore(file: string, end: number): AsyncGenerator<{ bytes: Buffer; start: number }> {
	const handle = await openSession(file);
	try {
		let pieces: Buffer[] = [];
		let position = Math.min(end, (await handle.stat()).size);
		while (position > 0) {
			let chunk = Buffer.alloc(Math.min(CHUNK_BYTES, position));
			position -= chunk.length;
			await handle.read(chunk, 0, chunk.length, position);
			for (let at = chunk.lastIndexOf(LF); at >= 0; at = chunk.lastIndexOf(LF)) {
				yield { bytes: Buffer.concat([chunk.subarray(at + 1), ...pieces]), start: position + at + 1 };
				[pieces, chunk] = [[], chunk.subarray(0, at)];
			}
			if (pieces.unshift(chunk) * CHUNK_BYTES > MAX_MESSAGE_BYTES + 2 * CHUNK_BYTES)
				throw new FleetError("bad_session", `A line of ${file} is over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB.`);
		}
		yield { bytes: Buffer.concat(pieces), start: 0 };
	} finally {
		await handle.close();
	}
}

/** The entries that lie before the offset `end`, last first. Lines that are not entries are skipped, as Pi skips them. */
export async function* entriesBefore(file: string, end: number): AsyncGenerator<StoredEntry> {
	for await (const { bytes, start } of linesBefore(file, end)) {
		const json = bytes.toString().trim();
		refuseCrowdedJson(json, `A line of ${file}`);
		const entry = Entry.safeParse(parseJson(json)).data;
		if (entry && entry.type !== "session") yield { entry, json, start };
	}
}

/** A page ends with the entry `id`, which lies before the offset `end`. */
export type PageEnd = { id: string; end: number };

/**
 * About `bytes` of the branch that leads to `id`, oldest first. `unsaved` are entries that follow the file's.
 * A page never begins with a tool's result, so a call and its result are on one page.
 */
export async function readPage(
	file: string,
	{ id, end }: PageEnd,
	bytes: number,
	unsaved: string[] = [],
): Promise<{ entries: string[]; earlier?: PageEnd }> {
	const entries: string[] = [];
	let wanted: string | null | undefined = id;
	let size = 0;
	function take(entry: Entry | undefined, json: string): boolean {
		if (!wanted || entry?.id !== wanted) return false;
		entries.push(json);
		size += json.length;
		wanted = entry.parentId;
		return true;
	}

	for (const json of unsaved.toReversed()) take(Entry.safeParse(parseJson(json)).data, json);
	for await (const { entry, json, start } of entriesBefore(file, end)) {
		const taken = take(entry, json);
		if (!wanted) break;
		if (taken && size >= bytes && entry.message && entry.message.role !== "toolResult")
			return { entries: entries.reverse(), earlier: { id: wanted, end: start } };
	}
	return { entries: entries.reverse() };
}
