import type { Environment } from "../../pi/environment.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/instance.ts";
import { REASON, wakesOnUse } from "../../protocol/instance.ts";
import type { Agent } from "./agent-run.ts";
import type { ManagedInstance } from "./managed-instance.ts";

const canWake = ({ record, removed }: ManagedInstance): boolean => !removed && wakesOnUse(record);

export function notRunning({ name, record: { status, reason, detail } }: ManagedInstance): FleetError {
	const why = [reason && ` (${reason})`, ".", detail && ` ${detail}`].filter(Boolean).join("");
	return new FleetError("not_running", `${name} is ${status === "error" ? "in error" : status}${why}`);
}

/** The agent, if it is taking requests right now. */
export function readyAgent({ record, run }: ManagedInstance): Agent | undefined {
	const ready = record.status === "online" && run?.state?.phase === "ready" && !run.agent?.closed.aborted;
	return ready ? run.agent : undefined;
}

/** Waits out a start, a stop or a restart. Resolves undefined if the instance has come to rest. */
export async function agentOrRest(instance: ManagedInstance, signal: AbortSignal): Promise<Agent | undefined> {
	// One look decides. By a second one the instance may be stopping, which is neither.
	const found = await instance.changed.until(() => readyAgent(instance) ?? instance.atRest, signal);
	return found === true ? undefined : found;
}

/** Waits while a move holds the job of an instance at rest. Resolves whether it did, in which case anything may have changed. */
export async function heldForMove(instance: ManagedInstance, signal: AbortSignal): Promise<boolean> {
	const isHeld = () => instance.record.hasOpenJob && instance.atRest && !instance.removed;
	return Boolean(isHeld()) && instance.changed.until(() => !isHeld(), signal);
}

export type Reach<T> = {
	/** `lostForMs` is how long ago an earlier attempt was sent, if that one may have arrived. */
	use(agent: Agent, lostForMs: number): Promise<T>;
	/** What to do about an instance at rest. */
	atRest(): Promise<T> | T;
};

/** Runs `use` on the instance's agent, and again on the next one if this one goes first. So `use` must be safe to repeat. */
export async function reach<T>(instance: ManagedInstance, signal: AbortSignal, { use, atRest }: Reach<T>): Promise<T> {
	let firstLostAt: number | undefined;
	while (true) {
		const agent = await agentOrRest(instance, signal);
		if (!agent) return atRest();
		const sentAt = performance.now();
		try {
			return await use(agent, firstLostAt ? sentAt - firstLostAt : 0);
		} catch (error) {
			if (!hasCode(error, "not_running", "disconnected") || signal.aborted) throw error;
			if (hasCode(error, "disconnected")) firstLostAt ??= sentAt;
			await instance.changed.until(() => readyAgent(instance) !== agent, signal);
		}
	}
}

/** As `reach`, for work that needs a running Pi. It wakes an instance that nobody chose to stop. */
export async function reachAwake<T>(
	instance: ManagedInstance,
	env: Environment | undefined,
	signal: AbortSignal,
	use: Reach<T>["use"],
): Promise<T> {
	if (instance.starting || canWake(instance)) {
		await unlessAborted(instance.start(env), signal).catch((error) => {
			// After a crash another start follows, and is waited for below.
			if (instance.atRest) throw error;
		});
	}
	return reach(instance, signal, {
		use,
		atRest() {
			instance.requireHere();
			if (!canWake(instance)) throw notRunning(instance);
			return reachAwake(instance, env, signal, use);
		},
	});
}

/** Stops the instance once nothing is running, queued or asked. With `now`, it aborts all that, and returns the dropped prompts. */
export async function stopAtTurnEnd(
	instance: ManagedInstance,
	reason: Reason,
	{
		now = false,
		leaveJob,
		signal,
		beforeStop,
	}: { now?: boolean; leaveJob?: boolean; signal: AbortSignal; beforeStop?: () => void },
): Promise<string[]> {
	const dropped: string[] = [];
	await reach(instance, signal, {
		async use(agent) {
			while (true) {
				if (now) dropped.push(...(await agent.call("abort", { commandId: crypto.randomUUID() }, signal)).dropped);
				const { leftJob } = await agent.call("settle", { leaveJob }, signal);
				if (leftJob) return void (await instance.changed.until(() => instance.atRest));
				const { state } = instance.run ?? {};
				beforeStop?.();
				if ((await instance.retire(reason, undefined, signal)).length === 0) return;
				// What is in the way is no run, such as a question. Only a change can remove it.
				if (!now) await instance.changed.until(() => instance.run?.state !== state, signal);
			}
		},
		atRest: () => (reason === REASON.byRequest ? undefined : instance.stop(reason)),
	});
	return dropped;
}
