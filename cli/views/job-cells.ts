// The cells that `report` and `compare` share.
import type { ChangeSize, CheckResult } from "../../protocol/job.ts";
import { plural } from "../../protocol/text.ts";
import { paint } from "../output.ts";

const OUTCOME_COLOURS = {
	answered: "green",
	running: "cyan",
	aborted: "yellow",
	failed: "red",
	interrupted: "red",
} as const;

export const outcomeCell = (outcome: keyof typeof OUTCOME_COLOURS): string => paint(OUTCOME_COLOURS[outcome], outcome);

export const checkCell = (check: CheckResult | undefined): string =>
	check ? `${check.passed ? "passed" : check.rounds > 0 ? "failed" : "not run"} (${check.rounds})` : "";

export const changesCell = (changes: ChangeSize | undefined): string =>
	changes?.fileCount ? `${plural(changes.fileCount, "file")} +${changes.insertions} -${changes.deletions}` : "";

export function duration(seconds: number): string {
	const minutes = Math.floor(seconds / 60);
	if (minutes === 0) return `${seconds}s`;
	return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m`;
}
