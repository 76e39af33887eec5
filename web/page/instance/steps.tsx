// The folded parts of a conversation: thinking, tool calls, subagents and check rounds.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { dollars } from "../../../protocol/text.ts";
import type { Hunk, Subtask, ToolCall, ToolResult } from "../../messages.ts";
import { countsOf, Diff } from "../parts/diff.tsx";
import { Counts } from "../parts/facts.tsx";
import { Icon, type IconName, type Tone } from "../parts/icon.tsx";
import { Markdown } from "../parts/markdown.tsx";

/** An edit of up to this many lines is shown unfolded. */
const SHORT_EDIT_LINES = 24;
const TOOL_ICONS: Record<string, IconName> = {
	edit: "pencil",
	write: "pencil",
	read: "file",
	grep: "search",
	find: "search",
};
const TASK_ICONS: Record<string, [IconName, Tone]> = {
	running: ["spinner", "accent"],
	done: ["done", "good"],
	failed: ["cross", "bad"],
};

type StepProps = {
	icon: IconName;
	tone?: Tone;
	title: string;
	detail?: string;
	end?: ComponentChildren;
	startsOpen?: boolean;
	children: ComponentChildren;
};

/** What is inside is drawn only while it is open. */
export function Step({ icon, tone, title, detail, end, startsOpen = false, children }: StepProps) {
	const [chosen, setChosen] = useState<boolean>();
	const isOpen = chosen ?? startsOpen;
	return (
		<details class="step" open={isOpen} onToggle={({ currentTarget: { open } }) => open === isOpen || setChosen(open)}>
			<summary>
				<Icon name={icon} tone={tone} />
				<span class="step-title">{title}</span>
				{detail && <span class="label">{detail.slice(0, 300)}</span>}
				{end}
				<Icon name="chevron" />
			</summary>
			{isOpen && <div class="step-body">{children}</div>}
		</details>
	);
}

export const Output = ({ text }: { text: string }) =>
	text.trim() ? (
		// biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what has focus
		<pre class="output" tabIndex={0}>
			{text}
		</pre>
	) : null;

export const Images = ({ urls }: { urls: string[] }) =>
	urls.length > 0 ? (
		<div class="images">
			{urls.map((url, at) => (
				<img key={at} src={url} alt={`Attachment ${at + 1}`} />
			))}
		</div>
	) : null;

function SubtaskView({ agent, task, status, output, toolCalls, error, machine, cost }: Subtask) {
	const [icon, tone] = TASK_ICONS[status] ?? ["ring", "quiet"];
	const end = (
		<span class="meta">
			<span class="unseen">subagent </span>
			{[machine, status === "done" ? dollars(cost) : status].filter(Boolean).join(" · ")}
		</span>
	);
	return (
		<Step {...{ icon, tone, end }} title={agent} detail={status === "running" ? (toolCalls.at(-1) ?? task) : task}>
			<p class="aside">{task}</p>
			<Output text={toolCalls.join("\n")} />
			{output && <Markdown text={output} />}
			{error && <p class="aside bad">{error}</p>}
		</Step>
	);
}

function hunksOf({ name, args }: ToolCall, result?: ToolResult): Hunk[] | undefined {
	if (name !== "write" || typeof args.content !== "string" || result?.isError) return result?.hunks;
	const lines = args.content.replace(/\n$/, "").split("\n");
	return [{ oldStart: 0, newStart: 1, lines: lines.map((line) => `+${line}`) }];
}

export function CallView({ call, result, isLive }: { call: ToolCall; result?: ToolResult; isLive: boolean }) {
	const { name, args } = call;
	const isUnfinished = !result || result.isPartial;
	const isRunning = isUnfinished && isLive;
	if (name === "subagent" && result?.subtasks && (isRunning || !isUnfinished))
		return (
			<div class="subagents">
				{result.subtasks.map((task, at) => (
					<SubtaskView key={at} {...task} />
				))}
			</div>
		);
	const hunks = hunksOf(call, result);
	const main = [args.command, args.pattern, args.path, args.task].filter((value) => typeof value === "string");
	const trouble = result?.isError ? "failed" : isUnfinished && !isLive && "no result";
	return (
		<Step
			icon={isRunning ? "spinner" : result?.isError ? "cross" : (TOOL_ICONS[name] ?? "terminal")}
			tone={isRunning ? "accent" : result?.isError ? "bad" : undefined}
			title={name}
			detail={main.join(" ")}
			end={trouble ? <span class="meta">{trouble}</span> : hunks && <Counts {...countsOf(hunks)} />}
			startsOpen={hunks && hunks.reduce((sum, { lines }) => sum + lines.length, 0) <= SHORT_EDIT_LINES}
		>
			{hunks ? (
				<Diff hunks={hunks} />
			) : (
				<>
					<Output text={name === "bash" ? `$ ${args.command}` : JSON.stringify(args, undefined, 2)} />
					<Output text={result?.text ?? ""} />
					<Images urls={result?.images ?? []} />
				</>
			)}
		</Step>
	);
}
