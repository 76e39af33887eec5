import type { ChildEvent, ChildSettings } from "../../protocol/api/tasks.ts";
import type { Answers } from "../../tasks/child.ts";
import type { CopyChanges } from "./report.ts";

/** All that decides which Pi a task runs in. */
export type ChildSpec = {
	cwd: string;
	child: ChildSettings;
	/** The parent's decision about the project, where it has one that Pi's saved ones may lack. */
	trustFlags: string[];
	/** Whether it works in a copy of `cwd`, which it always does on a `machine`. */
	isolate: boolean;
	machine: string | undefined;
};

/** A child's event, or what it changed in the copy that it worked in. */
export type TaskEvent = ChildEvent | { type: "copy_removed"; changes: CopyChanges };

/**
 * Runs one task in a fresh Pi and streams its events.
 *
 * Contract:
 * - It may get ready at once, but asks the model nothing until `packet` resolves, and gives up if that rejects.
 * - If the child ends without `agent_settled`, it throws the cause.
 * - A question is an event like any other, and its answer is emitted on `answers`.
 * - However it ends, the child and all that it started are ended too. Aborting `signal` makes it end.
 */
export type RunTask = (
	spec: ChildSpec,
	packet: Promise<string>,
	signal: AbortSignal,
	answers: Answers,
) => AsyncIterable<TaskEvent>;
