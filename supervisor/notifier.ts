import pLimit from "p-limit";
import * as z from "zod";
import { checkInWords } from "../protocol/check-in-words.ts";
import { type Instance, isOverBudget, type Question, REASON, silentSince, workInWords } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";
import { FORMAT_VERSION } from "../state/format.ts";
import { readJson, writeJson } from "../system/files.ts";
import { runCommand } from "../system/run-command.ts";
import { newsOfTotals } from "./budget/notice.ts";
import type { LocalFleet } from "./local/local-fleet.ts";
import type { Machines } from "./machines/machines.ts";

const TIMEOUT_MS = 30_000;
/** How long a notification waits for its instance's diffstat. */
const SUMMARY_MS = 5_000;
const MAX_WAITING = 256;

export type Notification = {
	event: "finished" | "failed" | "question" | "budget" | "stalled";
	summary: string;
	question?: Question;
};
/** `key` tells one occurrence from the next. */
type Occurrence = Notification & { key: string };

type News = Occurrence & { instance: Instance };

const Told = z.object({ told: z.record(z.string(), z.array(z.string())) });

/** What about an instance is worth a notification right now. A run that someone aborted or stopped is not. */
export function occurrences(instance: Instance): Occurrence[] {
	const {
		label,
		machine,
		status,
		reason,
		lastOutcome,
		lastOutcomeAt: key = "",
		lastError,
		detail,
		restartAt,
	} = instance;
	const say = (text: string) => oneLine(`${machine}:${label} ${text}`, 300);
	const found = (instance.questions ?? []).map(
		(question): Occurrence => ({
			key: question.id,
			event: "question",
			summary: say(`asks: ${question.title}`),
			question,
		}),
	);
	// A job with a check has one notification, at its end.
	if (isOverBudget(instance) && !instance.checking && !instance.lastCheck)
		found.push({ key: `budget ${instance.budget}`, event: "budget", summary: say("reached its budget") });
	// A subagent's answer is for its parent.
	if (lastOutcome === "answered" && !instance.subagent)
		found.push({ key, event: "finished", summary: say("finished") });
	if (
		lastOutcome === "failed" ||
		(lastOutcome === "interrupted" && status !== "stopping" && reason !== REASON.byRequest)
	) {
		found.push({
			key,
			event: "failed",
			summary: say(`${lastOutcome === "failed" ? "failed" : "was interrupted"}: ${lastError}`),
		});
	}
	// A failure that is older than the instance came with a move, and was told at the old address.
	for (const { at, kind, task, error } of instance.failures ?? []) {
		if (kind !== "aborted" && at >= instance.createdAt && !found.some((occurrence) => occurrence.key === at))
			found.push({ key: at, event: "failed", summary: say(`failed at "${oneLine(task, 80)}": ${error}`) });
	}
	if (status === "error" && !restartAt)
		found.push({ key: "error", event: "failed", summary: say(`${reason}: ${detail}`) });
	return found;
}

/** A run that has been silent for `seconds`, and each question that has been open for as long. */
export function stalls(instance: Instance, seconds: number, nowMs: number): Occurrence[] {
	const { label, machine, waitingOn, doing, questions = [] } = instance;
	const isOverdue = (at: string | undefined) => seconds > 0 && at && nowMs - Date.parse(at) >= seconds * 1000;
	const say = (text: string) => oneLine(`${machine}:${label} ${text}`, 300);
	const since = silentSince(instance);
	const found = questions
		.filter(({ askedAt }) => isOverdue(askedAt))
		.map(
			(question): Occurrence => ({
				key: `${question.id} again`,
				event: "question",
				summary: say(`still asks: ${question.title}`),
				question,
			}),
		);
	if (isOverdue(since))
		found.push({
			key: `stalled ${since}`,
			event: "stalled",
			summary: say(`has been silent for ${seconds} s in ${waitingOn ?? doing ?? "its run"}`),
		});
	return found;
}

