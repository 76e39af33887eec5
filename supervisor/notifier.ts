import pLimit from "p-limit";
import * as z from "zod";
import { type Instance, isOverBudget, type Question, REASON } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";
import { FORMAT_VERSION } from "../state/format.ts";
import { readJson, writeJson } from "../system/files.ts";
import { runCommand } from "../system/run-command.ts";
import type { LocalFleet } from "./local/local-fleet.ts";
import type { Machines } from "./machines/machines.ts";

const TIMEOUT_MS = 30_000;
const MAX_WAITING = 256;

export type Notification = {
	event: "finished" | "failed" | "question" | "budget";
	summary: string;
	question?: Question;
};
/** `key` tells one occurrence from the next. */
type Occurrence = Notification & { key: string };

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
	if (isOverBudget(instance))
		found.push({ key: `budget ${instance.budget}`, event: "budget", summary: say("reached its budget") });
	if (lastOutcome === "answered") found.push({ key, event: "finished", summary: say("finished") });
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
	if (status === "error" && !restartAt)
		found.push({ key: "error", event: "failed", summary: say(`${reason}: ${detail}`) });
	return found;
}

/** Runs `notifyCommand` once for each occurrence on any machine, also for those that came while no supervisor ran. */
export class Notifier {
	readonly #fleet: LocalFleet;
	readonly #oneAtATime = pLimit(1);
	#told = new Map<string, string[]>();

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	async follow(machines: Machines, signal: AbortSignal): Promise<void> {
		const stored = readJson(this.#fleet.paths.notified, Told)?.told;
		this.#told = new Map(Object.entries(stored ?? {}));
		// With no record of what was told, what is already there is old news.
		let quiet = !stored;
		for await (const addresses of machines.feed.read(() => machines.addresses(), signal)) {
			const news = addresses.flatMap((address) => this.#newsOf(address, machines.known(address)));
			if (news.length > 0 || quiet) this.#tell(quiet ? [] : news);
			quiet = false;
		}
	}

	#newsOf(address: string, instance: Instance | undefined) {
		const before = this.#told.get(address) ?? [];
		if (!instance) this.#told.delete(address);
		if (!instance) return [];
		const now = occurrences(instance);
		// An outcome stays told for as long as it is the last, even once it is no longer worth telling.
		const ended = instance.status === "stopped" && instance.lastOutcomeAt ? [instance.lastOutcomeAt] : [];
		this.#told.set(address, [...now.map(({ key }) => key), ...ended]);
		return now
			.filter(({ key }) => !before.includes(key))
			.map(({ key: _, ...notification }) => ({ ...notification, instance }));
	}

	#tell(news: object[]): void {
		const { paths, log } = this.#fleet;
		try {
			const command = this.#fleet.config.notifyCommand;
			if (!command) return;
			for (const notification of news) {
				if (this.#oneAtATime.pendingCount >= MAX_WAITING) log.warn("dropped a notification: notifyCommand is too slow");
				else
					this.#oneAtATime(() => this.#run(command, notification)).catch((err) =>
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
