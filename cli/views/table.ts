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

export type Column<Row> = {
	heading: string;
	cell(row: Row): string;
	/** The width that it can be cut to, which needs cells without colour. Without this, it is whole or absent. */
	least?: number;
	/** On a narrow screen, columns are dropped from the lowest number up. */
	drop?: number;
};

const GAP = 2;

/** A pipe has no width, and gets every cell whole. */
const screenWidth = (): number => (process.stdout.isTTY && process.stdout.columns) || Number.POSITIVE_INFINITY;

function clip(cell: string, width: number): string {
	if (widthOf(cell) <= width) return cell;
	const characters = [...cell].slice(0, width);
	while (characters.length > 0 && widthOf(characters.join("")) >= width) characters.pop();
	return `${characters.join("")}…`;
}

/** A table that fits the terminal. It leaves out empty columns, drops others if it must, and then cuts the widest. */
export function fittedTable<Row>(all: Column<Row>[], rows: Row[], width = screenWidth()): string {
	let kept = all
		.map((column) => ({ ...column, cells: rows.map((row) => column.cell(row)) }))
		.filter(({ cells }) => cells.some(Boolean))
		.map((column) => {
			const widest = column.cells.reduce((most, cell) => Math.max(most, widthOf(cell)), column.heading.length);
			return { ...column, width: widest, least: Math.min(widest, column.least ?? widest) };
		});
	const total = (size: "width" | "least") => kept.reduce((sum, column) => sum + column[size] + GAP, -GAP);
	for (const column of kept.filter(({ drop }) => drop).sort((a, b) => (a.drop ?? 0) - (b.drop ?? 0))) {
		if (total("least") > width) kept = kept.filter((other) => other !== column);
	}
	while (total("width") > Math.max(width, total("least"))) {
		kept.reduce((a, b) => (b.width - b.least > a.width - a.least ? b : a)).width--;
	}
	return table(
		kept.map(({ heading }) => heading),
		rows.map((_, row) => kept.map((column) => clip(column.cells[row] ?? "", column.width))),
	);
}

/** The time since `at`, in its largest unit. */
export function age(at: string, nowMs = Date.now()): string {
	const seconds = Math.max(0, Math.floor((nowMs - Date.parse(at)) / 1000));
	if (seconds < 60) return `${seconds}s`;
	if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
	return seconds < 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}
