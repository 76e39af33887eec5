import type { RoleOrigin } from "../../pi/roles/catalog.ts";
import type { Warning } from "../../pi/roles/warnings.ts";
import { checkInWords } from "../../protocol/check-in-words.ts";
import type { CheckResult } from "../../protocol/job.ts";
import { plural, printable } from "../../protocol/text.ts";
import type { ModelChoice } from "./models.ts";
import type { Mode } from "./plan.ts";
import type { TrustDecision } from "./trust.ts";

export type TaskStatus = "queued" | "running" | "done" | "failed" | "aborted" | "skipped";

export type TaskUsage = {
	turns: number;
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	cost: number;
	/** The size of the child's context at its latest turn. */
	contextTokens: number;
};

export type Patch = {
	file: string;
	/** A line each for the first few. */
	files: string[];
	fileCount: number;
	insertions: number;
	deletions: number;
	/** For git, so that files with a filter are patched as they are on disk. */
	applyFlags?: string;
};

/** What came of a task's copy of `root`. With `hasLeftovers`, the notes name what it made that no patch holds. */
export type CopyChanges = { root: string; patch?: Patch; problem?: string; hasLeftovers?: boolean; notes: string[] };

export type TaskReport = ModelChoice & {
	agent: string;
	file: string;
	origin: RoleOrigin;
	/** As the caller wrote it, cut if it is long. */
	task: string;
	cwd: string;
	isolate?: boolean;
	machine?: string;
	changes?: CopyChanges;
	status: TaskStatus;
	/** The latest few, one line each. */
	toolCalls: string[];
	toolCallCount: number;
	/** The answer, or its start when `outputFile` has the whole. */
	output: string;
	outputFile?: string;
	error?: string;
	contract?: "met" | "repaired" | "failed";
	check?: CheckResult;
	usage: TaskUsage;
};

/** The `details` of a subagent result. They are stored in sessions. */
export type CallReport = {
	version: 1;
	mode: Mode;
	results: TaskReport[];
	trust: TrustDecision[];
	/** The children of a background call, which has no results. */
	background?: { id: string; name: string }[];
	warnings: Warning[];
};

/** Such as "3/5 done, 2 running". */
export function tally(results: readonly TaskReport[]): string {
	const count = (status: TaskStatus) => results.filter((result) => result.status === status).length;
	const others = (["running", "queued", "failed", "aborted", "skipped"] as const).filter(count);
	return [`${count("done")}/${results.length} done`, ...others.map((status) => `${count(status)} ${status}`)].join(
		", ",
	);
}

export const isFailure = ({ mode, results }: CallReport): boolean =>
	mode === "parallel" ? results.every(isUnfinished) : results.some(isUnfinished);

const isUnfinished = ({ status }: TaskReport): boolean => status !== "done";

/** What the parent's model reads. Of a chain that succeeded, that is the last answer, and every patch. */
export function summarize(report: CallReport): string {
	const { mode, results } = report;
	const onlyLast = mode === "single" || (mode === "chain" && !isFailure(report));
	const parts = onlyLast
		? [...results.slice(0, -1).flatMap(patchOfStep), ...results.slice(-1).map(outcomeOf)]
		: [
				tally(results),
				...results.map((result, index) => `## ${index + 1}. ${result.agent}: ${result.status}\n${outcomeOf(result)}`),
			];
	return [...parts, summarizeWarnings(report.warnings)].filter(Boolean).join("\n\n");
}

const patchOfStep = ({ agent, changes }: TaskReport, index: number): string[] =>
	changes?.patch || changes?.hasLeftovers ? [`Step ${index + 1} (${agent}): ${describeChanges(changes)}`] : [];

type Ending = Pick<TaskReport, "error" | "output" | "outputFile" | "changes" | "check">;

export function outcomeOf({ error, output, outputFile, changes, check }: Ending): string {
	const rest = outputFile && `[This is only the start. The whole answer is in ${outputFile}]`;
	return [error, output, rest, check && `The ${checkInWords(check)}.`, changes && describeChanges(changes)]
		.filter(Boolean)
		.join("\n\n");
}

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

export const describePatch = ({ fileCount, insertions, deletions }: Patch): string =>
	`${plural(fileCount, "file")} changed, +${insertions} -${deletions}`;

export function describeChanges({ root, patch, problem, hasLeftovers, notes }: CopyChanges): string {
	const lines = patch
		? [
				`In its copy, ${describePatch(patch)}:`,
				...patch.files,
				...(patch.fileCount > patch.files.length ? [`and ${patch.fileCount - patch.files.length} more`] : []),
				`Not applied yet. Review the patch, then: git -C ${quoted(root)} ${patch.applyFlags ?? ""}apply ${quoted(patch.file)}`,
			]
		: [problem ?? (hasLeftovers ? "It changed nothing that a patch can hold." : "It changed no file in its copy.")];
	return printable([...lines, ...notes].join("\n"));
}

const WARNINGS_SHOWN = 3;

export function summarizeWarnings(warnings: readonly Warning[]): string {
	const lines = warnings
		.slice(0, WARNINGS_SHOWN)
		.map(({ file, problem }) => `Warning: ${file}: ${problem.slice(0, 300)}`);
	if (warnings.length > WARNINGS_SHOWN)
		lines.push(`${warnings.length - WARNINGS_SHOWN} more warnings are in the details.`);
	return lines.join("\n");
}
