// The record of a change to a user's checkout. While it is named `open`, the change has not happened, however many
// files have been written. Renaming it is the one step that makes the change count. A change that moves
// HEAD counts from that move instead, because the user may build on the new commit at once.
import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as z from "zod";
import { ChangeResult } from "../../protocol/land.ts";
import { ObjectFormat, ObjectId } from "../../protocol/workspace.ts";
import { syncDirectory, writeJson } from "../../system/files.ts";
import { revisions } from "../git/pack.ts";
import type { Scratch } from "../git/scratch.ts";
import { readText } from "../git/settings.ts";
import { makeScratchFolder } from "../git/trees.ts";
import { OriginRecord, writeOrigin } from "../store/origins.ts";
import { WorkProgress, writeProgress } from "../store/progress.ts";
import { inStore, keyOf, makePrivateDirectory, namesIn } from "../store/store.ts";

/** The permission bits of raw paths, files and folders alike. */
export type Modes = Map<string, number>;

/** Which line of work a change belongs to, and which request made it. */
const Cause = z.object({
	kind: z.enum(["pull", "undo", "land", "sync"]),
	line: z.string(),
	commandId: z.string().optional(),
});
export type Cause = z.infer<typeof Cause>;

const Entry = z.object({ mode: z.string(), id: ObjectId }).optional();
const IndexChange = z.object({ path: z.string(), from: Entry, to: Entry });

const BranchMove = z.object({ name: z.string(), before: ObjectId.optional(), after: ObjectId.optional() });

/** What changes in a submodule's repository. It is made before the step that counts, so a rollback takes it back. */
const SubmoduleMove = z.object({
	path: z.string(),
	branch: BranchMove.optional(),
	/** HEAD takes its branch along, unless `leaves` names that branch. */
	head: z
		.object({ before: ObjectId, after: ObjectId, index: z.array(IndexChange), leaves: z.string().optional() })
		.optional(),
	/** A ref to make, for a commit that no branch has. */
	keeps: z.string().optional(),
});
export type SubmoduleMove = z.infer<typeof SubmoduleMove>;

const TransactionRecord = z.object({
	version: z.literal(1),
	root: z.string(),
	objectFormat: ObjectFormat,
	/** Trees of the changed paths alone. Their objects lie beside the record. */
	files: z
		.object({
			before: ObjectId,
			after: ObjectId,
			modes: z.array(z.tuple([z.string(), z.int()])),
			/** The raw paths of the submodules that it may write in. */
			entered: z.array(z.string()).optional(),
		})
		.optional(),
	branch: BranchMove.optional(),
	submodules: z.array(SubmoduleMove).optional(),
	/** A move of HEAD, and the changes to the index that go with it. Their objects are in the checkout's repository. */
	head: z.object({ before: ObjectId.optional(), after: ObjectId, index: z.array(IndexChange) }).optional(),
	origin: z.object({ id: z.string(), before: OriginRecord, after: OriginRecord }).optional(),
	/** For a checkout that is a workspace. */
	progress: z.object({ id: z.string(), before: WorkProgress, after: WorkProgress }).optional(),
	cause: Cause.optional(),
	/** For a request that is sent again because its reply was lost. */
	result: ChangeResult,
});
export type TransactionRecord = z.infer<typeof TransactionRecord>;

const OPEN = "open";
const RECORD_FILE = "record.json";

export const recordsOf = (store: string, root: string): string => inStore(store, "pulls", keyOf(root));
export const openRecordIn = (records: string): string => join(records, OPEN);
export const objectsOf = (directory: string): string => join(directory, "objects");

export async function readRecord(directory: string): Promise<TransactionRecord | undefined> {
	const text = await readText(join(directory, RECORD_FILE));
	return text ? TransactionRecord.parse(JSON.parse(text)) : undefined;
}

/** Once this resolves, the record and both versions of every file survive a power cut. */
export async function openRecord(records: string, scratch: Scratch, record: TransactionRecord): Promise<void> {
	const draft = await makeScratchFolder(scratch);
	const packs = join(objectsOf(draft), "pack");
	await makePrivateDirectory(packs);
	if (record.files) {
		const input = revisions([record.files.before, record.files.after], []);
		await scratch.git.text(["pack-objects", "--revs", "--quiet", "--window=0", join(packs, "pack")], { input });
		syncDirectory(packs);
	}
	writeJson(join(draft, RECORD_FILE), record);
	await makePrivateDirectory(records);
	await rename(draft, openRecordIn(records));
	for (const directory of [records, dirname(records)]) syncDirectory(directory);
}

/** The names of finished records are NUMBER.KIND.LINE.COMMAND, so that a search need not open any. Oldest first. */
async function listFinished(records: string) {
	const names = (await namesIn(records)).filter((name) => name !== OPEN);
	const finished = names.map((name) => {
		const [number, kind, line, command] = name.split(".");
		return { directory: join(records, name), number: Number(number), kind, line, command };
	});
	return finished.sort((a, b) => a.number - b.number);
}

export async function finishRecord(records: string, { kind, line, commandId = crypto.randomUUID() }: Cause) {
	const number = ((await listFinished(records)).at(-1)?.number ?? 0) + 1;
	await rename(openRecordIn(records), join(records, [number, kind, line, keyOf(commandId)].join(".")));
	syncDirectory(records);
}

/** Brings what the store knows of the checkout to one side of a change. */
export async function updateStore(
	store: string,
	{ origin, progress }: Pick<TransactionRecord, "origin" | "progress">,
	side: "before" | "after",
) {
	if (origin) await writeOrigin(store, origin.id, origin[side]);
	if (progress) await writeProgress(inStore(store, "worktrees", progress.id), progress[side]);
}

export async function findByCommand(records: string, commandId: string | undefined) {
	const found = commandId && (await listFinished(records)).find(({ command }) => command === keyOf(commandId));
	return found ? readRecord(found.directory) : undefined;
}

/** The directory of a line's latest pull that has not been undone. A landing commits those before it. */
export async function findUndoable(records: string, line: string): Promise<string | undefined> {
	const standing: string[] = [];
	for (const record of await listFinished(records)) {
		if (record.line !== line) continue;
		if (record.kind === "undo") standing.pop();
		else if (record.kind === "land") standing.length = 0;
		else if (record.kind === "pull") standing.push(record.directory);
	}
	return standing.at(-1);
}
