import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { MIB } from "../../protocol/limits.ts";

/** The names that a file which could not be loaded may have been meant to define: its own, and any on a `name:` line. */
export function namesMeantBy(file: string): string[] {
	const named = textOf(file).match(/^\W*name\W*?[:=][ \t"']*([^"'#\r\n]+)/im)?.[1];
	return [basename(file).replace(/\.md$/i, ""), ...(named ? [named.trim()] : [])];
}

/** Without its zero bytes, UTF-16 is good enough to find a name in. */
function textOf(file: string): string {
	try {
		const stats = statSync(file);
		return stats.isFile() && stats.size <= MIB ? readFileSync(file, "utf8").replaceAll("\0", "") : "";
	} catch {
		return "";
	}
}
