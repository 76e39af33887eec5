import { FleetError } from "../protocol/errors.ts";
import { formatBytes } from "../protocol/limits.ts";
import type { Chunks } from "./git/git.ts";

export type Limited = {
	/** The most that the files, and the pack that carries them, may each weigh. 2 GiB by default. */
	limitBytes?: number;
	signal: AbortSignal;
};

export const tooLarge = (what: string, limitBytes: number): FleetError =>
	new FleetError("workspace_too_large", `${what} went past the transfer limit of ${formatBytes(limitBytes)}.`);

export async function* upTo(limitBytes: number, chunks: Chunks): Chunks {
	let bytes = 0;
	for await (const chunk of chunks) {
		bytes += chunk.length;
		if (bytes > limitBytes) throw tooLarge("The files and their history", limitBytes);
		yield chunk;
	}
}
