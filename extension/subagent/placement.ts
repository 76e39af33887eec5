import { Connection } from "../../client/connection.ts";
import { AUTO, chooseMachine } from "../../client/placement.ts";
import type { PlannedTask } from "./plan.ts";

/** Gives each task whose machine is `auto` a real one. Returns why each was chosen. */
export async function placeTasks(tasks: PlannedTask[], signal: AbortSignal): Promise<string[]> {
	const unplaced = tasks.filter(({ machine }) => machine === AUTO);
	if (unplaced.length === 0) return [];
	const connection = new Connection({});
	const reasons: string[] = [];
	try {
		for (const task of unplaced) {
			const { machine, reason } = await chooseMachine(connection, { model: task.model }, signal);
			task.machine = machine;
			reasons.push(tasks.length > 1 ? `Task ${tasks.indexOf(task) + 1}: ${reason}` : reason);
		}
		return reasons;
	} finally {
		connection.close();
	}
}
