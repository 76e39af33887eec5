import * as z from "zod";
import type { PiRecord } from "../pi/output.ts";
import type { RunningTask } from "../protocol/instance.ts";
import { firstLine } from "../protocol/text.ts";

const Report = z.object({
	agent: z.string(),
	task: z.string(),
	status: z.string(),
	model: z.string(),
	machine: z.string().optional(),
	toolCalls: z.array(z.string()),
	usage: z.object({ cost: z.number() }),
});
const Update = z.object({ details: z.object({ results: z.array(Report) }) });

/** Reads the subagents that Pi is waiting for from the updates of their tool calls. */
export class ForegroundTasks {
	readonly #calls = new Map<unknown, { startedAt: string; tasks: RunningTask[] }>();

	get all(): RunningTask[] | undefined {
		const tasks = [...this.#calls.values()].flatMap((call) => call.tasks);
		return tasks.length > 0 ? tasks : undefined;
	}

	/** Returns whether `all` has changed. */
	observe({ type, toolName, toolCallId, partialResult }: PiRecord): boolean {
		if (type === "tool_execution_end") return this.#calls.delete(toolCallId);
		if (type !== "tool_execution_update" || toolName !== "subagent") return false;
		const { startedAt = new Date().toISOString(), tasks: before } = this.#calls.get(toolCallId) ?? {};
		const tasks = (Update.safeParse(partialResult).data?.details.results ?? [])
			.filter(({ status }) => status === "queued" || status === "running")
			.map(({ task, toolCalls, usage, ...facts }) => ({
				...facts,
				task: firstLine(task),
				doing: toolCalls.at(-1),
				cost: usage.cost,
				startedAt,
			}));
		this.#calls.set(toolCallId, { startedAt, tasks });
		return JSON.stringify(tasks) !== JSON.stringify(before);
	}
}
