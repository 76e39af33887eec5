import type * as z from "zod";
import type { Started } from "../protocol/api/instances.ts";
import type { TransferProgress, TransferRequest } from "../protocol/api/transfer.ts";
import { FleetError } from "../protocol/errors.ts";
import type { DiffStat } from "../protocol/pull.ts";
import type { Connection } from "./connection.ts";
import { AUTO, chooseMachine, requireAutoFor } from "./placement.ts";

/** These matter when files are copied. */
export type CopyOptions = {
	/** Ignored files that travel all the same: paths or globs. */
	include?: string[];
	/** Loads the project's Pi settings and runs its set-up command, wherever the files come from. */
	trust?: boolean;
	/** For the machine `auto`: the tags that it must have. */
	need?: string[];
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

/** The machine is chosen first, so that a transfer that is sent again goes to the same one. */
export async function transfer(connection: Connection, { need, ...request }: Request): Promise<Started> {
	requireAutoFor(need, request.to);
	if (request.to !== AUTO) return transferTo(connection, request);
	const source = "instance" in request.source ? await connection.call("status", request.source) : undefined;
	const wishes = { model: request.model ?? source?.model, need, leaving: request.move && source?.machine };
	const { machine, reason } = await chooseMachine(connection, wishes);
	const started = await transferTo(connection, { ...request, to: machine });
	return { ...started, notes: [reason, ...started.notes] };
}

async function transferTo(connection: Connection, { onProgress, ...request }: Request): Promise<Started> {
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
