import { MAX_MESSAGE_LENGTH, MAX_OWN_COMMITS, type WorkToLand } from "../../protocol/land.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Workspace } from "../../protocol/workspace.ts";
import { together } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import type { Limited } from "../limit.ts";
import { changesOf } from "../pull/changes.ts";
import { type Work, withWork } from "../snapshot/work.ts";
import { refuseConflictMarkers } from "../sync/conflicts.ts";

/** The instance's own commits, oldest first. */
async function listOwnCommits({ checkout, workspace, fetched }: Work): Promise<WorkToLand["commits"]> {
	if (!checkout.repository) return [];
	const others = [workspace.originHead ?? workspace.head, fetched].flatMap((id) => (id ? `^${id}` : []));
	const format = ["-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %B"];
	const choice = ["--no-merges", "--topo-order", "--reverse", `--max-count=${MAX_OWN_COMMITS}`, "--ignore-missing"];
	const records = await checkout.git.records(["log", ...format, ...choice, "HEAD", ...others, "--"]);
	return records.map((record) => {
		const space = record.indexOf(" ");
		return { id: record.slice(0, space), message: fromRaw(record.slice(space + 1)).slice(0, MAX_MESSAGE_LENGTH) };
	});
}

/** Where the workspace is: the first step of a landing. The commits' files travel only with `keepCommits`. */
export function collectWorkToLand(
	store: string,
	workspace: Workspace,
	{ signal, keepCommits, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES }: Limited & { keepCommits?: boolean },
): Promise<WorkToLand> {
	return withWork(store, workspace, { limitBytes, signal }, async (work) => {
		const [changes, commits] = await together([
			changesOf(store, work, keepCommits),
			listOwnCommits(work),
			refuseConflictMarkers(work),
		]);
		return { ...changes, commits };
	});
}
