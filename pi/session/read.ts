// Pi's own loader appends to the file it opens, so a live session is only ever read through here.
import { stat } from "node:fs/promises";
import * as z from "zod";
import { refuseCrowdedJson } from "../../protocol/count-values.ts";
import { FleetError } from "../../protocol/errors.ts";
import { GIB, MAX_MESSAGE_BYTES, MAX_SESSION_BYTES, MIB } from "../../protocol/limits.ts";
import { parseJson, splitLines } from "../../protocol/lines.ts";
import { Message } from "../messages.ts";
import { noSessionAt, openSession } from "./open.ts";

export const Header = z.object({
	type: z.literal("session"),
	version: z.number().default(1),
	cwd: z.string().optional(),
});
export type Header = z.infer<typeof Header>;

export const Entry = z.looseObject({
	type: z.string(),
	id: z.string().optional(),
	parentId: z.string().nullish(),
	timestamp: z.string().optional().catch(undefined),
	message: Message.optional().catch(undefined),
});
export type Entry = z.infer<typeof Entry>;

export type SessionLine = { number: number; json: string };

const decoder = new TextDecoder();

/** The lines that are not blank, numbered from 1. */
export async function* sessionLines(file: string): AsyncGenerator<SessionLine> {
	const found = await stat(file).catch(() => undefined);
	if (!found?.isFile()) throw noSessionAt(file);
	if (found.size > MAX_SESSION_BYTES) {
		const remedy = "Start a smaller session from it with /handoff.";
		throw new FleetError("too_large", `${file} is over the limit of ${MAX_SESSION_BYTES / GIB} GiB.`, { remedy });
	}
	let number = 0;
	for await (const { bytes, tooLong } of splitLines((await openSession(file)).createReadStream())) {
		number++;
		if (tooLong) {
			throw new FleetError(
				"bad_session",
				`Line ${number} of ${file} is over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB.`,
			);
		}
		const json = decoder.decode(bytes).trim();
		refuseCrowdedJson(json, `Line ${number} of ${file}`);
		if (json) yield { number, json };
	}
}

export async function readHeader(file: string): Promise<Header> {
	for await (const { json } of sessionLines(file)) {
		const header = Header.safeParse(parseJson(json)).data;
		if (header) return header;
		break;
	}
	throw new FleetError("bad_session", `${file} is not a Pi session: its first line is not a session header.`);
}
