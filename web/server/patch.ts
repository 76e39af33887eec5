import { parsePatch } from "diff";
import type { FleetClient } from "../../client/index.ts";
import { MIB } from "../../protocol/limits.ts";
import { printable } from "../../protocol/text.ts";
import type { FileDiff, Hunk } from "../messages.ts";

const MAX_PATCH_BYTES = 4 * MIB;
/** With the `m` flag, a carriage return inside a file would start a line too, and the file could pose as another. */
const FILE_START = /(?<=\n)(?=diff --git )/;

/** git leaves a name with a space bare and ends it with a tab. `parsePatch` would trim the spaces at its end. */
const quoteNames = (patch: string): string =>
	patch.replace(/^.*?(?=\n@@ )/s, (header) => header.replace(/(?<=\n(?:---|\+\+\+) )([ab]\/[^\n]* )\t/g, '"$1"'));

/** Characters that would hide or reorder code are shown as escapes, as a reviewer needs. */
function parseFile(patch: string): FileDiff {
	const [withoutData = "", data] = patch.split("\nGIT binary patch\n");
	const [file] = parsePatch(quoteNames(withoutData));
	const [before, after] = [file?.oldFileName, file?.newFileName].map((name = "") =>
		printable(name.replace(/^[ab]\//, "")),
	);
	const hunks = (file?.hunks ?? []).map(({ oldStart, newStart, lines }) => ({
		...{ oldStart, newStart },
		lines: lines.map((line) => printable(line.replace(/\r$/, ""))),
	}));
	const isBinary = data !== undefined || file?.isBinary;
	const modeOnly = hunks.length === 0 && file?.oldMode !== file?.newMode ? "mode changed" : undefined;
	return {
		path: (file?.isDelete ? before : after) ?? "",
		renamedFrom: file?.isRename ? before : undefined,
		change: file?.isDelete ? "deleted" : isBinary ? "binary" : file?.isCreate ? "added" : modeOnly,
		hunks,
	};
}

/** Undefined unless `patch` is a unified diff. Any tool may put anything in a result's details. */
export function hunksIn(patch: string): Hunk[] | undefined {
	try {
		const { hunks } = parseFile(patch);
		return hunks.length > 0 ? hunks : undefined;
	} catch {
		return undefined;
	}
}

/** An instance's changes by file. A patch past the limit is cut at the end of a file, and a note says so. */
export async function readChanges(fleet: FleetClient, instance: string) {
	const enough = new AbortController();
	const { stat, notes, patch } = await fleet.diff(instance, enough);
	const chunks: Uint8Array[] = [];
	let size = 0;
	for await (const chunk of patch) {
		chunks.push(chunk);
		size += chunk.length;
		if (size > MAX_PATCH_BYTES) break;
	}
	enough.abort();
	const parts = Buffer.concat(chunks).toString().split(FILE_START).filter(Boolean);
	const isCut = size > MAX_PATCH_BYTES;
	const files = (isCut ? parts.slice(0, -1) : parts).map(parseFile);
	if (isCut)
		notes.push(
			`Only ${files.length} of ${stat.fileCount} files fit in ${MAX_PATCH_BYTES / MIB} MiB. \`pi-fleet diff\` prints them all.`,
		);
	return { fileCount: stat.fileCount, insertions: stat.insertions, deletions: stat.deletions, notes, files };
}
