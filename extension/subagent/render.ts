import { getMarkdownTheme, type Theme, type ThemeColor, type ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Component, Container, Markdown, Spacer, Text, TruncatedText } from "@earendil-works/pi-tui";
import { checkInWords } from "../../protocol/check-in-words.ts";
import { dollars, oneLine, plural, printable } from "../../protocol/text.ts";
import type { Call } from "./parameters.ts";
import {
	type CallReport,
	describeChanges,
	describePatch,
	type TaskReport,
	type TaskStatus,
	type TaskUsage,
	tally,
} from "./report.ts";

const MARKS: Record<TaskStatus, [mark: string, color: ThemeColor]> = {
	queued: ["○", "dim"],
	running: ["●", "accent"],
	done: ["✓", "success"],
	failed: ["✗", "error"],
	aborted: ["■", "warning"],
	skipped: ["–", "dim"],
};
const COLLAPSED_TOOL_CALLS = 3;
const COLLAPSED_OUTPUT_LINES = 3;
const INDENT = 2;

export const renderers: Pick<ToolDefinition, "renderCall" | "renderResult"> = {
	renderCall: (call, theme) =>
		new TruncatedText(
			`${theme.fg("toolTitle", theme.bold("subagent"))} ${theme.fg("accent", describeCall(call as Call))}`,
		),

	renderResult({ content, details }, { expanded }, theme, { keyHint }) {
		const report = details as Partial<CallReport> | undefined;
		// A refusal, or a result that another package's tool left in this session.
		if (report?.version !== 1 || !report.results?.length) {
			const text = content.map((part) => (part.type === "text" ? part.text : "")).join("\n");
			return new Text(theme.fg("toolOutput", printable(text)), 0, 0);
		}
		const { results, warnings = [] } = report;
		const view = new Container();
		for (const result of results) {
			for (const part of [new Spacer(1), ...taskView(result, expanded, theme)]) view.addChild(part);
		}
		view.addChild(new Spacer(1));
		for (const { file, problem } of warnings) {
			view.addChild(new Text(theme.fg("warning", oneLine(`${file}: ${problem}`, 400)), 0, 0));
		}
		const cost = results.reduce((sum, { usage }) => sum + usage.cost, 0);
		const total = results.length > 1 && theme.fg("muted", `${tally(results)} · ${dollars(cost)}`);
		const footer = [total, !expanded && keyHint("app.tools.expand", "to expand")].filter(Boolean);
		view.addChild(new Text(footer.join(theme.fg("muted", " · ")), 0, 0));
		return view;
	},
};

/** The call may still be streaming, so any part of it can be missing or malformed. */
function describeCall({ agent, tasks, chain }: Call = {}): string {
	const nameOf = (item?: { agent?: string }) => oneLine(String(item?.agent || agent || "general"), 40);
	if (Array.isArray(chain) && chain.length > 0) return chain.map(nameOf).join(" → ");
	if (Array.isArray(tasks) && tasks.length > 0) return `${plural(tasks.length, "task")} in parallel`;
	return agent ? nameOf() : "";
}

function taskView(result: TaskReport, expanded: boolean, theme: Theme): Component[] {
	const line = (color: ThemeColor, text: string): Component =>
		expanded
			? new Text(theme.fg(color, printable(text)), INDENT, 0)
			: new TruncatedText(theme.fg(color, oneLine(text, 500)), INDENT, 0);

	const { status, toolCalls, toolCallCount, error, outputFile, changes, usage } = result;
	const calls = expanded ? toolCalls : toolCalls.slice(-COLLAPSED_TOOL_CALLS);
	const earlier = toolCallCount - calls.length;
	const parts = [
		new Text(heading(result, theme), 0, 0),
		line("muted", result.task),
		earlier > 0 && line("dim", `… ${plural(earlier, "earlier tool call")}`),
		...calls.map((call) => line("dim", `→ ${call}`)),
		outputView(result, expanded),
		outputFile && line("muted", `Whole answer: ${outputFile}`),
		changes && line("muted", changes.patch && !expanded ? describePatch(changes.patch) : describeChanges(changes)),
		error && new Text(theme.fg(status === "skipped" ? "dim" : "error", printable(error)), INDENT, 0),
		usage.contextTokens > 0 && line("dim", describeUsage(usage)),
	];
	return parts.filter((part) => typeof part === "object");
}

function heading(result: TaskReport, theme: Theme): string {
	const { status, agent, origin, model, thinking, contract, check, isolate, machine } = result;
	const place = machine ? ` · on ${machine}` : isolate ? " · isolated" : "";
	const [mark, color] = MARKS[status];
	const source = origin.package ? `${origin.source} ${origin.package.name}` : origin.source;
	return [
		theme.fg(color, mark),
		theme.bold(oneLine(agent)),
		theme.fg("muted", oneLine(`(${source}) ${model} · thinking ${thinking}${place}`)),
		contract === "failed" ? theme.fg("error", "[contract failed]") : "",
		check ? theme.fg(check.passed ? "success" : "warning", `[${oneLine(checkInWords(check), 80)}]`) : "",
		contract === "repaired" ? theme.fg("warning", "[contract repaired]") : "",
	].join(" ");
}

function outputView({ output }: TaskReport, expanded: boolean): Component | undefined {
	if (!output.trim()) return undefined;
	const markdown = new Markdown(printable(output).trim(), INDENT, 0, getMarkdownTheme());
	if (expanded) return markdown;
	return {
		render: (width) => markdown.render(width).filter(hasText).slice(0, COLLAPSED_OUTPUT_LINES),
		invalidate: () => markdown.invalidate(),
	};
}

const hasText = (line: string): boolean => line.trim() !== "";
const compact = (count: number): string => (count < 1000 ? String(count) : `${(count / 1000).toFixed(1)}k`);

function describeUsage({ turns, input, output, cacheRead, cacheWrite, cost, contextTokens }: TaskUsage): string {
	const cache = cacheRead + cacheWrite > 0 ? [`cache ${compact(cacheRead)} read, ${compact(cacheWrite)} written`] : [];
	const tokens = `↑${compact(input)} ↓${compact(output)}`;
	return [plural(turns, "turn"), tokens, ...cache, dollars(cost), `context ${compact(contextTokens)}`].join(" · ");
}
