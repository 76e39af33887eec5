import { attentionFor, type Instance } from "../../client/index.ts";
import { isPausedAtTotal, REASON, wakesOnUse } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Row, State } from "../messages.ts";
import { readableError } from "../provider-error.ts";

function stateOf(instance: Instance): State {
	const { status, activity = "idle", unreachableSince, movedTo, restartAt } = instance;
	if (unreachableSince) return "unreachable";
	if (movedTo) return "moved";
	if (isPausedAtTotal(instance)) return "paused";
	if (status === "online") return activity === "idle" && instance.lastOutcome === "failed" ? "failed" : activity;
	if (restartAt) return "starting";
	return wakesOnUse(instance) ? "asleep" : status;
}

function noteOf(instance: Instance, state: State): string | undefined {
	const { questions, doing, waitingOn, checking, reason, detail, lastOutcome, lastError, lastAnswer, task } = instance;
	if (state === "unreachable") return "Its machine cannot be reached";
	if (state === "moved") return `Moved to ${instance.movedTo}`;
	if (state === "paused") return "Paused at its total budget";
	if (questions?.[0]) return questions[0].title;
	if (state === "working")
		return [waitingOn ?? doing, checking && `round ${checking.round} of ${checking.maxRounds}`]
			.filter(Boolean)
			.join(" · ");
	if (state === "error" || reason === REASON.inTerminal) return [reason, detail].filter(Boolean).join(": ");
	return lastOutcome === "answered" ? (lastAnswer ?? task) : lastError ? readableError(lastError) : task;
}

export function rowOf(instance: Instance): Row {
	const { id, address, label, machine, parent, model, cost, budget, subscription, task, lastCheck } = instance;
	const { work, candidateOf, createdAt, lastEventAt, lastOutcomeAt } = instance;
	const state = stateOf(instance);
	const needs = attentionFor(instance);
	return {
		...{ id, address, label: oneLine(label), machine, parent, model, cost, budget, subscription, task, lastCheck },
		...{ work, candidateOf, createdAt, state },
		note: oneLine(noteOf(instance, state) ?? "", 300),
		activeAt: (state === "working" ? lastEventAt : lastOutcomeAt) ?? createdAt,
		needs: needs.length > 0 ? needs : undefined,
	};
}
