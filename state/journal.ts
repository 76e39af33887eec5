import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { Conversation, Exit } from "../protocol/api/agent.ts";
import { endedAs, Outcome } from "../protocol/instance.ts";
import { checkResultOf, JobState, PromptContent } from "../protocol/job.ts";
import { namesIn, readJson, writeJson } from "../system/files.ts";
import { FORMAT_VERSION } from "./format.ts";

const OUTCOMES_KEPT = 256;

/** The latest that an instance's agent wrote down. `answer` is the text of `conversation.outcome`. */
const AgentProgress = z.object({
	tag: z.string(),
	conversation: Conversation,
	answer: z.string(),
	exit: Exit.optional(),
});
export type AgentProgress = z.infer<typeof AgentProgress>;

const QueuedPrompt = PromptContent.extend({ commandId: z.string(), position: z.number() });
export type QueuedPrompt = z.infer<typeof QueuedPrompt>;

/**
 * What one instance has been asked and how it went, on disk. Its agent writes it, or the supervisor when it has none.
 *
 * A prompt is recorded as interrupted before Pi sees it, and corrected when it ends. Whatever dies in between,
 * what is left is true and prevents a second run, with no recovery step. A job that can be carried on has `job.json` too.
 */
export class Journal {
	readonly #dir: string;

	constructor(instanceDir: string) {
		this.#dir = instanceDir;
	}

	progress(): AgentProgress | undefined {
		return readJson(join(this.#dir, "progress.json"), AgentProgress);
	}

	saveProgress(progress: AgentProgress, options?: { durable: boolean }): void {
		writeJson(join(this.#dir, "progress.json"), { formatVersion: FORMAT_VERSION, ...progress }, options);
	}

	/** Whether the prompt was accepted. A damaged file still shows that much. */
	has(commandId: string): boolean {
		// A prompt gets its outcome before it leaves the queue, so in this order it cannot slip past.
		return existsSync(this.#file("queue", commandId)) || existsSync(this.#file("outcomes", commandId));
	}

	outcome(commandId: string): Outcome | undefined {
		return readJson(this.#file("outcomes", commandId), Outcome);
	}

	saveOutcome(commandId: string, outcome: Outcome): void {
		writeJson(this.#file("outcomes", commandId), outcome);
		rmSync(this.#file("queue", commandId), { force: true });
	}

	/** Oldest first. */
	queue(): QueuedPrompt[] {
		return namesIn(join(this.#dir, "queue"))
			.flatMap((name) => (name.endsWith(".json") && readJson(join(this.#dir, "queue", name), QueuedPrompt)) || [])
			.filter(({ commandId }) => !existsSync(this.#file("outcomes", commandId)))
			.sort((a, b) => a.position - b.position);
	}

	enqueue(prompt: QueuedPrompt): void {
		writeJson(this.#file("queue", prompt.commandId), prompt);
	}

	/** The job that an earlier agent left unfinished. Its file may have outlived its end by a moment. */
	job(): JobState | undefined {
		const job = readJson(join(this.#dir, "job.json"), JobState);
		return job && this.outcome(job.commandId)?.kind === "interrupted" ? job : undefined;
	}

	saveJob(job: JobState): void {
		writeJson(join(this.#dir, "job.json"), job);
	}

	/** Where the job keeps the files that it compares. */
	get jobObjects(): string {
		return join(this.#dir, "job-objects");
	}

	removeJob(): void {
		for (const path of [join(this.#dir, "job.json"), this.jobObjects]) rmSync(path, { force: true, recursive: true });
	}

	/** For when no Pi is coming to finish the job or to run what is queued. */
	abandonQueue(cause: string): void {
		const job = this.job();
		if (job) {
			const outcome = endedAs("interrupted", "The instance stopped before the job ended.", job.answer);
			this.saveOutcome(job.commandId, { ...outcome, check: job.rounds && checkResultOf(job.rounds) });
		}
		this.removeJob();
		for (const { commandId } of this.queue()) this.saveOutcome(commandId, endedAs("interrupted", cause));
	}

	forgetOldOutcomes(): void {
		const files = namesIn(join(this.#dir, "outcomes")).map((name) => join(this.#dir, "outcomes", name));
		if (files.length < 1.25 * OUTCOMES_KEPT) return;
		const newestFirst = files.map((file) => ({ file, at: statSync(file).mtimeMs })).sort((a, b) => b.at - a.at);
		for (const { file } of newestFirst.slice(OUTCOMES_KEPT)) rmSync(file);
	}

	#file(folder: "outcomes" | "queue", commandId: string): string {
		return join(this.#dir, folder, `${commandId}.json`);
	}
}
