import type { PassingFailure } from "../../pi/provider-failure.ts";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import type { Outage } from "../../protocol/job.ts";

const DAY_MS = 86_400_000;
const BACKOFF = { baseDelayMs: 5_000, maxDelayMs: 15 * 60_000 };
/** Instances that were given the same reset time return over a tenth of their wait, within these bounds. */
const SPREAD = { leastMs: 3_000, mostMs: 60_000 };

export type WaitPlan = { action: "wait"; outage: Outage } | { action: "give_up"; reason: string };

/** `earlier` is the outage so far, if the model has not answered since. `jitter` is in [0, 1). */
export function planWait(
	{ of, resetAtMs }: PassingFailure,
	earlier: Outage | undefined,
	nowMs: number,
	jitter: number,
): WaitPlan {
	const { sinceMs = nowMs, waits = 0 } = earlier ?? {};
	if (nowMs - sinceMs >= DAY_MS) return { action: "give_up", reason: `It waited a day for ${of}.` };
	if (resetAtMs && resetAtMs - sinceMs > DAY_MS)
		return { action: "give_up", reason: "The provider's limit resets later than the day that it would wait." };
	const untilResetMs = (resetAtMs ?? nowMs) - nowMs;
	const spreadMs = jitter * Math.min(SPREAD.mostMs, Math.max(SPREAD.leastMs, untilResetMs / 10));
	// A provider that keeps naming a time that turns out wrong gets the back-off too.
	const steps = resetAtMs ? waits : waits + 1;
	const delayMs = Math.max(untilResetMs + spreadMs, steps > 0 ? backoffDelayMs(BACKOFF, steps, jitter) : 0);
	return { action: "wait", outage: { of, sinceMs, waits: waits + 1, resumeAtMs: Math.ceil(nowMs + delayMs) } };
}
