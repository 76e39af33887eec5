import { stripVTControlCharacters } from "node:util";
import { paint } from "../output.ts";

const WIDE =
	/[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Emoji_Presentation}\u3000-\u303f\u30fc\uff01-\uff60]/gu;

/** Close enough to line up a table. Pi's exact measure takes longer to load than `list` may take in all. */
function widthOf(cell: string): number {
	const text = cell.includes("\x1b") ? stripVTControlCharacters(cell) : cell;
	return /^[ -~]*$/.test(text) ? text.length : [...text.replace(/\p{M}/gu, "").replace(WIDE, "  ")].length;
}

/** Lines up cells that are already safe to print. */
export function columns(rows: string[][]): string {
	const widths = rows.map((row) => row.map(widthOf));
	const widest = (rows[0] ?? []).map((_, column) => widths.reduce((most, row) => Math.max(most, row[column] ?? 0), 0));
	const padded = (cell: string, column: number, row: number) =>
		cell + " ".repeat((widest[column] ?? 0) - (widths[row]?.[column] ?? 0));
	return rows
		.map((cells, row) =>
			cells
				.map((cell, column) => padded(cell, column, row))
				.join("  ")
				.trimEnd(),
		)
		.join("\n");
}

export const table = (headings: string[], rows: string[][]): string =>
	columns([headings.map((heading) => paint("dim", heading)), ...rows]);

/** The time since `at`, in its largest unit. */
export function age(at: string, nowMs = Date.now()): string {
	const seconds = Math.max(0, Math.floor((nowMs - Date.parse(at)) / 1000));
	if (seconds < 60) return `${seconds}s`;
	if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
	return seconds < 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}
