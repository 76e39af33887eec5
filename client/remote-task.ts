import { addAbortListener } from "node:events";
import type { Task, TaskUpdate } from "../protocol/api/tasks.ts";
import { anySignal } from "../protocol/condition.ts";
import { FleetError, hasCode, messageOf } from "../protocol/errors.ts";
import type { Answers } from "../tasks/child.ts";
import { Connection } from "./connection.ts";

/**
 * Has `machine` run a task in a copy of `directory`. The controls are those of `runInCopy`.
 * A lost link ends the child and fails the task, which is never sent again.
 */
export async function* runOnMachine(
	task: Task & { machine: string; directory: string },
	{ stop, signal, answers }: { stop: AbortSignal; signal: AbortSignal; answers: Answers },
): AsyncGenerator<TaskUpdate> {
	const address = { id: crypto.randomUUID(), machine: task.machine };
	const connection = new Connection({});
	const cancel = new AbortController();
	let recall: (() => Promise<unknown>) | undefined;
	// Until the copy exists there is no work to save.
	const listener = addAbortListener(stop, () => (recall ? recall().catch(() => {}) : cancel.abort(stop.reason)));
	const cancelled = anySignal([signal, cancel.signal]);
	try {
		const supervisor = await connection.open(cancelled);
		// A supervisor finds a task by the connection that began it, and the child would wait for ever for a lost answer.
		answers.on("answer", (questionId, answer) =>
			supervisor
				.call("answerDelegated", { machine: task.machine, questionId, answer })
				.catch((why) => cancel.abort(why)),
		);
		for await (const news of supervisor.stream("delegate", { ...task, ...address }, cancelled)) {
			recall ??= () => supervisor.call("recall", address);
			yield news;
		}
	} catch (error) {
		if (!hasCode(error, "disconnected")) throw error;
		const message = `The link to ${task.machine} was lost. ${messageOf(error)}`.replace(/\.?$/, ".");
		throw new FleetError("disconnected", message, { remedy: "That ends the child. The task was not run again." });
	} finally {
		listener[Symbol.dispose]();
		connection.close();
	}
}
