import { homedir } from "node:os";
import { type Instance, isOverBudget, type Question, REASON } from "../../protocol/instance.ts";
import { dollars, oneLine, printable } from "../../protocol/text.ts";
import { paint } from "../output.ts";
import { age, columns, table } from "./table.ts";

/** A working instance that has been silent for this long says so in `list`. */
const QUIET_MS = 30_000;
const HOME = homedir();

export const shortId = (id: string): string => id.slice(0, 8);
const shortPath = (path: string): string =>
	oneLine(path === HOME || path.startsWith(`${HOME}/`) ? `~${path.slice(HOME.length)}` : path);

/** The address that a person would type. */
export const nameOf = ({ id, address, machine, label }: Instance): string =>
	address === id ? label : `${machine}:${label}`;

/** One word for what it is doing. */
export function stateOf({ status, activity, reason, unreachableSince }: Instance): string {
	if (unreachableSince) return "unreachable";
	if (status === "online") return activity ?? status;
	return reason === REASON.asleep && status === "stopped" ? reason : status;
}

const STATE_COLOURS: Record<string, "cyan" | "yellow" | "red" | "green"> = {
	working: "cyan",
	waiting: "yellow",
	error: "red",
	unreachable: "red",
	idle: "green",
};
export const paintState = (instance: Instance): string =>
	paint(STATE_COLOURS[stateOf(instance)] ?? "dim", stateOf(instance));

/** Why it is in that state, on one line. */
export function whyOf(instance: Instance, quietMs = QUIET_MS): string {
	const { questions, doing, queued, lastEventAt, reason, detail, restartAt } = instance;
	if (instance.unreachableSince)
		return `last seen ${age(instance.unreachableSince)} ago, ${stateOf({ ...instance, unreachableSince: undefined })}`;
	if (questions?.[0]) return oneLine(`asks: ${questions[0].title}`);
	if (instance.activity === "working") {
		const quiet = lastEventAt && Date.now() - Date.parse(lastEventAt) >= quietMs && `silent for ${age(lastEventAt)}`;
		return oneLine([doing, quiet, queued && `${queued} queued`].filter(Boolean).join(", "));
	}
	if (isOverBudget(instance) && !detail) return "budget reached";
	if (instance.moving || instance.movedTo) return oneLine(`${reason} ${detail}`);
	return oneLine([reason !== REASON.asleep && reason, restartAt && "restarting", detail].filter(Boolean).join(": "));
}

/** A star marks an outcome that nobody has read. */
export function outcomeOf({ lastOutcome, unread }: Instance): string {
	if (!lastOutcome) return "-";
	const colour = lastOutcome === "answered" ? "green" : lastOutcome === "aborted" ? "yellow" : "red";
	return unread ? paint(["bold", colour], `${lastOutcome}*`) : paint(colour, lastOutcome);
}

export const costOf = ({ cost, budget }: Instance): string =>
	dollars(cost) + (budget === undefined ? "" : `/${dollars(budget)}`);

export function listView(instances: Instance[]): string {
	return table(
		["LABEL", "ID", "STATE", "LAST", "MODEL", "COST", "AGE", "DIRECTORY", "NOTE"],
		instances.map((instance) => [
			oneLine(nameOf(instance)),
			shortId(instance.id),
			paintState(instance),
			outcomeOf(instance),
			oneLine(instance.model ?? "-"),
			costOf(instance),
			age(instance.createdAt),
			instance.origin ? `copy of ${shortPath(instance.origin)}` : shortPath(instance.cwd),
			oneLine(whyOf(instance), 60),
		]),
	);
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
		["kept awake by", oneLine(instance.keptAwakeBy?.join(", ") ?? "")],
		["model", model && oneLine(`${model}, thinking ${thinking ?? "default"}`)],
		["context", contextPercent !== undefined && `${contextPercent}% used`],
		["cost", costOf(instance)],
		["directory", oneLine(instance.cwd)],
		["copy of", oneLine(instance.origin ?? "")],
		["session", oneLine(instance.sessionFile ?? "")],
		["session name", oneLine(instance.sessionName ?? "")],
		["parent", oneLine(instance.parent ?? "")],
		["processes", pid !== undefined && `Pi ${pid}, agent ${agentPid}`],
		["created", `${age(instance.createdAt)} ago`],
	];
	const rows = facts.flatMap(([name, value]) => (value ? [[paint("dim", name), value]] : []));
	return [
		columns(rows),
		...(instance.questions ?? []).map((question) => `\n${questionView(question, nameOf(instance))}`),
	].join("\n");
}

export function questionView({ id, method, title, message, options }: Question, label: string): string {
	const how =
		method === "confirm"
			? "--yes | --no"
			: options
				? options.map((option) => JSON.stringify(option)).join(" | ")
				: "TEXT";
	const lines = [message, `pi-fleet answer ${shortId(id)} ${how} | --cancel`].filter(Boolean).join("\n");
	return `${oneLine(label)} asks: ${oneLine(title)}\n${printable(lines).replace(/^/gm, "  ")}`;
}
