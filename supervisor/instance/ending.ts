import type { Exit } from "../../protocol/api/agent.ts";
import { type Backoff, backoffDelayMs } from "../../protocol/backoff.ts";
import type { Reason } from "../../protocol/instance.ts";
import { REASON } from "../../protocol/instance.ts";
import type { InstanceRecord } from "../../state/record.ts";

export type RestartPolicy = Backoff & { maxRestarts: number; windowMs: number };
export const RESTART_POLICY: RestartPolicy = {
	maxRestarts: 5,
	windowMs: 300_000,
	baseDelayMs: 200,
	maxDelayMs: 10_000,
};

/** What is known when a run's processes are gone. With no `exit`, the agent died without a word. */
export type Evidence = { record: InstanceRecord; exit: Exit | undefined; hostRestarted: boolean };

export type Ending = {
	trigger: "end" | "fail";
	changes: Pick<InstanceRecord, "reason" | "detail" | "exitCode" | "crashesMs" | "restartAt">;
};

const stopped = (reason: Reason | (string & {}) | undefined, detail?: string): Ending => ({
	trigger: "end",
	changes: { reason, detail },
});

/** Decides why a run ended and whether another follows. `jitter` is in [0, 1). */
export function judgeEnding({ record, exit, hostRestarted }: Evidence, nowMs: number, jitter: number): Ending {
	if (record.status === "stopping") return stopped(record.reason, record.detail);
	if (exit?.reason) return stopped(exit.reason);
	if (hostRestarted) return stopped(REASON.hostRestarted);
	// Whatever stopped it starting would stop it again.
	if (exit?.failure) {
		return {
			trigger: "fail",
			changes: { reason: REASON.failedToStart, detail: exit.failure.message, exitCode: exit.code },
		};
	}
	if (exit?.code === 0) return stopped(REASON.piQuit);

	const { windowMs, maxRestarts } = RESTART_POLICY;
	const crashesMs = [...(record.crashesMs ?? []).filter((atMs) => nowMs - atMs < windowMs), nowMs];
	const detail = exit?.detail ?? "Its instance-agent was killed.";
	const crash = { reason: REASON.crashed, detail, exitCode: exit?.code, crashesMs };
	// It is about to be removed, and nobody should wait for its return.
	if (record.provisional) return { trigger: "fail", changes: crash };
	if (crashesMs.length > maxRestarts) {
		const verdict = `It was restarted ${maxRestarts} times in ${windowMs / 60_000} minutes, which is the limit.`;
		return { trigger: "fail", changes: { ...crash, detail: `${verdict} ${detail}` } };
	}
	const restartAt = new Date(nowMs + backoffDelayMs(RESTART_POLICY, crashesMs.length, jitter)).toISOString();
	return { trigger: "fail", changes: { ...crash, restartAt } };
}
