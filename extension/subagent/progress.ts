import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { RunReader } from "../../pi/run-reader.ts";
import { type Charge, type Prices, tokensOf, UsageMeter } from "../../pi/usage.ts";
import { oneLine } from "../../protocol/text.ts";
import { CHECK_ENTRY } from "../../tasks/check-flag.ts";
import { REPAIR_MESSAGE } from "../../tasks/contract-flag.ts";
import { contractViolation } from "./contract.ts";
import { PREVIEW_BYTES, shortened } from "./long-answer.ts";
import type { PlannedTask } from "./plan.ts";
import type { TaskReport, TaskStatus } from "./report.ts";
import type { TaskEvent } from "./runner.ts";

const TASK_SHOWN = 2000;
const TOOL_CALLS_KEPT = 30;

export type AppendUsage = ExtensionAPI["appendUsage"];

/** Follows one child's events, and keeps the report of its task. */
export class TaskProgress {
	readonly report: TaskReport;
	/** The child's answer in full, or the latest text that it wrote. */
	answer = "";
	readonly #planned: PlannedTask;
	readonly #appendUsage: AppendUsage;
	readonly #run = new RunReader();
	readonly #meter: UsageMeter;
	/** The answer that the child was asked to repair, if it was. */
	#firstAnswer: string | undefined;
	#checkError: string | undefined;

	constructor(planned: PlannedTask, appendUsage: AppendUsage, prices: Prices | undefined) {
		const { role, task, ...choices } = planned;
		this.#planned = planned;
		this.#appendUsage = appendUsage;
		this.#meter = new UsageMeter(() => prices);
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
		this.#run.observe(event);
		this.#spend(this.#meter.observe(event));
		if (event.type === "tool_execution_start") {
			report.toolCalls = [...report.toolCalls, describeCall(event.toolName, event.args)].slice(-TOOL_CALLS_KEPT);
			report.toolCallCount++;
		} else if (event.type === "message_update") {
			const update = event.assistantMessageEvent;
			if (update.type === "text_start") report.output = "";
			if (update.type === "text_delta") report.output = (report.output + (update.delta ?? "")).slice(0, PREVIEW_BYTES);
		} else if (event.type === "message_end") {
			if (event.message.role === "assistant") this.#endTurn();
			if (event.message.customType === REPAIR_MESSAGE) this.#beginRepair();
		} else if (event.type === "entry_appended") {
			if (event.entry.customType === REPAIR_MESSAGE) this.#beginRepair();
			if (event.entry.customType === CHECK_ENTRY && event.entry.data) {
				report.check = event.entry.data.check;
				this.#checkError = event.entry.data.error;
			}
		} else if (event.type === "copy_removed") {
			report.changes = event.changes;
		}
	}

	/** Judges a run that settled. */
	conclude(): void {
		const { contract, check } = this.#planned.role;
		const fault = faultIn(this.#run);
		// A reply to an extension's follow-up would spoil an answer that has the required form.
		if (contract) this.answer = this.#run.answers.findLast((text) => !contractViolation(contract, text)) ?? this.answer;
		const wasRepaired = this.#firstAnswer !== undefined;
		const violation = contract && (!fault || wasRepaired) ? contractViolation(contract, this.answer) : undefined;
		if (violation) this.report.contract = "failed";
		else if (contract && !fault) this.report.contract = wasRepaired ? "repaired" : "met";
		// A failed repair may be a mere apology, with all the work in the first answer.
		if (violation && this.#firstAnswer && this.#firstAnswer !== this.answer) {
			this.answer = `${this.#firstAnswer}\n\n[After being asked to repair that:]\n\n${this.answer}`;
		}

		const unchecked = check && !this.report.check?.passed && (this.#checkError ?? "Its check has not passed.");
		const lost = this.report.changes?.problem && "Its changes cannot be used.";
		const error = [violation && `Output contract failed: ${violation}.`, fault, unchecked, lost]
			.filter(Boolean)
			.join(" ");
		this.finish(error ? "failed" : "done", error || undefined);
	}

	finish(status: TaskStatus, error?: string): void {
		this.#spend(this.#meter.abandonAnswer());
		const kept = shortened(this.answer);
		Object.assign(this.report, { status: kept.error ? "failed" : status, error }, kept);
	}

	#endTurn(): void {
		this.answer = this.#run.text || this.answer;
		this.report.usage.turns++;
		this.report.usage.contextTokens = this.#meter.contextTokens ?? 0;
	}

	#beginRepair(): void {
		this.#firstAnswer ??= this.answer;
		this.#run.forgetAnswers();
	}

	/** Tells the parent at once, so that a budget sees the spend while the child runs. */
	#spend(charge: Charge | undefined): void {
		if (!charge || !(tokensOf(charge.usage) || charge.usage.cost.total)) return;
		const [plannedProvider = "", ...plannedId] = this.report.model.split("/");
		const { usage, provider = plannedProvider, model = plannedId.join("/") } = charge;
		const total = this.report.usage;
		for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) total[kind] += usage[kind];
		total.cost += usage.cost.total;
		this.#appendUsage({ kind: "subagent", provider, model, usage, note: this.report.agent });
	}
}

function faultIn({ ending, text }: RunReader): string | undefined {
	switch (ending.code) {
		case "answered":
			return text ? undefined : "The child ended without an answer.";
		case "aborted":
			return "The child's run was aborted.";
		case "output_limit":
			return ending.error;
		case "model_failed":
			return `The child's model failed: ${oneLine(ending.error, 2000)}`;
	}
}

function describeCall(tool: string, args: Record<string, unknown>): string {
	const main = [args.command, args.pattern, args.path].filter((value) => typeof value === "string");
	return oneLine(`${tool} ${main.join(" ") || JSON.stringify(args)}`.slice(0, 1000), 200);
}
