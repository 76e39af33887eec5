import type { AgentState, Conversation } from "../../protocol/api/agent.ts";
import type { Instance } from "../../protocol/instance.ts";
import { childCostOf, specOf } from "../../protocol/instance-spec.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { hasProcess } from "../../state/transitions.ts";

/** The record catches up with a run only when it has ended. */
export const conversationOf = (record: InstanceRecord, state: AgentState | undefined): Conversation =>
	(record.status !== "starting" && state?.conversation) || record;

/** What clients see: the record, brought up to date by the agent if there is one. */
export function describe(
	record: InstanceRecord,
	state: AgentState | undefined,
	machine: string,
): Omit<Instance, "totals"> {
	const { id, label, status, reason, detail, exitCode, restartAt, parent, createdAt, radiusPiId } = record;
	const live = status === "online" ? state : undefined;
	const conversation = conversationOf(record, state);
	const { cwd, sessionId, sessionFile, sessionName, model, thinking, contextPercent, cost } = conversation;
	const childCost = childCostOf(record);
	const carriesOn = conversation.hasOpenJob && conversation.outcome?.kind === "interrupted";
	const outcome = carriesOn ? undefined : conversation.outcome;
	const lastRun = record.lastRun?.at === outcome?.at ? record.lastRun : undefined;
	// A failure stays at an old address only if the new one could not take it, and nothing runs at the old one.
	const failures = record.failures?.flatMap(({ read, ...failure }) =>
		read ? [] : { ...failure, retryable: failure.retryable && !record.movedTo },
	);
	return {
		id,
		label,
		machine,
		address: id,
		// A new instance is getting its session and its files before it has a process.
		status: record.provisional && status === "stopped" && !reason ? "starting" : status,
		reason,
		detail,
		exitCode,
		restartAt,
		activity: live?.activity,
		doing: live?.doing,
		waitingOn: live?.waitingOn,
		lastEventAt: live?.lastEventAt,
		checking: live?.checking,
		resumeAt: live?.resumeAt,
		queued: live?.queued,
		questions: live?.questions,
		lastOutcome: outcome?.kind,
		lastOutcomeAt: outcome?.at,
		lastError: outcome?.error,
		lastCheck: outcome?.check,
		unread: outcome && outcome.at !== record.readAt,
		lastTask: lastRun?.task,
		lastAnswer: lastRun?.answer || undefined,
		// A moved instance's work is told by the machine that it is on.
		work: record.movedTo ? undefined : record.work,
		failures: failures?.length ? failures : undefined,
		environment: record.environment,
		cwd,
		sessionId,
		sessionFile,
		sessionName,
		...specOf(record),
		model,
		thinking,
		contextPercent,
		cost: Number((cost + childCost).toFixed(9)),
		childCost: childCost || undefined,
		tasks: live?.tasks,
		tokens: conversation.tokens,
		awaitsAllowance: live?.awaitsAllowance,
		subscription: conversation.subscription,
		parent,
		origin: record.workspace && `${record.originMachine ?? machine}:${record.workspace.origin.root}`,
		moving: record.moving && { id: record.moving.id, to: record.moving.to, by: record.moving.by },
		movedTo: record.movedTo,
		movedToId: record.movedToId,
		createdAt,
		pid: state?.pid,
		agentPid: hasProcess(status) ? record.run?.agent.pid : undefined,
		radiusPiId,
	};
}

/** Most fields of a sleeping instance are undefined, and their names would be half of a long list's bytes. */
export const withoutUnset = (instance: Instance): Instance =>
	Object.fromEntries(Object.entries(instance).filter(([, value]) => value !== undefined)) as Instance;
