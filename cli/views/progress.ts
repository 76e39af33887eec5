import type { TransferProgress } from "../../protocol/api/transfer.ts";
import { oneLine } from "../../protocol/text.ts";

const BAR_WIDTH = 24;
const CLEAR_LINE = "\r\x1b[2K";

export const megabytes = (bytes: number): string =>
	bytes < 1e5 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

function bar({ bytes, totalBytes }: TransferProgress): string {
	if (bytes === undefined || !totalBytes) return "";
	const filled = Math.round(BAR_WIDTH * Math.max(0, Math.min(1, bytes / totalBytes)));
	return ` [${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${megabytes(bytes)}`;
}

/** Shows `work`'s progress on stderr: one line that is redrawn in a terminal, and a line for each step elsewhere. */
export async function showingProgress<T>(
	work: (onProgress: (progress: TransferProgress) => void) => Promise<T>,
): Promise<T> {
	const { stderr } = process;
	let shown: string | undefined;
	try {
		return await work((progress) => {
			if (stderr.isTTY) stderr.write(CLEAR_LINE + oneLine(progress.step + bar(progress), (stderr.columns || 80) - 1));
			else if (progress.step !== shown) stderr.write(`${oneLine(progress.step)}\n`);
			shown = progress.step;
		});
	} finally {
		if (stderr.isTTY && shown) stderr.write(CLEAR_LINE);
	}
}
