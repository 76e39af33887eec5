import type { TransferProgress } from "../../protocol/api/transfer.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Copied, TreeEntry } from "../../protocol/file-tree.ts";
import { oneLine } from "../../protocol/text.ts";
import { nameOf } from "../../system/file-tree/paths.ts";
import { readTree } from "../../system/file-tree/read.ts";
import { writeTree } from "../../system/file-tree/write.ts";
import type { Connection } from "../connection.ts";
import { streamInside } from "./stream.ts";

export type { Copied };
/** Aborting ends the copy. The files that were copied so far stay, each of them whole. */
export type CopyFilesOptions = { onProgress?: (progress: TransferProgress) => void; signal?: AbortSignal };

const PROGRESS_INTERVAL_MS = 100;

async function* reporting(entries: AsyncIterable<TreeEntry>, source: string, { onProgress }: CopyFilesOptions) {
	const progress = { step: `Copying ${source}`, bytes: 0, totalBytes: 0 };
	let reportedAt = 0;
	for await (const entry of entries) {
		if (entry.type === "total") progress.totalBytes = entry.bytes;
		if (entry.type === "data") progress.bytes += entry.data.length;
		if (Date.now() - reportedAt >= PROGRESS_INTERVAL_MS) {
			reportedAt = Date.now();
			onProgress?.({ ...progress });
		}
		yield entry;
	}
	onProgress?.(progress);
}

/** A slip such as `get api .` would otherwise write a whole workspace over the current directory. */
function destinationFor(source: string, destination: string | undefined): string {
	if (source === "" || destination === "") throw new FleetError("bad_request", "A path is empty.");
	if (destination !== undefined || nameOf(source)) return destination ?? ".";
	throw new FleetError(
		"bad_request",
		`"${oneLine(source)}" stands for a folder's contents, and has no name to copy to.`,
		{
			remedy: "Add the folder to copy them into, as the last argument.",
		},
	);
}

export function get(
	connection: Connection,
	instance: string,
	source: string,
	destination: string | undefined,
	options: CopyFilesOptions,
): Promise<Copied> {
	const path = destinationFor(source, destination);
	const entries = streamInside(connection, "getFiles", { instance, path: source }, options.signal);
	return writeTree(reporting(entries, source, options), { base: process.cwd(), path, source });
}

export async function put(
	connection: Connection,
	instance: string,
	source: string,
	destination: string | undefined,
	options: CopyFilesOptions,
): Promise<Copied> {
	const params = { instance, source, path: destinationFor(source, destination) };
	const entries = reporting(readTree(source, options.signal), source, options);
	for await (const copied of streamInside(connection, "putFiles", params, options.signal, entries)) return copied;
	throw new FleetError("copy_failed", "The copy ended without a result.");
}
