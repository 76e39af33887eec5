// The steps of a delegated task that run where its child does.

import { EventEmitter } from "node:events";
import { INSTANCE_VARIABLE } from "../../pi/environment.ts";
import { locatePi } from "../../pi/locate.ts";
import type { Task } from "../../protocol/api/tasks.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { RunningTask } from "../../protocol/instance.ts";
import { taskLineOf } from "../../protocol/text.ts";
import type { Answers } from "../../tasks/child.ts";
import type { Chunks } from "../../workspace/git/git.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import { environmentFor } from "../instance/plan-launch.ts";

type Hosted = { supply(pack: Chunks): void; stop(): void; answers: Answers; over: Promise<void> };

const describeTask = ({ child, packet }: Task): RunningTask => ({
	agent: packet.match(/^## Specialist\n(.{1,64}?):/m)?.[1] ?? "subagent",
	task: taskLineOf(packet),
	status: "running",
	model: child.model,
	cost: 0,
	startedAt: new Date().toISOString(),
});

export function hostHandlers({
	fleet,
	client,
}: Context): HandlersOf<"runTask" | "supplyTask" | "answerTask" | "stopTask"> {
	const hosted = new Map<string, Hosted>();
	return {
		async *runTask({ id, manifest, requester, ...task }, signal) {
			const pack = Promise.withResolvers<Chunks>();
			const over = Promise.withResolvers<void>();
			const stop = new AbortController();
			const reason = new FleetError("disconnected", "The task was stopped.");
			const answers: Answers = new EventEmitter();
			const controls = { stop: () => stop.abort(reason), delivered: client.delivered };
			hosted.set(id, { answers, supply: pack.resolve, stop: controls.stop, over: over.promise });
			if (requester) fleet.requesters.add(requester);
			let leave = () => {};
			try {
				const parent = fleet.registry.get(client.env?.[INSTANCE_VARIABLE] ?? "");
				const shown = { ...describeTask(task), hasParentHere: parent !== undefined };
				leave = await fleet.host(shown);
				// It brings the code for roles, which a supervisor that hosts no task need not hold.
				const { runInCopy } = await import("../../tasks/run-in-copy.ts");
				const env = await environmentFor(client.env, () => fleet.config);
				if (requester) env[INSTANCE_VARIABLE] = requester.id;
				const pi = await locatePi(env);
				yield { ready: true };
				const files = { manifest, pack: await unlessAborted(pack.promise, signal) };
				const sandbox = task.child.sandbox ?? fleet.config.sandbox;
				const store = fleet.paths.workspaces;
				const options = { ...fleet.transferLimit(signal), store, pi, env, answers, stop: stop.signal };
				const updates = runInCopy({ ...task, child: { ...task.child, sandbox } }, files, options);
				for await (const update of fleet.openTasks.carry(updates, fleet.machine, controls)) {
					const event = "event" in update ? update.event : undefined;
					if (event?.type === "tool_execution_start") shown.doing = `running ${event.toolName}`;
					if (event?.type === "message_end") shown.cost += event.message.usage?.cost.total ?? 0;
					yield update;
				}
			} finally {
				leave();
				if (requester) fleet.requesters.delete(requester);
				hosted.delete(id);
				over.resolve();
			}
		},

		/** The pack can be read only while this request is open. Whatever is wrong with it, the task's stream reports. */
		async supplyTask({ id }, _signal, pack) {
			const task = hosted.get(id);
			task?.supply(pack);
			await task?.over;
			return {};
		},

		answerTask({ questionId, answer }) {
			for (const { answers } of hosted.values()) answers.emit("answer", questionId, answer);
			return {};
		},

		stopTask({ id }) {
			hosted.get(id)?.stop();
			return {};
		},
	};
}
