import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { ObjectFormat, ObjectId } from "../../protocol/workspace.ts";
import { readText } from "../git/settings.ts";
import { inStore, makePrivateDirectory } from "./store.ts";

/** The commits that hold the work in submodules, by raw path. */
const SubmoduleTips = z.array(z.object({ path: z.string(), tip: ObjectId })).optional();

/** The commit `tip` holds the snapshot `files`, but for the raw paths in `leftOut`. `commits` are the instance's own. */
const Landing = z.object({
	tip: ObjectId,
	files: ObjectId,
	leftOut: z.array(z.string()),
	commits: z.array(ObjectId),
	submodules: SubmoduleTips,
});
export type Landing = z.infer<typeof Landing>;

/** What a machine remembers of a snapshot that it gave out. A pull believes this, and never the sender. */
export const OriginRecord = z.object({
	version: z.literal(1),
	root: z.string(),
	objectFormat: ObjectFormat,
	head: ObjectId.optional(),
	shallow: z.array(ObjectId),
	base: ObjectId,
	/** The raw paths of the submodules whose files `base` holds. */
	submodules: z.array(z.string()).optional(),
	/** The snapshots whose changes are in the working files. */
	merged: z.array(ObjectId),
	/** The raw paths that pulls have created. */
	created: z.array(z.string()),
	/** The lines of work that have been pulled into the working files. */
	lines: z.array(z.string()).default([]),
	/** The branches that pulls have made. Each holds the snapshot `files`, but for the raw paths in `leftOut`. */
	branches: z
		.array(
			z.object({
				name: z.string(),
				line: z.string(),
				tip: ObjectId,
				files: ObjectId,
				leftOut: z.array(z.string()),
				submodules: SubmoduleTips,
			}),
		)
		.default([]),
	landings: z.array(Landing).default([]),
	/** Set where `base` is only the sender's word, which must not open this checkout's ignored files to a pull. */
	isForeign: z.boolean().optional(),
});
export type OriginRecord = z.infer<typeof OriginRecord>;

/** The record once the working files have gained these snapshots of a line of work, and the raw paths in `created`. */
export const withMerged = (
	record: OriginRecord,
	snapshots: string[],
	created: string[],
	line?: string,
): OriginRecord => ({
	...record,
	merged: [...new Set([...record.merged, ...snapshots])],
	created: [...new Set([...record.created, ...created])],
	lines: [...new Set([...record.lines, ...(line ? [line] : [])])],
});

export async function readOrigin(store: string, id: string): Promise<OriginRecord | undefined> {
	const text = await readText(inStore(store, "origins", `${id}.json`));
	return text ? OriginRecord.parse(JSON.parse(text)) : undefined;
}

export async function writeOrigin(store: string, id: string, record: OriginRecord): Promise<void> {
	await makePrivateDirectory(inStore(store, "origins"));
	// A flush can take longer than a whole snapshot. It is spent on a pull, which must never be repeated.
	const fsync = record.merged.length > 1 || record.branches.length > 0;
	await writeFileAtomic(inStore(store, "origins", `${id}.json`), JSON.stringify(record), { mode: 0o600, fsync });
}