/** Waits for the summary of the run that the news is about, and adds its task, answer and diffstat. */
async function withRunSummary({ key, ...news }: News, machines: Machines): Promise<object> {
	const { address, lastOutcomeAt } = news.instance;
	if (key !== lastOutcomeAt) return news;
	const patience = AbortSignal.timeout(SUMMARY_MS);
	try {
		for await (const _ of machines.feed.read(() => [], patience)) if (!machines.known(address)?.summarizing) break;
	} catch (error) {
		if (!patience.aborted) throw error;
	}
	const now = machines.known(address);
	const instance = now?.lastOutcomeAt === key ? now : news.instance;
	const { lastTask, lastAnswer, lastCheck, work } = instance;
	const facts = [
		lastTask && `task: ${oneLine(lastTask, 80)}`,
		lastAnswer && `answer: ${oneLine(lastAnswer, 120)}`,
		lastCheck && oneLine(checkInWords(lastCheck), 200),
		workInWords(work),
	];
	return { ...news, instance, summary: [news.summary, ...facts].filter(Boolean).join(" · ") };
}

/** Runs `notifyCommand` once for each occurrence on any machine, also for those that came while no supervisor ran. */
export class Notifier {
	readonly #fleet: LocalFleet;
	readonly #oneAtATime = pLimit(1);
	#told = new Map<string, string[]>();
	#stallSeconds = 0;
	/** The instances that are working or waiting, and so can stall with no change to announce it. */
	readonly #active = new Set<string>();

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	async follow(machines: Machines, signal: AbortSignal): Promise<void> {
		const stored = readJson(this.#fleet.paths.notified, Told)?.told;
		this.#told = new Map(Object.entries(stored ?? {}));
		// With no record of earlier notifications, stay quiet about whatever has already happened.
		let quiet = !stored;
		for await (const addresses of machines.feed.read(() => machines.addresses(), signal)) {
			this.#notice(addresses, machines, quiet);
			quiet = false;
		}
	}

	/** Apart from `follow`, whose variables would keep a description of every instance for as long as it waits. */
	#notice(addresses: string[], machines: Machines, quiet = false): void {
		const news = addresses.flatMap((address) => {
			const found = this.#newsOf(address, machines.known(address));
			return quiet ? [] : found;
		});
		if (news.length > 0 || quiet) this.#tell(news, machines);
	}

	/** Call regularly. */
	noticeStalls(machines: Machines): void {
		if (this.#active.size === 0) return;
		this.#stallSeconds = this.#fleet.config.stallAfterSeconds;
		if (this.#stallSeconds > 0) this.#notice([...this.#active], machines);
	}

	#newsOf(address: string, instance: Instance | undefined) {
		if ((instance?.activity ?? "idle") === "idle") this.#active.delete(address);
		else this.#active.add(address);
		const before = this.#told.get(address) ?? [];
		if (!instance) this.#told.delete(address);
		if (!instance) return [];
		const now = [...occurrences(instance), ...stalls(instance, this.#stallSeconds, Date.now())];
		// An outcome stays told for as long as it is the last, even once it is no longer worth telling.
		const ended = instance.status === "stopped" && instance.lastOutcomeAt ? [instance.lastOutcomeAt] : [];
		// So does a stall for as long as it lasts, though its machine is away or the setting has not been read yet.
		const lasting = before.filter(
			(key) => key === `stalled ${instance.lastEventAt}` || instance.questions?.some(({ id }) => key === `${id} again`),
		);
		this.#told.set(address, [...new Set([...now.map(({ key }) => key), ...ended, ...lasting])]);
		const news = now.filter(({ key }) => !before.includes(key)).map((occurrence) => ({ ...occurrence, instance }));
		return [...news, ...newsOfTotals(instance, this.#told)];
	}

	#tell(news: News[], machines: Machines): void {
		const { paths, log } = this.#fleet;
		try {
			const command = this.#fleet.config.notifyCommand;
			if (!command) return;
			for (const notification of news) {
				if (this.#oneAtATime.pendingCount >= MAX_WAITING) log.warn("dropped a notification: notifyCommand is too slow");
				else
					this.#oneAtATime(async () => this.#run(command, await withRunSummary(notification, machines))).catch((err) =>
						log.warn({ err }, "notifyCommand failed"),
					);
			}
			writeJson(
				paths.notified,
				{ formatVersion: FORMAT_VERSION, told: Object.fromEntries(this.#told) },
				{ durable: false },
			);
		} catch (err) {
			log.warn({ err }, "could not notify");
		}
	}

	async #run(command: string, notification: object): Promise<void> {
		const env = { ...process.env, PI_FLEET_DIR: this.#fleet.paths.dir };
		const input = `${JSON.stringify(notification)}\n`;
		const { failure, stderr } = await runCommand(command, { env, input, timeoutMs: TIMEOUT_MS });
		if (failure) throw new Error(`It ${failure}. ${stderr.slice(-1000)}`);
	}
}
