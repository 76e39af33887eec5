import type * as z from "zod";
import type { Started } from "../protocol/api/instances.ts";
import type { TransferProgress, TransferRequest } from "../protocol/api/transfer.ts";
import { FleetError } from "../protocol/errors.ts";
import type { DiffStat } from "../protocol/pull.ts";
import type { Connection } from "./connection.ts";

/** These matter when files are copied. */
export type CopyOptions = {
	/** Ignored files that travel all the same: paths or globs. */
	include?: string[];
	/** Loads the project's Pi settings and runs its set-up command, wherever the files come from. */
	trust?: boolean;
	onProgress?: (progress: TransferProgress) => void;
};
export type Diff = { stat: DiffStat; notes: string[]; patch: AsyncIterable<Uint8Array> };
export type PullOptions = {
	/** Makes a branch of the work, or updates the one that an earlier pull made, and leaves the files alone. */
	branch?: string;
	/** Keeps out of that branch the uncommitted edits that you had when the copy was made. */
	withoutMine?: boolean;
	/** Also brings back what was pulled earlier and is no longer there. */
	again?: boolean;
	/** Takes back the instance's latest pull instead. */
	undo?: boolean;
	/** A folder on this machine to pull into, instead of the checkout that was copied. */
	into?: string;
};
export type Pulled = { machine: string; root: string; branch?: string; stat: DiffStat; notes: string[] };

type Request = Omit<z.input<typeof TransferRequest>, "id"> & CopyOptions;

export async function transfer(connection: Connection, { onProgress, ...request }: Request): Promise<Started> {
	const { WAITING_FOR_TURN } = await import("../protocol/api/transfer.ts");
	const params = { ...request, id: crypto.randomUUID() };
	for await (const item of connection.stream("transfer", () => params)) {
		if ("done" in item) return item.done;
		// A supervisor of release 0.1.0 sends the text without its code.
		onProgress?.(
			item.progress.step === WAITING_FOR_TURN ? { ...item.progress, code: "waiting_for_turn" } : item.progress,
		);
	}
	throw new FleetError("outcome_unknown", "The transfer ended without a result.");
}

/** A patch cannot be taken up halfway, since the files may have changed, so a lost connection fails it. */
export async function readDiff(connection: Connection, instance: string, signal?: AbortSignal): Promise<Diff> {
	const items = (await connection.open(signal)).stream("diff", { instance }, signal);
	const first = await items.next();
	if (first.done || !("stat" in first.value))
		throw new FleetError("bad_transfer", "The diff arrived without its summary.");
	async function* patch() {
		for await (const item of items) if ("patch" in item) yield item.patch;
	}
	return { stat: first.value.stat, notes: first.value.notes.map(({ message }) => message), patch: patch() };
}
