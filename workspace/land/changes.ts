import { MAX_MESSAGE_LENGTH, MAX_OWN_COMMITS, type WorkToLand } from "../../protocol/land.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Workspace } from "../../protocol/workspace.ts";
import { resolveCommit } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { fromRaw } from "../git/paths.ts";
import type { Limited } from "../limit.ts";
import { changesOf } from "../pull/changes.ts";
import { type PartRepository, repositoryOf, type Work, withWork } from "../snapshot/work.ts";
import type { Submodule } from "../submodules/find.ts";
import { endRepair, refuseDiscardedWork } from "../sync/before-repair.ts";
import { refuseConflictMarkers } from "../sync/conflicts.ts";

/** The instance's own commits, oldest first. */
async function listOwnCommits({ checkout, workspace, fetched }: PartRepository): Promise<WorkToLand["commits"]> {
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

/** The commit from a remote that the instance has moved a submodule to, with or without commits of its own on top. */
async function findPublished({ checkout: { git }, head: start }: Submodule): Promise<string | undefined> {
	const head = await resolveCommit(git, "HEAD");
	if (!head || !start || head === start) return undefined;
	const own = await git.lines(["rev-list", "--boundary", "--ignore-missing", head, "--not", "--remotes", start, "--"]);
	const published = own.length > 0 ? own.find((line) => line.startsWith("-"))?.slice(1) : head;
	return published === start ? undefined : published;
}

async function describeSubmodules(work: Work) {
	const described = new Map<string, { published?: string; commits: WorkToLand["commits"] }>();
	for (const part of work.listing.parts) {
		const published = await findPublished(part);
		const commits = await listOwnCommits({ ...repositoryOf(work, part.path), fetched: published });
		described.set(part.path, { published, commits });
	}
	return described;
}

/** Where the workspace is: the first step of a landing. The commits' files travel only with `keepCommits`. */
export function collectWorkToLand(
	store: string,
	workspace: Workspace,
	{ signal, keepCommits, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES }: Limited & { keepCommits?: boolean },
): Promise<WorkToLand> {
	return withWork(store, workspace, { limitBytes, signal }, async (work) => {
		const inner = await describeSubmodules(work);
		const published = [...inner.values()].flatMap((one) => one.published ?? []);
		const [changes, commits] = await together([
			changesOf(store, work, keepCommits, published),
			listOwnCommits(work),
			refuseConflictMarkers(work),
			refuseDiscardedWork(work),
		]);
		await endRepair(store, work);
		return { ...changes, commits, submodules: changes.submodules?.map((one) => ({ ...one, ...inner.get(one.path) })) };
	});
}
