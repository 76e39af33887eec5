import { existsSync } from "node:fs";
import { entriesBefore, readPage } from "../../pi/session/page.ts";
import { type Node, SessionTree } from "../../pi/session/tree.ts";
import { appenderAt, resultsForOpenCalls } from "../../pi/session/write.ts";
import { hasCode } from "../../protocol/errors.ts";
import type { Cursor } from "../../protocol/instance.ts";
import type { ManagedInstance } from "./managed-instance.ts";
import { readyAgent } from "./reach.ts";

/** A Pi that has not answered by then is taken to be at the end of its file. */
const PATIENCE_MS = 5_000;

const STILL_RUNNING =
	"No result: this conversation was copied while the call was running. The call was not run again here, and may have taken effect in part or in full. Check before you repeat it.";

export type ActiveBranch = { tree: SessionTree; path: Node[]; cursor?: Cursor };

/** The conversation as the instance has it now. It reads the file and asks Pi only for the rest, so it disturbs nothing. */
export async function activeBranch(instance: ManagedInstance, attemptsLeft = 2): Promise<ActiveBranch> {
	const { sessionFile = "", sessionSaved } = instance.conversation;
	const tree =
		sessionSaved || existsSync(sessionFile) ? await SessionTree.read(sessionFile) : SessionTree.empty(sessionFile);
	try {
		const live = await readyAgent(instance)?.call("position", { since: tree.lastId }, AbortSignal.timeout(PATIENCE_MS));
		for (const json of live?.entries ?? []) tree.addLive(json);
		if (live) return { tree, path: tree.pathTo(live.leafId ?? undefined), cursor: live.cursor };
	} catch (error) {
		// Pi does not know the file's last entry, so it has just swapped sessions.
		if (hasCode(error, "unknown_entry") && attemptsLeft > 0) {
			await instance.run?.refresh();
			return activeBranch(instance, attemptsLeft - 1);
		}
		instance.log.warn(
			{ err: error, id: instance.record.id },
			"Pi did not say where it is, so its session file is used",
		);
	}
	return { tree, path: tree.pathTo(tree.lastId) };
}

export type BranchPage = { entries: string[]; earlier?: string; cursor?: Cursor };

/**
 * The end of the active branch, or the part before an earlier page. Undefined if only `activeBranch` can tell: the file
 * is new or has no ids, or Pi has swapped sessions or does not answer.
 */
export async function branchPage(
	instance: ManagedInstance,
	bytes: number,
	before?: string,
): Promise<BranchPage | undefined> {
	const { sessionFile = "" } = instance.conversation;
	async function read(id: string, end: number, unsaved?: string[]): Promise<BranchPage> {
		const { entries, earlier } = await readPage(sessionFile, { id, end }, bytes, unsaved);
		return { entries, earlier: earlier && `${earlier.end}:${earlier.id}` };
	}
	if (!existsSync(sessionFile)) return undefined;
	if (before) return read(before.slice(before.indexOf(":") + 1), Number.parseInt(before, 10));

	let lastId: string | undefined;
	for await (const { entry } of entriesBefore(sessionFile, Number.POSITIVE_INFINITY)) {
		lastId = entry.id;
		break;
	}
	if (!lastId) return undefined;
	const asked = readyAgent(instance)?.call("position", { since: lastId }, AbortSignal.timeout(PATIENCE_MS));
	if (!asked) return read(lastId, Number.POSITIVE_INFINITY);
	const live = await asked.catch(() => undefined);
	if (!live?.leafId) return undefined;
	return { ...(await read(live.leafId, Number.POSITIVE_INFINITY, live.entries)), cursor: live.cursor };
}

/** As Pi's own fork does, a branch at a user's message ends just before it. At any other entry it includes the entry. */
export function cutAt({ tree }: ActiveBranch, entryId: string): ActiveBranch {
	const node = tree.find(entryId);
	return { tree, path: tree.pathTo(node.role === "user" ? node.parentId : node.id) };
}

/** The entries of a session that continues `branch`, with every tool call answered. */
export async function* continuationOf({ tree, path }: ActiveBranch): AsyncGenerator<string> {
	tree.requireWhole(path);
	yield* tree.entriesOn(path);
	yield* resultsForOpenCalls(path, STILL_RUNNING).map(appenderAt(path.at(-1)?.id));
}

/** The entries of a whole file, other branches included. */
export async function* copyOf(tree: SessionTree): AsyncGenerator<string> {
	const path = tree.pathTo(tree.lastId);
	tree.requireWhole(path);
	yield* tree.entriesOn(tree.all());
	yield* resultsForOpenCalls(path, STILL_RUNNING).map(appenderAt(tree.lastId));
}
