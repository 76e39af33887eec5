import { stripVTControlCharacters } from "node:util";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Instance } from "../../../protocol/instance.ts";
import { dollars, oneLine, plural } from "../../../protocol/text.ts";
import { paint } from "../../output.ts";
import type { Row } from "../../views/family.ts";
import { costOf, paintState } from "../../views/instance.ts";
import { age } from "../../views/table.ts";
import { alarm, dim, joined, newsAndAnswerOf, pad } from "../parts.ts";

type Column = {
	heading: string;
	cell(row: Row): string;
	/** The width that it can be squeezed to. Without this, it is whole or absent. */
	least?: number;
	right?: boolean;
	/** On a narrow screen, columns are dropped from the lowest number up. */
	drop?: number;
};

const MARKS_WIDTH = 3;
const NOW: Column = { heading: "NOW", cell: ({ instance }) => newsAndAnswerOf(instance), least: 14 };
const MACHINE: Column = { heading: "MACHINE", cell: ({ instance }) => oneLine(instance.machine), least: 7, drop: 5 };
const TASK: Column = { heading: "TASK", cell: ({ instance }) => oneLine(instance.task ?? "", 40), least: 20, drop: 1 };
const COLUMNS: Column[] = [
	{ heading: "INSTANCE", cell: ({ instance, branch }) => dim(branch) + oneLine(instance.label, 40), least: 12 },
	MACHINE,
	{ heading: "STATE", cell: ({ instance }) => paintState(instance) },
	NOW,
	TASK,
	{ heading: "MODEL", cell: ({ instance }) => oneLine(instance.model?.split("/").at(-1) ?? ""), least: 6, drop: 2 },
	{ heading: "CTX", cell: ({ instance }) => contextOf(instance), right: true, drop: 4 },
	{ heading: "COST", cell: ({ instance }) => costOf(instance), right: true, drop: 6 },
	{ heading: "AGE", cell: ({ instance }) => age(instance.createdAt), right: true, drop: 3 },
];

const gapAt = (width: number): string => (width < 100 ? " " : "  ");

function contextOf({ contextPercent: percent }: Instance): string {
	if (percent === undefined) return "";
	const text = `${Math.round(percent)}%`;
	return percent >= 80 ? paint("yellow", text) : text;
}

function markOf({ questions, unread, lastOutcome, failures }: Instance): string {
	if (questions?.length) return paint(["bold", "yellow"], "?");
	if (failures?.length) return alarm("!");
	if (!unread) return " ";
	return lastOutcome === "answered" ? paint(["bold", "green"], "*") : alarm("!");
}

/** Takes cells away from whichever column has most to spare, and then whole columns, until the table fits. */
function layOut(columns: Column[], rows: Row[], width: number): { column: Column; width: number }[] {
	const gaps = MARKS_WIDTH + (columns.length - 1) * gapAt(width).length;
	const sized = columns.map((column) => {
		const widest = Math.max(column.heading.length, ...rows.map((row) => visibleWidth(column.cell(row))));
		// NOW takes all the room that there is, so that the other columns stay still when it changes.
		return column === NOW ? { column, width, weight: 1 } : { column, width: Math.min(widest, width), weight: 2 };
	});
	const spare = (one: (typeof sized)[number]) => (one.width - (one.column.least ?? one.width)) * one.weight;
	for (let excess = sized.reduce((sum, one) => sum + one.width, gaps) - width; excess > 0; excess--) {
		const widest = sized.reduce((a, b) => (spare(b) > spare(a) ? b : a));
		if (spare(widest) > 0) {
			widest.width--;
			continue;
		}
		const [first] = columns.filter(({ drop }) => drop).sort((a, b) => (a.drop ?? 0) - (b.drop ?? 0));
		const fewer = columns.filter((column) => column !== first);
		return first ? layOut(fewer, rows, width) : sized;
	}
	return sized;
}

/** The headings, then a line for each row. */
export function tableLines(rows: Row[], selected: Row | undefined, showMachine: boolean, width: number): string[] {
	// On a narrower screen the lines at the bottom show the task, and NOW keeps its room.
	const showTask = width >= 100 && rows.some(({ instance }) => instance.task);
	const columns = COLUMNS.filter((column) => (showMachine || column !== MACHINE) && (showTask || column !== TASK));
	const layout = layOut(columns, rows, width);
	const line = (cellOf: (column: Column) => string) =>
		layout
			.map(({ column, width }) => {
				const cell = cellOf(column);
				return pad(column.right ? " ".repeat(Math.max(0, width - visibleWidth(cell))) + cell : cell, width);
			})
			.join(gapAt(width));
	return [
		dim(" ".repeat(MARKS_WIDTH) + line(({ heading }) => heading)),
		...rows.map((row) => {
			const text = `${markOf(row.instance)} ${line(({ cell }) => cell(row))}`;
			return row === selected ? paint("inverse", `›${stripVTControlCharacters(text)}`) : ` ${text}`;
		}),
	];
}

/** The fleet in one line, with what needs a person first. */
export function summaryOf(instances: Instance[]): string {
	const count = (test: (instance: Instance) => unknown) => instances.filter(test).length;
	const asking = count(({ questions }) => questions?.length);
	const unread = count((instance) => instance.unread || instance.failures);
	const working = count(({ activity, unreachableSince }) => activity === "working" && !unreachableSince);
	const unreachable = count(({ unreachableSince }) => unreachableSince);
	// A moved instance took its spend with it, and a parent's cost includes its subagents'.
	const counted = instances.filter((one) => !one.movedTo && !one.subscription && !(one.subagent && one.parent));
	return joined(
		plural(instances.length, "instance"),
		asking && paint(["bold", "yellow"], `${asking} asking`),
		unreachable && alarm(`${unreachable} unreachable`),
		unread && paint("bold", `${unread} unread`),
		working && paint("cyan", `${working} working`),
		dollars(counted.reduce((sum, { cost }) => sum + cost, 0)),
	);
}
