import type { FleetReport, ReportedJob, Total } from "../../client/report.ts";
import { dollars, oneLine, plural, printable } from "../../protocol/text.ts";
import { changesCell, checkCell, duration, outcomeCell } from "./job-cells.ts";
import { type Column, fittedTable } from "./table.ts";

/** The lines of a screen that the headings and the totals take. */
const OTHER_LINES = 9;

const COLUMNS: Column<ReportedJob>[] = [
	{ heading: "INSTANCE", cell: ({ instance }) => oneLine(instance), least: 12 },
	{ heading: "TASK", cell: ({ task }) => oneLine(task, 40), least: 12, drop: 1 },
	{
		heading: "OUTCOME",
		cell: ({ outcome, landingError }) => outcomeCell(outcome) + (landingError ? ", not landed" : ""),
	},
	{ heading: "CHECK", cell: ({ check }) => checkCell(check) + (check?.changedTests ? ", tests changed" : "") },
	{
		heading: "CHANGES",
		cell: ({ changes }) => changesCell(changes),
		drop: 3,
	},
	{ heading: "COST", cell: ({ cost }) => dollars(cost) },
	{ heading: "TIME", cell: ({ seconds }) => duration(seconds), drop: 2 },
	{ heading: "NEXT", cell: ({ next = "" }) => printable(next) },
];

const totalsLine = (name: string, totals: Total[]): string =>
	oneLine(
		`By ${name}: ${totals.map(({ name, cost, jobs }) => `${name} ${dollars(cost)} (${plural(jobs, "job")})`).join(", ")}`,
	);

/** On a terminal that is too short, the oldest jobs that need nothing more are left out. */
export function reportView(
	{ jobs, totals }: FleetReport,
	height = process.stdout.rows || Number.POSITIVE_INFINITY,
): string {
	const settled = jobs.filter(({ outcome, next, landingError }) => outcome === "answered" && !next && !landingError);
	const hidden = new Set(settled.slice(0, Math.max(0, jobs.length + OTHER_LINES - height)));
	const failures = jobs
		.filter(({ error, next }) => error && next)
		.map(({ instance, error }) => oneLine(`${instance}: ${error}`, 200));
	const unlanded = jobs.flatMap(({ instance, landingError }) =>
		landingError ? oneLine(`${instance} did not land. ${landingError}`, 700) : [],
	);
	const counts = [...Map.groupBy(jobs, ({ outcome }) => outcome)].map(
		([outcome, { length }]) => `${length} ${outcome}`,
	);
	const sections = [
		[
			fittedTable(
				COLUMNS,
				jobs.filter((job) => !hidden.has(job)),
			),
			...(hidden.size > 0 ? [`And ${plural(hidden.size, "earlier answered job")}, which --json lists.`] : []),
		],
		[...failures, ...unlanded],
		[
			`${plural(jobs.length, "job")} (${counts.join(", ")}) cost ${dollars(totals.cost)}.`,
			totalsLine("model", totals.byModel),
			totalsLine("machine", totals.byMachine),
		],
	];
	return sections
		.filter(({ length }) => length > 0)
		.map((lines) => lines.join("\n"))
		.join("\n\n");
}
