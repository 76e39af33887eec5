import { homedir } from "node:os";
import { checkInWords } from "../../protocol/check-in-words.ts";
import {
	type FailedWork,
	type Instance,
	isFailedLanding,
	isOverBudget,
	isPaused,
	nameOf,
	type Question,
	REASON,
	type RunningTask,
	whyPaused,
	workInWords,
} from "../../protocol/instance.ts";
import { addressCommands } from "../../protocol/remedies/for-instance.ts";
import { retryCommand } from "../../protocol/remedies/retry.ts";
import { dollars, oneLine, plural, printable, shellWord } from "../../protocol/text.ts";
import { paint } from "../output.ts";
import { answerCommands } from "./commands.ts";
import { familyRows, parentsOf, taskRow } from "./family.ts";
import { isOlderThan, QUIET_MS, roundOf, silenceOf, waitOf } from "./job.ts";
import { age, type Column, columns, fittedTable } from "./table.ts";
import { totalFacts } from "./totals.ts";

const HOME = homedir();

export const shortId = (id: string): string => id.slice(0, 8);
const shortPath = (path: string): string =>
	oneLine(path === HOME || path.startsWith(`${HOME}/`) ? `~${path.slice(HOME.length)}` : path);

export { nameOf };

/** One word for what it is doing. */
export function stateOf(instance: Instance): string {
	const { status, activity, reason, unreachableSince } = instance;
	if (unreachableSince) return "unreachable";
	if (isPaused(instance)) return "paused";
	if (status === "online") return activity ?? status;
	return reason === REASON.asleep && status === "stopped" ? reason : status;
}

const STATE_COLOURS: Record<string, "cyan" | "yellow" | "red" | "green"> = {
	working: "cyan",
	waiting: "yellow",
	paused: "yellow",
	error: "red",
	unreachable: "red",
	idle: "green",
};
export const paintState = (instance: Instance): string =>
	paint(STATE_COLOURS[stateOf(instance)] ?? "dim", stateOf(instance));

const asks = ({ askedAt }: Question): string =>
	isOlderThan(askedAt, QUIET_MS) ? `asks (unanswered for ${age(askedAt)})` : "asks";

/** Why it is in that state, on one line. */
export function whyOf(instance: Instance, quietMs = QUIET_MS): string {
	const { questions, doing, queued, lastCheck, reason, detail, restartAt } = instance;
	if (instance.unreachableSince)
		return `last seen ${age(instance.unreachableSince)} ago, ${stateOf({ ...instance, unreachableSince: undefined })}`;
	if (questions?.[0]) return oneLine(`${asks(questions[0])}: ${questions[0].title}`);
	const pause = (isPaused(instance) || instance.activity === "idle") && whyPaused(instance, nameOf(instance));
	if (pause) return pause;
	if (instance.activity === "working") {
		const now = waitOf(instance) || silenceOf(instance, quietMs) || doing;
		return oneLine([now, roundOf(instance), queued && `${queued} queued`].filter(Boolean).join(", "));
	}
	if (isOverBudget(instance) && !detail) return "budget reached";
	if (instance.moving || instance.movedTo) return oneLine(`${reason} ${detail}`);
	const why = [reason !== REASON.asleep && reason, restartAt && "restarting", detail].filter(Boolean).join(": ");
	const waits = instance.backgroundTasks && `awaits ${plural(instance.backgroundTasks.length, "subagent")}`;
	return oneLine(why || waits || (lastCheck ? checkInWords(lastCheck) : ""));
}

/** A star marks an outcome that nobody has read. */
export function outcomeOf({ lastOutcome, unread }: Instance): string {
	if (!lastOutcome) return "-";
	const colour = lastOutcome === "answered" ? "green" : lastOutcome === "aborted" ? "yellow" : "red";
	return unread ? paint(["bold", colour], `${lastOutcome}*`) : paint(colour, lastOutcome);
}

export const costOf = ({ cost, budget, subscription }: Instance): string =>
	dollars(cost) + (budget === undefined ? "" : `/${dollars(budget)}`) + (subscription ? " (sub)" : "");

export const quoted = (text: string | undefined, maxLength?: number): string =>
	text ? `"${oneLine(text, maxLength)}"` : "";

/** Unread failures other than the last outcome, which is shown anyway. */
export const earlierFailures = ({ failures = [], lastOutcomeAt }: Instance): FailedWork[] =>
	failures.filter(({ at }) => at !== lastOutcomeAt);

export function failuresNote(instance: Instance): string {
	const { length } = earlierFailures(instance);
	return length > 0 ? plural(length, "unread failure") : "";
}

/** The last answer, unless the instance has gone on to another task. */
export const currentAnswer = ({ activity = "idle", lastAnswer = "" }: Instance): string =>
	activity === "idle" ? oneLine(lastAnswer) : "";

const LIST_COLUMNS: Column<Instance & { branch: string }>[] = [
	{ heading: "LABEL", cell: (instance) => instance.branch + oneLine(nameOf(instance)), least: 16 },
	{ heading: "ID", cell: ({ id }) => shortId(id), drop: 1 },
	{ heading: "STATE", cell: paintState },
	{ heading: "LAST", cell: outcomeOf },
	{ heading: "MODEL", cell: ({ model }) => oneLine(model ?? "-"), drop: 4 },
	{ heading: "COST", cell: costOf, drop: 5 },
	{ heading: "AGE", cell: ({ createdAt }) => age(createdAt), drop: 2 },
	{
		heading: "DIRECTORY",
		cell: ({ origin, cwd, sandbox }) =>
			origin ? `${sandbox ? "sandbox" : "copy"} of ${shortPath(origin)}` : shortPath(cwd),
		least: 24,
		drop: 3,
	},
	{ heading: "WORK", cell: ({ work }) => workInWords(work), drop: 7 },
	{ heading: "TASK", cell: ({ task = "" }) => oneLine(task, 60), least: 10, drop: 6 },
	{
		heading: "NOTE",
		cell: (instance) =>
			oneLine([failuresNote(instance), whyOf(instance), currentAnswer(instance)].filter(Boolean).join("; "), 80),
		least: 12,
	},
];

