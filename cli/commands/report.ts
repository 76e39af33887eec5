import { type Command, InvalidArgumentError } from "commander";
import { action } from "../action.ts";
import { tell } from "../output.ts";
import { reportView } from "../views/report.ts";

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

export function pastTime(text: string): Date {
	const [, count, unit = ""] = text.trim().match(/^(\d+(?:\.\d+)?) ?([smhdw])$/) ?? [];
	// A date alone would be read as UTC.
	const dated = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text.length === 10 ? `${text}T00:00` : text) : Number.NaN;
	const atMs = count ? Math.max(0, Date.now() - Number(count) * (UNIT_SECONDS[unit] ?? 0) * 1000) : dated;
	if (Number.isNaN(atMs)) throw new InvalidArgumentError("Give a time such as 90m, 12h, 2d or 2030-01-31T22:00.");
	return new Date(atMs);
}

export function addReportCommand(program: Command): void {
	program
		.command("report")
		.description("tell how each recent job went on every machine, what it cost, and what to type next")
		.option("--since <time>", "how far back, such as 90m or 2d, or a date (default: 12h)", pastTime)
		.action(
			action<{ since?: Date }>(async ({ fleet, options, json }) => {
				const report = await fleet.report(options);
				for (const warning of report.warnings) tell(`Warning: ${warning}`);
				if (report.jobs.length === 0 && !json) tell("No job ran in that time. Look further back with --since 7d.");
				return { fields: report, text: report.jobs.length > 0 ? reportView(report) : undefined };
			}),
		);
}
