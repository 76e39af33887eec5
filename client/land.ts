import type { Finished } from "../protocol/api/land.ts";
import type { TransferProgress } from "../protocol/api/transfer.ts";
import { type Failure, FleetError, hasCode } from "../protocol/errors.ts";
import type { CommitSummary } from "../protocol/land.ts";
import type { DiffStat } from "../protocol/pull.ts";
import type { Connection } from "./connection.ts";

export type SyncOptions = {
	/** Has the instance repair what is in the way, and waits for that. */
	fix?: boolean;
	onProgress?: (progress: TransferProgress) => void;
	/** Aborting stops the work at the next step. A prompt that has been sent runs on. */
	signal?: AbortSignal;
};
export type LandOptions = SyncOptions & {
	/** A shell command that the merged result must pass. The default is `pi-fleet.check`, and `true` insists on that. */
	check?: string | true;
	message?: string;
	/** Keeps the instance's own commits, instead of making one. */
	keepCommits?: boolean;
	/** Runs the check and the hooks even on work from a worker. */
	trust?: boolean;
	/** Removes each instance whose work is on the branch. */
	rm?: boolean;
};

/** `root` on `machine` is the checkout that gained `commits`. `repairs` counts the prompts that `fix` sent. */
type Moved = {
	machine: string;
	root: string;
	branch?: string;
	commits: CommitSummary[];
	stat: DiffStat;
	repairs: number;
	notes: string[];
};
/** `conflicts` are the files that the instance resolved. */
export type Synced = Moved & { conflicts: string[] };
/** `unchanged` means that the branch had all of the work already. `check` is the one that passed. */
export type Landing = { instance: string } & (
	| (Moved & { status: "landed" | "unchanged"; check?: string; removed: boolean })
	| { status: "failed"; error: Failure }
);

type Items = AsyncIterable<{ progress: TransferProgress } | { done: Finished }>;

async function finish(items: Items, onProgress: SyncOptions["onProgress"]) {
	for await (const item of items) {
		if ("progress" in item) onProgress?.(item.progress);
		else {
			const { machine, root, branch, commits = [], stat, repairs, notes, check, conflicts = [] } = item.done;
			const moved: Moved = {
				machine,
				root,
				branch,
				commits,
				stat,
				repairs,
				notes: notes.map(({ message }) => message),
			};
			return { moved, check, conflicts };
		}
	}
	throw new FleetError("outcome_unknown", "The request ended without a result.");
}

export async function sync(
	connection: Connection,
	instance: string,
	{ fix, onProgress, signal }: SyncOptions,
): Promise<Synced> {
	const request = { instance, fix, commandId: crypto.randomUUID() };
	const { moved, conflicts } = await finish(
		connection.stream("sync", () => request, signal),
		onProgress,
	);
	return { ...moved, conflicts };
}

async function landOne(connection: Connection, instance: string, options: LandOptions): Promise<Landing> {
	const { check, message, keepCommits, trust, fix, rm, onProgress, signal } = options;
	const request = { instance, check, message, keepCommits, trust, fix, commandId: crypto.randomUUID() };
	const landed = await finish(
		connection.stream("land", () => request, signal),
		onProgress,
	).catch(FleetError.from);
	if (landed instanceof FleetError) return { instance, status: "failed", error: landed.toFailure() };
	const { moved } = landed;
	const removal = rm ? await connection.call("remove", { instance }, signal).catch(FleetError.from) : undefined;
	const isRefused = removal instanceof FleetError;
	if (isRefused) moved.notes.push(`It was not removed. ${removal.message} ${removal.remedy}`);
	const status = moved.commits.length > 0 ? "landed" : "unchanged";
	return { instance, status, ...moved, check: landed.check, removed: Boolean(removal) && !isRefused };
}

/** Lands each in turn. One that goes back to its instance lets the next go ahead, and queues again when it is ready. */
export async function land(connection: Connection, instances: string[], options: LandOptions): Promise<Landing[]> {
	const { WAITING_FOR_INSTANCE } = await import("../protocol/api/land.ts");
	const landings: Promise<Landing>[] = [];
	for (const instance of instances) {
		const steppedAside = Promise.withResolvers<void>();
		const onProgress = (progress: TransferProgress) => {
			if (progress.code === WAITING_FOR_INSTANCE) steppedAside.resolve();
			options.onProgress?.(progress);
		};
		const landing = landOne(connection, instance, { ...options, onProgress });
		landings.push(landing);
		await Promise.race([landing, steppedAside.promise]);
	}
	const results = await Promise.all(landings);
	options.signal?.throwIfAborted();
	return results;
}

export async function planLanding(
	connection: Connection,
	{ instance, commandId: after }: { instance: string; commandId: string },
	{ until, trust, branch }: { until?: string; trust?: boolean; branch?: string },
): Promise<void> {
	const request = { instance, after, trust, branch, fix: true, check: until, inSubdirectory: until !== undefined };
	await connection.call("planLanding", { ...request, commandId: crypto.randomUUID() });
}

/** Waits for the landing that follows an answered prompt, if one is planned. */
export async function awaitPlannedLanding(connection: Connection, instanceId: string, signal?: AbortSignal) {
	await connection.call("landingsEnded", { instanceId }, signal).catch((error) => {
		if (!hasCode(error, "incompatible")) throw error;
	});
}