/** What an agent started is shown under it. */
export function listView(instances: Instance[], hosted: RunningTask[] = []): string {
	const family = familyRows(
		instances,
		parentsOf(instances, ({ startedBy }) => startedBy),
	);
	const rows = [...family, ...hosted.map((task) => ({ ...taskRow(task), branch: "" }))];
	return fittedTable(
		LIST_COLUMNS,
		rows.map(({ instance, branch }) => ({ ...instance, branch })),
	);
}

const ENVIRONMENT_ORIGINS: Record<string, string> = {
	command: "the shell that started it",
	wake: "the shell that woke it",
	supervisor: "the supervisor",
};

function environmentOf({ environment }: Instance): string | undefined {
	if (!environment) return undefined;
	const { from, directory, at } = environment;
	return oneLine(`from ${ENVIRONMENT_ORIGINS[from] ?? from}${directory ? `, in ${directory}` : ""}, ${age(at)} ago`);
}

/** For an instance that has woken since `sinceMs` with the variables of a client, because its own were gone. */
export function environmentWarning(instance: Instance, sinceMs: number): string | undefined {
	const { environment, address, id } = instance;
	if (address !== id || environment?.from !== "wake" || Date.parse(environment.at) < sinceMs) return undefined;
	const name = shellWord(oneLine(nameOf(instance)));
	return `${name} woke with this shell's environment, because its own ended with the last supervisor. For another, run \`pi-fleet stop ${name}\`, then \`pi-fleet resume ${name}\` in the right shell.`;
}

export function failureView(failure: FailedWork, instance: Instance): string {
	const { id, task, kind, error = "", at, retryable } = failure;
	const name = nameOf(instance);
	// A landing's error ends with its remedy.
	const cause = isFailedLanding(failure) ? oneLine(addressCommands(error, name), 700) : oneLine(error, 200);
	const lines = [cause, retryable && retryCommand(instance, name, id)];
	const heading = `${oneLine(name)}: ${quoted(task, 80)} ${kind === "failed" ? kind : `was ${kind}`} ${age(at)} ago`;
	return [heading, ...lines.filter(Boolean)].join("\n  ");
}

export function statusView(instance: Instance): string {
	const { status, lastOutcomeAt, lastError, model, thinking, contextPercent, pid, agentPid } = instance;
	const why = whyOf(instance, 5_000);
	const facts: [string, string | false | undefined][] = [
		["label", oneLine(instance.label)],
		["id", instance.id],
		["machine", oneLine(instance.machine)],
		[
			"status",
			`${status === stateOf(instance) || instance.unreachableSince ? "" : `${status}, `}${paintState(instance)}${why && ` (${why})`}`,
		],
		[
			"last outcome",
			lastOutcomeAt && `${outcomeOf(instance)}, ${age(lastOutcomeAt)} ago${lastError ? `: ${oneLine(lastError)}` : ""}`,
		],
		["task", oneLine(instance.task ?? "")],
		["check", oneLine((instance.checking ?? instance.lastCheck)?.command ?? "")],
		["last answer", oneLine(instance.lastAnswer ?? "")],
		["work", workInWords(instance.work)],
		["kept awake by", oneLine(instance.keptAwakeBy?.join(", ") ?? "")],
		["model", model && oneLine(`${model}, thinking ${thinking ?? "default"}`)],
		[
			"at a quota",
			instance.fallbackModel ? oneLine(`falls back to ${instance.fallbackModel}`) : instance.waitForQuota && "waits",
		],
		["context", contextPercent !== undefined && `${contextPercent}% used`],
		["cost", costOf(instance)],
		...totalFacts(instance),
		["directory", oneLine(instance.cwd)],
		["sandbox", instance.sandbox && "yes"],
		["copy of", oneLine(instance.origin ?? "")],
		["environment", environmentOf(instance)],
		["session", oneLine(instance.sessionFile ?? "")],
		["session name", oneLine(instance.sessionName ?? "")],
		["parent", oneLine(instance.parent ?? "")],
		[
			"subagents",
			oneLine([...(instance.tasks ?? []).map(({ agent }) => agent), ...(instance.backgroundTasks ?? [])].join(", ")),
		],
		["processes", pid !== undefined && `${instance.sandbox ? "sandbox" : "Pi"} ${pid}, agent ${agentPid}`],
		["created", `${age(instance.createdAt)} ago`],
	];
	const rows = facts.flatMap(([name, value]) => (value ? [[paint("dim", name), value]] : []));
	return [
		columns(rows),
		...earlierFailures(instance).map((failure) => `\n${failureView(failure, instance)}`),
		...(instance.questions ?? []).map((question) => `\n${questionView(question, nameOf(instance))}`),
	].join("\n");
}

export function questionView(question: Question, label: string): string {
	const { title, message } = question;
	const lines = [message, ...answerCommands(question)].filter(Boolean).join("\n");
	return `${oneLine(label)} ${asks(question)}: ${oneLine(title)}\n${printable(lines).replace(/^/gm, "  ")}`;
}
