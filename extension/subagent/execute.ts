import { EventEmitter } from "node:events";
import { GUARD, SKIP_AFTER_MS } from "../../pi/guard-protocol.ts";
import type { Prices } from "../../pi/usage.ts";
import type { DialogRequest } from "../../protocol/api/tasks.ts";
import { anySignal } from "../../protocol/condition.ts";
import type { Answer } from "../../protocol/instance.ts";
import type { Answers } from "../../tasks/child.ts";
import { describeFailure } from "../describe-failure.ts";
import { type CallPlan, type PlannedTask, PREVIOUS } from "./plan.ts";
import { type AppendUsage, TaskProgress } from "./progress.ts";
import { packetFor } from "./prompts.ts";
import { describeChanges, type TaskReport } from "./report.ts";
import type { ChildSpec, RunTask } from "./runner.ts";
import type { TaskLimiter } from "./task-limiter.ts";

export type Execution = {
	limiter: TaskLimiter;
	runTask: RunTask;
	specFor(task: PlannedTask): ChildSpec;
	appendUsage: AppendUsage;
	/** Puts a child's question to a person. It never rejects. */
	ask(request: DialogRequest, agent: string, taskEnded: AbortSignal): Promise<Answer>;
	/** Asks the parent's budget about a child's request. It never rejects. */
	maySpend(timeout: number | undefined): Promise<boolean>;
	pricesOf(model: string): Prices | undefined;
	onChange(results: TaskReport[]): void;
	/** Its reason is shown for each task that it cuts short. */
	signal: AbortSignal;
};

const SKIPPED = new Error("Not started, since an earlier step did not finish.");
const NO_ALLOWANCE = new Error("It was ended at the budget, since this child cannot wait for more.");

/** Runs a plan's tasks to their ends. It does not throw: every failure is in a report. */
export async function execute({ mode, tasks }: CallPlan, execution: Execution): Promise<TaskReport[]> {
	const { limiter, runTask, specFor, appendUsage, ask, maySpend, pricesOf, onChange } = execution;
	const steps = tasks.map((task, index) => ({
		task,
		index,
		progress: new TaskProgress(task, appendUsage, pricesOf(task.model)),
	}));
	const results = steps.map(({ progress }) => progress.report);

	/** Resolves with the answer, or undefined when there is none to build on. */
	async function run(step: (typeof steps)[number], previous: Promise<string | undefined>, onStart: () => void) {
		const { task, index, progress } = step;
		const text = previous.then((answer) => {
			if (answer === undefined) throw SKIPPED;
			// A function, since a replacement string would expand $& and its kin.
			return mode === "chain" ? task.task.replaceAll(PREVIOUS, () => answer) : task.task;
		});
		const ended = new AbortController();
		const overspent = new AbortController();
		const signal = anySignal([execution.signal, overspent.signal]);
		let asksToSpend = false;
		const replies: Answers = new EventEmitter();
		async function relay(request: DialogRequest): Promise<void> {
			const isAboutSpending = request.title === GUARD.maySpend;
			asksToSpend ||= isAboutSpending;
			const answer = isAboutSpending
				? { confirmed: await maySpend(request.timeout) }
				: await ask(request, task.role.name, ended.signal);
			// After an abort, the child must not carry on as if the answer had been no.
			if (!signal.aborted) replies.emit("answer", request.id, answer);
		}
		let settledAfterAbort = false;
		try {
			await limiter.take(text, signal, async (turn, underWay) => {
				const packet = turn.then((assigned) => {
					progress.report.status = "running";
					onChange(results);
					onStart();
					return packetFor(task, { mode, index, count: tasks.length }, assigned);
				});
				// A runner that fails early never waits for it.
				packet.catch(() => {});
				for await (const event of runTask(specFor(task), packet, signal, replies)) {
					underWay();
					if (event.type === "extension_ui_request") void relay(event);
					progress.observe(event);
					// A child that had to start without dialogs cannot be held, so it is ended before its next turn.
					if (event.type === "tool_execution_start" && !asksToSpend)
						void maySpend(SKIP_AFTER_MS).then((allowed) => allowed || overspent.abort(NO_ALLOWANCE));
					if (event.type === "agent_settled") settledAfterAbort = signal.aborted;
					onChange(results);
				}
			});
			// A child whose tool call was ended under it may still get an answer out, which is no answer to its task.
			if (settledAfterAbort) signal.throwIfAborted();
			progress.conclude();
		} catch (error) {
			if (signal.aborted) progress.finish("aborted", describeFailure(signal.reason));
			else progress.finish(error === SKIPPED ? "skipped" : "failed", describeFailure(error));
		}
		ended.abort();
		onStart();
		onChange(results);
		const { status, changes } = progress.report;
		if (status !== "done") return undefined;
		return changes?.patch || changes?.hasLeftovers
			? `${progress.answer}\n\n${describeChanges(changes)}`
			: progress.answer;
	}

	onChange(results);
	const answers: Promise<string | undefined>[] = [];
	for (const step of steps) {
		const started = Promise.withResolvers<void>();
		const previous = mode === "chain" ? answers.at(-1) : undefined;
		answers.push(run(step, previous ?? Promise.resolve(""), started.resolve));
		// Only the step after the running one gets ready.
		if (mode === "chain") await started.promise;
	}
	await Promise.all(answers);
	return results;
}
