// The conversation of an instance that starts in a new place.
import { Entry } from "../../pi/session/read.ts";
import { appenderAt, noteToModel } from "../../pi/session/write.ts";
import { refuseCrowdedJson } from "../../protocol/count-values.ts";
import { FleetError } from "../../protocol/errors.ts";
import { GIB, MAX_SESSION_BYTES } from "../../protocol/limits.ts";
import { parseJson } from "../../protocol/lines.ts";

/** Checks each entry as it passes, and ends with a note for the model. */
export async function* withNote(entries: AsyncIterable<string>, note: string): AsyncGenerator<string> {
	let leafId: string | undefined;
	let size = 0;
	for await (const json of entries) {
		refuseCrowdedJson(json, "An entry of the conversation");
		const entry = json.includes("\n") ? undefined : Entry.safeParse(parseJson(json)).data;
		if (!entry || entry.type === "session")
			throw new FleetError("bad_transfer", "The conversation arrived with a line that is no session entry.");
		size += json.length;
		if (size > MAX_SESSION_BYTES)
			throw new FleetError("too_large", `The conversation is over the limit of ${MAX_SESSION_BYTES / GIB} GiB.`);
		leafId = entry.id;
		yield json;
	}
	yield appenderAt(leafId)(noteToModel(note));
}

type Place = { machine: string; cwd: string };

export function noteOnNewPlace(from: Place & { moved: boolean }, { machine, cwd }: Place, hasFiles: boolean): string {
	const files = hasFiles
		? "The files there are a copy of the old ones, uncommitted changes included and ignored files left out."
		: "No files were copied, so what is there may differ from what you have seen.";
	const where = `from ${from.cwd} on the machine ${from.machine} to ${cwd} on the machine ${machine}`;
	return `This conversation was ${from.moved ? "moved" : "copied"} ${where}. ${files} Use only the new path from now on. Processes that you started did not come along.`;
}
