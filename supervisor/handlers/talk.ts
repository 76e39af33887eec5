import type { AgentApi, Once } from "../../protocol/api/agent.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { isQuery, type Outcome, type PiCommand } from "../../protocol/instance.ts";
import type { CheckedParamsOf } from "../../protocol/peer/methods.ts";
import { firstLine } from "../../protocol/text.ts";
import { resolveCheck } from "../../workspace/check/setting.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { outcomeOf } from "../instance/prompt-tracker.ts";
import { agentOrRest, heldForMove, notRunning, type Reach, reach, reachAwake } from "../instance/reach.ts";
import type { Context, HandlersOf } from "./context.ts";

type Prompt = CheckedParamsOf<AgentApi["submit"]>;

const aged = <T extends Once>(params: T, lostForMs: number): T => ({ ...params, ageMs: params.ageMs + lostForMs });

/** The instance's state is current by the time the client hears, so a `status` that follows agrees with the reply. */
async function thenRefresh<T>(instance: ManagedInstance, work: Promise<T>): Promise<T> {
	const result = await work;
	await instance.run?.refresh();
	return result;
}

/** A prompt that goes to Pi directly has no outcome of its own, but it is still what the instance is working on. */
function noteTask(instance: ManagedInstance, { type, message }: PiCommand): void {
	if (type === "prompt" && typeof message === "string") instance.annotate({ task: firstLine(message) });
}

/** Waits until the instance has nothing left to run. */
function lastOutcome(instance: ManagedInstance, signal: AbortSignal): Promise<{ outcome?: Outcome }> {
	return reach(instance, signal, {
		use: (agent) => agent.call("settle", {}, signal),
		async atRest() {
			if (await heldForMove(instance, signal)) return lastOutcome(instance, signal);
			const { outcome, movedPrompts } = instance.record;
			if (movedPrompts) instance.requireHere();
			return { outcome: outcome && { ...outcome, text: instance.journal.progress()?.answer ?? "" } };
		},
	});
}

export function talkHandlers({
	fleet,
	client,
}: Context): HandlersOf<"submit" | "retry" | "outcome" | "wait" | "abort" | "answer" | "rpc" | "post" | "events"> {
	const { registry } = fleet;
	const awake = <T>(instance: ManagedInstance, signal: AbortSignal, use: Reach<T>["use"]) =>
		reachAwake(instance, client.env, signal, use);

	async function submit(instance: ManagedInstance, prompt: Prompt, signal: AbortSignal) {
		if (instance.atRest && instance.journal.has(prompt.commandId)) return { ahead: 0 };
		const send = () => awake(instance, signal, (agent) => agent.call("submit", prompt, signal));
		return thenRefresh(instance, fleet.promptsOf(instance).track(prompt, send)).catch((error) => {
			// An earlier attempt got through and its reply was lost. A refusal would invite a second run.
			if (instance.journal.has(prompt.commandId)) return { ahead: 0 };
			throw error;
		});
	}

	return {
		async submit({ instance: address, until, ...prompt }, signal) {
			const instance = registry.find(address);
			if (!until) return submit(instance, prompt, signal);
			instance.requireHere();
			return submit(
				instance,
				{ ...prompt, until: await resolveCheck(until, instance.conversation.cwd, signal) },
				signal,
			);
		},

		async retry({ instance: address, commandId, failed }, signal) {
			const instance = registry.find(address);
			if (instance.journal.has(commandId)) return { ahead: 0 };
			const prompts = fleet.promptsOf(instance);
			// One at a time, so that two retries at once do not both send the same prompt.
			return fleet.retries.inTurn(instance.record.id, async () => {
				const { text, images, until, commandId: failedId } = prompts.failedPrompt(failed);
				const { ahead } = await submit(instance, { commandId, text, images, until, steer: false }, signal);
				prompts.removeFailure(failedId);
				return { ahead, task: firstLine(text) };
			});
		},

		async outcome({ instance: address, commandId, peek }, signal) {
			const instance = registry.find(address);
			const outcome = await thenRefresh(instance, outcomeOf(instance, commandId, signal));
			if (!outcome) throw new FleetError("outcome_unknown", `${instance.name} has no record of that prompt.`);
			const prompts = fleet.promptsOf(instance);
			prompts.ended(commandId, outcome);
			if (!peek) {
				fleet.markRead(instance, outcome.at);
				prompts.markFailuresRead(({ id }) => id === commandId);
			}
			const skipped = prompts.wasSkipped(commandId);
			if (outcome.kind === "aborted") await instance.abortingMove;
			return skipped ? { ...outcome, skipped } : outcome;
		},

		async wait({ instance: address, peek, oldestUnread }, signal) {
			const instance = registry.find(address);
			// The agent answers in order, so after this the tracker has heard of every run that has ended.
			if (oldestUnread) await instance.run?.refresh();
			const unread = oldestUnread ? fleet.promptsOf(instance).oldestUnread() : undefined;
			const outcome = unread ?? (await thenRefresh(instance, lastOutcome(instance, signal))).outcome;
			if (outcome && !peek) fleet.markRead(instance, outcome.at);
			if (outcome?.kind === "aborted") await instance.abortingMove;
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
			noteTask(instance, request.command);
			const response = awake(instance, signal, (agent, lostForMs) =>
				agent.call("rpc", aged(request, lostForMs), signal),
			);
			return isQuery(request.command) ? response : thenRefresh(instance, response);
		},

		post({ instance: address, ...request }, signal) {
			const instance = registry.find(address);
			noteTask(instance, request.command);
			return awake(instance, signal, (agent, lostForMs) => agent.call("post", aged(request, lostForMs), signal));
		},

		async *events({ instance: address, ...watch }, signal) {
			const instance = registry.find(address);
			const wakes = watch.attached && !watch.cursor;
			const agent = await (wakes ? awake(instance, signal, async (found) => found) : agentOrRest(instance, signal));
			if (!agent && !watch.cursor) throw notRunning(instance);
			try {
				if (agent) yield* agent.stream("events", watch, signal);
			} catch (error) {
				// Report an agent that is about to sleep as a lost connection, so that the client asks again.
				throw hasCode(error, "not_running") ? new FleetError("disconnected", `${instance.name} is stopping.`) : error;
			}
		},
	};
}
