import { lstat, readdir } from "node:fs/promises";
import { inFolder, reach, reachEntry } from "../../system/sandbox/reach.ts";
import { unlessMissing } from "../git/paths.ts";

/** What a file or a folder weighs, and when any of it last changed. Looking stops once it is past `limitBytes`. */
export async function measure(
	path: string | Buffer,
	limitBytes: number,
): Promise<{ bytes: number; changedAtMs: number }> {
	const stats = await unlessMissing(reachEntry(path, (entry) => lstat(entry)));
	if (!stats?.isDirectory()) return { bytes: stats?.size ?? 0, changedAtMs: stats?.ctimeMs ?? 0 };
	const total = { bytes: 0, changedAtMs: 0 };
	for (const name of (await unlessMissing(reach(path, (folder) => readdir(folder, "buffer")))) ?? []) {
		const part = await measure(inFolder(path, name), limitBytes - total.bytes);
		total.bytes += part.bytes;
		total.changedAtMs = Math.max(total.changedAtMs, part.changedAtMs);
		if (total.bytes > limitBytes) break;
	}
	return total;
}
