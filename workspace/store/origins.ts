import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { ObjectFormat, ObjectId, type Origin } from "../../protocol/workspace.ts";
import { readText } from "../git/settings.ts";
import { inStore, makePrivateDirectory } from "./store.ts";

/** What a machine remembers of a snapshot that it gave out. A pull believes this, and never the sender. */
const OriginRecord = z.object({
	version: z.literal(1),
	root: z.string(),
	objectFormat: ObjectFormat,
	head: ObjectId.optional(),
	shallow: z.array(ObjectId),
	base: ObjectId,
	/** The snapshots whose changes are in the working files. */
	merged: z.array(ObjectId),
	/** The raw paths that pulls have created. */
	created: z.array(z.string()),
});
export type OriginRecord = z.infer<typeof OriginRecord>;

export async function readOrigin(store: string, { id, root }: Origin): Promise<OriginRecord> {
	const text = await readText(inStore(store, "origins", `${id}.json`));
	if (!text) throw new FleetError("unknown_origin", `This machine did not send that copy of ${oneLine(root, 200)}.`);
	return OriginRecord.parse(JSON.parse(text));
}

export async function writeOrigin(store: string, id: string, record: OriginRecord): Promise<void> {
	await makePrivateDirectory(inStore(store, "origins"));
	// A flush can take longer than a whole snapshot. It is spent on a pull, which must never be repeated.
	const fsync = record.merged.length > 1;
	await writeFileAtomic(inStore(store, "origins", `${id}.json`), JSON.stringify(record), { mode: 0o600, fsync });
}
