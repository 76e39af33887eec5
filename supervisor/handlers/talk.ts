import type { Once } from "../../protocol/api/agent.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { endedAs, isQuery } from "../../protocol/instance.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { agentOrRest, notRunning, type Reach, reach, reachAwake } from "../instance/reach.ts";
import type { Context, HandlersOf } from "./context.ts";

const aged = <T extends Once>(params: T, lostForMs: number): T => ({ ...params, ageMs: params.ageMs + lostForMs });

/** The instance's state is current by the time the client hears, so a `status` that follows agrees with the reply. */
async function thenRefresh<T>(instance: ManagedInstance, work: Promise<T>): Promise<T> {
	const result = await work;
	await instance.run?.refresh();
	return result;
}

export function talkHandlers({
	fleet,
	client,
}: Context): HandlersOf<"submit" | "outcome" | "wait" | "abort" | "answer" | "rpc" | "post" | "events"> {
	const { registry } = fleet;
	const awake = <T>(instance: ManagedInstance, signal: AbortSignal, use: Reach<T>["use"]) =>
		reachAwake(instance, client.env, signal, use);

	return {
		submit({ instance: address, ...prompt }, signal) {
			const instance = registry.find(address);
			if (instance.atRest && instance.journal.has(prompt.commandId)) return { ahead: 0 };
			const submitted = awake(instance, signal, (agent) => agent.call("submit", prompt, signal));
			return thenRefresh(instance, submitted).catch((error) => {
				// An earlier attempt got through and its reply was lost. A refusal would invite a second run.
				if (instance.journal.has(prompt.commandId)) return { ahead: 0 };
				throw error;
			});
		},

		async outcome({ instance: address, commandId }, signal) {
			const instance = registry.find(address);
			const outcome = await thenRefresh(
				instance,
				reach(instance, signal, {
					use: (agent) => agent.call("outcome", { commandId }, signal),
					atRest: () =>
						instance.removed
							? endedAs("interrupted", "The instance was removed.")
							: instance.journal.outcome(commandId),
				}),
			);
			if (!outcome) throw new FleetError("outcome_unknown", `${instance.name} has no record of that prompt.`);
			instance.markRead(outcome.at);
			return outcome;
		},

		async wait({ instance: address }, signal) {
			const instance = registry.find(address);
			const { outcome } = await thenRefresh(
				instance,
				reach(instance, signal, {
					use: (agent) => agent.call("settle", {}, signal),
					atRest: () => ({
						outcome: instance.record.outcome && {
							...instance.record.outcome,
							text: instance.journal.progress()?.answer ?? "",
						},
					}),
				}),
			);
			instance.markRead();
			return { instance: fleet.describe(instance), outcome };
		},

		abort({ instance: address, ...once }, signal) {
			const instance = registry.find(address);
			return thenRefresh(
				instance,
				reach(instance, signal, {
					use: (agent) => agent.call("abort", once, signal),
					atRest: () => ({ wasBusy: false, dropped: [] }),
				}),
			);
		},

		answer({ instance: address, ...answer }, signal) {
			const instance = registry.find(address);
			return thenRefresh(
				instance,
				reach(instance, signal, {
					use: (agent, lostForMs) => agent.call("answer", aged(answer, lostForMs), signal),
					atRest: () => Promise.reject(notRunning(instance)),
				}),
			);
		},

		rpc({ instance: address, ...request }, signal) {
			const instance = registry.find(address);
			const response = awake(instance, signal, (agent, lostForMs) =>
				agent.call("rpc", aged(request, lostForMs), signal),
			);
			return isQuery(request.command) ? response : thenRefresh(instance, response);
		},

		post: ({ instance: address, ...request }, signal) =>
			awake(registry.find(address), signal, (agent, lostForMs) => agent.call("post", aged(request, lostForMs), signal)),

		async *events({ instance: address, ...watch }, signal) {
			const instance = registry.find(address);
			const wakes = watch.attached && !watch.cursor;
			const agent = await (wakes ? awake(instance, signal, async (found) => found) : agentOrRest(instance, signal));
			if (!agent && !watch.cursor) throw notRunning(instance);
			try {
				if (agent) yield* agent.stream("events", watch, signal);
			} catch (error) {
				// Losing the agent, or finding it about to sleep, is like losing us: the client asks again.
				throw hasCode(error, "not_running") ? new FleetError("disconnected", `${instance.name} is stopping.`) : error;
			}
		},
	};
}
