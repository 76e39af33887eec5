import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Usage } from "@earendil-works/pi-ai";
import { calculateContextTokens, type ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ChildMessage } from "../../protocol/api/tasks.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { contractViolation, REPAIR_MESSAGE } from "./contract.ts";
import type { PlannedTask } from "./plan.ts";
import type { TaskReport, TaskStatus } from "./report.ts";
import type { TaskEvent } from "./runner.ts";

const MAX_INLINE_BYTES = 24 * KIB;
const PREVIEW_BYTES = 8 * KIB;
const TASK_SHOWN = 2000;
const TOOL_CALLS_KEPT = 30;

export type AppendUsage = ExtensionAPI["appendUsage"];

/** Follows one child's events, and keeps the report of its task. */
export class TaskProgress {
	readonly report: TaskReport;
	/** The child's latest answer, in full. */
	answer = "";
	readonly #planned: PlannedTask;
	readonly #appendUsage: AppendUsage;
	#last: ChildMessage | undefined;
	/** Set once the child has been asked to repair it. */
	#firstAnswer: string | undefined;

	constructor(planned: PlannedTask, appendUsage: AppendUsage) {
		const { role, task, ...choices } = planned;
		this.#planned = planned;
		this.#appendUsage = appendUsage;
		this.report = {
			agent: role.name,
			file: role.file,
			origin: role.origin,
			task: task.slice(0, TASK_SHOWN).toWellFormed(),
			...choices,
			status: "queued",
			toolCalls: [],
			toolCallCount: 0,
			output: "",
			usage: { turns: 0, input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0, contextTokens: 0 },
		};
	}

	observe(event: TaskEvent): void {
		const { report } = this;
		if (event.type === "tool_execution_start") {
			report.toolCalls = [...report.toolCalls, describeCall(event.toolName, event.args)].slice(-TOOL_CALLS_KEPT);
			report.toolCallCount++;
		} else if (event.type === "message_update") {
			const update = event.assistantMessageEvent;
			if (update.type === "text_start") report.output = "";
			if (update.type === "text_delta") report.output = (report.output + (update.delta ?? "")).slice(0, PREVIEW_BYTES);
		} else if (event.type === "message_end") {
			const { message } = event;
			if (message.role === "assistant") this.#endTurn(message);
			if (message.role === "toolResult") this.#spend(message.usage);
			if (message.role === "custom" && message.customType === REPAIR_MESSAGE) this.#firstAnswer ??= this.answer;
		} else if (event.type === "entry_appended") {
			const { entry } = event;
			if (entry.type === "usage") this.#spend(entry.usage, entry);
			if (entry.type === "custom_message" && entry.customType === REPAIR_MESSAGE) this.#firstAnswer ??= this.answer;
		} else if (event.type === "compaction_end") {
			this.#spend(event.result?.usage);
		} else if (event.type === "copy_removed") {
			report.changes = event.changes;
		}
	}

	/** Judges a run that settled. JSON mode exits 0 whatever the provider said, so only the last message can tell. */
	conclude(): void {
		const { contract } = this.#planned.role;
		const fault = faultIn(this.#last);
		const wasRepaired = this.#firstAnswer !== undefined;
		const breach = contract && (!fault || wasRepaired) ? contractViolation(contract, this.answer) : undefined;
		if (breach) this.report.contract = "failed";
		else if (contract && !fault) this.report.contract = wasRepaired ? "repaired" : "met";
		// A failed repair may be a mere apology, with all the work in the first answer.
		if (breach && this.#firstAnswer && this.#firstAnswer !== this.answer) {
			this.answer = `${this.#firstAnswer}\n\n[After being asked to repair that:]\n\n${this.answer}`;
		}

		const lost = this.report.changes?.problem && "Its changes cannot be used.";
		const error = [breach && `Output contract failed: ${breach}.`, fault, lost].filter(Boolean).join(" ");
		this.finish(error ? "failed" : "done", error || undefined);
	}

	finish(status: TaskStatus, error?: string): void {
		Object.assign(this.report, { status, error, output: this.answer });
		if (Buffer.byteLength(this.answer) <= MAX_INLINE_BYTES) return;
		// Streaming makes the decoder hold back a character that the cut split.
		const start = Buffer.from(this.answer).subarray(0, PREVIEW_BYTES);
		this.report.output = new TextDecoder().decode(start, { stream: true });
		try {
			const file = join(mkdtempSync(join(tmpdir(), "pi-fleet-answer-")), "answer.md");
			writeFileSync(file, this.answer, { mode: 0o600 });
			this.report.outputFile = file;
		} catch (cause) {
			Object.assign(this.report, { status: "failed", error: `Only the answer's start could be kept: ${cause}` });
		}
	}

	#endTurn(message: ChildMessage): void {
		this.#last = message;
		this.answer = textOf(message).trim() ? textOf(message) : this.answer;
		this.report.usage.turns++;
		this.report.usage.contextTokens =
			(message.usage && calculateContextTokens(message.usage)) || this.report.usage.contextTokens;
		this.#spend(message.usage, message);
	}

	/** Tells the parent at once, so that a budget sees the spend while the child runs. */
	#spend(usage: Usage | undefined, by = this.#last): void {
		if (!usage || !(calculateContextTokens(usage) || usage.cost.total)) return;
		const total = this.report.usage;
		for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) total[kind] += usage[kind];
		total.cost += usage.cost.total;
		const { provider = "unknown", model = this.report.model } = by ?? {};
		this.#appendUsage({ kind: "subagent", provider, model, usage, note: this.report.agent });
	}
}

const textOf = ({ content }: ChildMessage): string =>
	content.map((part) => (part.type === "text" ? (part.text ?? "") : "")).join("");

function faultIn(last: ChildMessage | undefined): string | undefined {
	if (last?.stopReason === "length") return "The answer was cut off at the model's output limit.";
	if (last?.stopReason === "error" || last?.stopReason === "aborted") {
		return `The child's model failed: ${oneLine(last.errorMessage ?? last.stopReason, 2000)}`;
	}
	return last && textOf(last).trim() ? undefined : "The child ended without an answer.";
}

function describeCall(tool: string, args: Record<string, unknown>): string {
	const main = [args.command, args.pattern, args.path].filter((value) => typeof value === "string");
	return oneLine(`${tool} ${main.join(" ") || JSON.stringify(args)}`.slice(0, 1000), 200);
}
