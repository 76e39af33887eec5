import {
	type FailedWork,
	type Instance,
	isOverBudget,
	isPausedAtTotal,
	type Question,
	reachedTotal,
	silentSince,
} from "../protocol/instance.ts";
import { QUIET_MS } from "../protocol/limits.ts";
import type { Total } from "../protocol/totals.ts";

/** One reason why an instance needs a person. `key` tells one occurrence from the next. */
export type Attention = { key: string; at?: string } & (
	| { kind: "question"; question: Question }
	/** Without `total`, it is the instance's own budget. */
	| { kind: "budget"; total?: Total }
	/** Without `failure`, there is no prompt to send again. */
	| { kind: "failure"; error?: string; failure?: FailedWork }
	/** Its Pi crashed or could not start, and will not be restarted. */
	| { kind: "down" }
	| { kind: "stall" }
	| { kind: "finished" }
);

/** What `pi-fleet inbox` would show of an instance. Outcomes and failures count until `markRead`. */
export function attentionFor(instance: Instance, nowMs = Date.now()): Attention[] {
	const { questions = [], failures = [], unread, lastOutcome, lastOutcomeAt: at, activity = "idle" } = instance;
	const found = questions.map(
		(question): Attention => ({ kind: "question", key: question.id, at: question.askedAt, question }),
	);
	const total = isPausedAtTotal(instance) ? reachedTotal(instance) : undefined;
	if (total) found.push({ kind: "budget", key: `total ${total.id} ${total.limit}`, total });

	const hasUnreadEnd = Boolean(unread && activity === "idle" && !instance.movedTo && !instance.restartAt);
	// A failure at the budget cannot be retried until the budget is raised, so it is shown only then.
	const endedAtBudget = hasUnreadEnd && lastOutcome !== "answered" && isOverBudget(instance);
	if (endedAtBudget) found.push({ kind: "budget", key: `budget ${instance.budget}`, at });
	for (const failure of failures) {
		if (!(endedAtBudget && failure.at === at))
			found.push({ kind: "failure", key: `failure ${failure.at}`, at: failure.at, error: failure.error, failure });
	}
	const hasFailed = lastOutcome === "failed" || lastOutcome === "interrupted";
	if (hasUnreadEnd && hasFailed && !endedAtBudget && !failures.some((failure) => failure.at === at))
		found.push({ kind: "failure", key: `failure ${at}`, at, error: instance.lastError });
	if (instance.status === "error" && !instance.restartAt) found.push({ kind: "down", key: "down" });

	const since = silentSince(instance);
	if (since && nowMs - Date.parse(since) >= QUIET_MS) found.push({ kind: "stall", key: `stall ${since}`, at: since });
	// A subagent's answer is for its parent.
	if (hasUnreadEnd && lastOutcome === "answered" && !instance.summarizing && !instance.subagent)
		found.push({ kind: "finished", key: `finished ${at}`, at });
	return found;
}
