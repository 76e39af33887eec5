import type { JobEntry } from "../protocol/api/report.ts";
import {
	type Instance,
	isFailedLanding,
	isOverBudget,
	nameOf,
	type Outcome,
	reachedTotal,
} from "../protocol/instance.ts";
import type { ChangeSize, CheckResult } from "../protocol/job.ts";
import { addressCommands } from "../protocol/remedies/for-instance.ts";
import { retryCommand, takesPrompts } from "../protocol/remedies/retry.ts";
import { shellWord } from "../protocol/text.ts";
import { raiseCommand } from "../protocol/totals.ts";
import type { Connection } from "./connection.ts";

export type ReportedJob = {
	/** The address to type. The instance may have been removed since. */
	instance: string;
	machine: string;
	task: string;
	/** `running` for a job that has not ended. */
	outcome: Outcome["kind"] | "running";
	/** The first line of the answer. */
	answer?: string;
	error?: string;
	/** Why the work did not land with nobody present, and what to do. Only an instance's last job has it. */
	landingError?: string;
	check?: CheckResult;
	/** What a job with a check changed, or else the size of all the work in its workspace when it ended. */
	changes?: ChangeSize;
	model?: string;
	cost: number;
	seconds: number;
	endedAt?: string;
	/** A command that takes the work a step further. */
	next?: string;
};
export type Total = { name: string; jobs: number; cost: number };
export type FleetReport = {
	since: string;
	jobs: ReportedJob[];
	totals: { cost: number; byModel: Total[]; byMachine: Total[] };
	/** The machines that could not be asked. */
	warnings: string[];
};

const sum = (amounts: number[]): number => Number(amounts.reduce((a, b) => a + b, 0).toFixed(9));

type Job = { entry: JobEntry; instance: Instance | undefined; isLast: boolean };

/** An instance's last outcome may have no entry, as when an agent of an earlier release ran it. */
function markLastJobs(entries: JobEntry[], instanceOf: (id: string) => Instance | undefined): Job[] {
	const ended = entries.filter(({ instanceId, at }) => at && at <= (instanceOf(instanceId)?.lastOutcomeAt ?? ""));
	const last = new Map(ended.map((entry) => [entry.instanceId, entry]));
	return entries.map((entry) => ({
		entry,
		instance: instanceOf(entry.instanceId),
		isLast: last.get(entry.instanceId) === entry,
	}));
}

function nextCommand({ entry: { kind, commandId, check }, instance, isLast }: Job): string | undefined {
	if (!instance || instance.movedTo) return undefined;
	const command = (name: string, ...rest: string[]) =>
		["pi-fleet", name, shellWord(nameOf(instance)), ...rest].join(" ");
	const pausedBy = instance.awaitsAllowance && reachedTotal(instance);
	if (!kind && pausedBy) return raiseCommand(pausedBy, nameOf(instance));
	if (!kind) return instance.questions?.length ? "pi-fleet inbox" : command("attach");
	const failure = instance.failures?.find(({ id, retryable }) => retryable && id === commandId);
	const retry = failure && retryCommand(instance, nameOf(instance), failure.id);
	if (!isLast || instance.activity === "working") return retry;
	const isDone = kind === "answered" && instance.lastOutcome === "answered";
	if (isDone && instance.work?.fileCount) return instance.work.pulled ? command("rm") : command("land");
	if (!isDone && isOverBudget(instance)) return command("resume", "--budget +1");
	if (!isDone && !takesPrompts(instance)) return command("resume");
	// Sending the same task again would not tell why its check kept failing.
	return (!check?.limit && retry) || command("logs", "--tail 3");
}

function landingErrorOf({ instance, isLast }: Job): string | undefined {
	if (!instance || !isLast) return undefined;
	const error = instance.failures?.findLast(isFailedLanding)?.error;
	return error && addressCommands(error, nameOf(instance));
}

function reported(job: Job, machine: string, address: string): ReportedJob {
	const { entry, instance } = job;
	const { task, kind, answer, error, check, changes, usage, at } = entry;
	const landingError = landingErrorOf(job);
	const endMs = at ? Date.parse(at) : Date.now();
	return {
		...{
			instance: instance ? nameOf(instance) : address,
			machine,
			task,
			outcome: kind ?? "running",
			answer,
			error,
			check,
			changes,
		},
		model: usage?.model,
		cost: usage?.cost ?? 0,
		seconds: usage ? Math.max(0, Math.round((endMs - Date.parse(usage.startedAt)) / 1000)) : 0,
		endedAt: at,
		landingError,
		// The same landing would fail again, or pass only because it lacks the check.
		next: landingError ? undefined : nextCommand(job),
	};
}

function costsByModel({ usage }: JobEntry): [string, number][] {
	const others = Object.entries(usage?.otherModels ?? {});
	return usage
		? [[usage.model ?? "unknown", Math.max(0, usage.cost - sum(others.map(([, cost]) => cost)))], ...others]
		: [];
}

function totalsOf(costs: [name: string, cost: number][]): Total[] {
	const groups = [...Map.groupBy(costs, ([name]) => name)];
	const totals = groups.map(([name, group]) => ({
		name,
		jobs: group.length,
		cost: sum(group.map(([, cost]) => cost)),
	}));
	return totals.sort((a, b) => b.cost - a.cost);
}

export async function readReport(connection: Connection, sinceDate: Date): Promise<FleetReport> {
	const since = sinceDate.toISOString();
	const [{ instances }, { machines, warnings }] = await Promise.all([
		connection.call("list", { allMachines: true }),
		connection.call("report", { since }),
	]);
	const byAddress = new Map(instances.map((instance) => [`${instance.machine}:${instance.id}`, instance]));
	const found = machines.flatMap(({ name, self, jobs }) =>
		markLastJobs(jobs, (id) => byAddress.get(`${name}:${id}`)).map((job) => {
			const { entry } = job;
			return { entry, job: reported(job, name, self ? entry.label : `${name}:${entry.label}`) };
		}),
	);
	const jobs = found.map(({ job }) => job).sort((a, b) => ((a.endedAt ?? "~") < (b.endedAt ?? "~") ? -1 : 1));
	const totals = {
		cost: sum(jobs.map(({ cost }) => cost)),
		byModel: totalsOf(found.flatMap(({ entry }) => costsByModel(entry))),
		byMachine: totalsOf(jobs.map(({ machine, cost }) => [machine, cost])),
	};
	return { since, jobs, totals, warnings };
}
