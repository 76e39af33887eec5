import { type Candidate, type Comparison, hasPassed } from "../../client/try/compare.ts";
import { isPausedAtTotal, nameOf } from "../../protocol/instance.ts";
import { dollars, oneLine, shellWord } from "../../protocol/text.ts";
import { changesCell, checkCell, duration, outcomeCell } from "./job-cells.ts";
import { type Column, fittedTable } from "./table.ts";

const COLUMNS: Column<Candidate>[] = [
	{ heading: "CANDIDATE", cell: ({ instance }) => oneLine(nameOf(instance)), least: 12 },
	{ heading: "MODEL", cell: ({ instance }) => oneLine(instance.model ?? ""), least: 16, drop: 2 },
	{
		heading: "OUTCOME",
		cell: ({ instance, outcome }) => (isPausedAtTotal(instance) ? "paused" : outcome ? outcomeCell(outcome) : "-"),
	},
	{ heading: "CHECK", cell: ({ check }) => checkCell(check) },
	{ heading: "CHANGES", cell: ({ changes }) => (changes ? changesCell(changes) || "none" : "unknown") },
	{
		heading: "TESTS",
		cell: ({ changes, changedTests }) =>
			changedTests.length > 0 ? oneLine(`changed ${changedTests.join(", ")}`, 40) : changes ? "untouched" : "unknown",
		least: 9,
	},
	{ heading: "COST", cell: ({ cost }) => dollars(cost) },
	{ heading: "TIME", cell: ({ seconds }) => duration(seconds), drop: 1 },
];

export function comparisonView({ candidates, judge }: Comparison): string {
	const [best] = candidates;
	const name = best && hasPassed(best) && shellWord(oneLine(nameOf(best.instance)));
	const verdicts = candidates.flatMap(({ instance, rank, reason }) =>
		rank ? oneLine(`${rank}. ${nameOf(instance)}: ${reason}`, 500) : [],
	);
	const failures = candidates.flatMap(({ instance, outcome }) =>
		outcome !== "running" && instance.lastError ? oneLine(`${nameOf(instance)}: ${instance.lastError}`, 200) : [],
	);
	return [
		fittedTable(COLUMNS, candidates),
		failures.join("\n"),
		judge && [oneLine(`The judge (${judge.model}, ${dollars(judge.cost)}) says:`), ...verdicts].join("\n"),
		name && `Read the first with \`pi-fleet diff ${name}\`, and take it with \`pi-fleet keep ${name}\`.`,
	]
		.filter(Boolean)
		.join("\n\n");
}
