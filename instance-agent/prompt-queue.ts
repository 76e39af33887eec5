import * as z from "zod";
import type { PiRecord } from "../pi/output.ts";
import { FleetError, messageOf } from "../protocol/errors.ts";
import { encodedLength } from "../protocol/image.ts";
import { endedAs, type Outcome, type PiResponse } from "../protocol/instance.ts";
import type { JobState } from "../protocol/job.ts";
import { MAX_MESSAGE_BYTES, MAX_QUEUED_PROMPTS, MIB } from "../protocol/limits.ts";
import type { QueuedPrompt } from "../state/journal.ts";
import type { Dialogs } from "./dialogs.ts";
import { Job, type JobServices, newJob } from "./job/job.ts";
import type { UnpromptedRun } from "./unprompted-run.ts";

export const INTERRUPTED = "Pi ended before the run did. The prompt was not sent again.";

const Accepted = z.object({ disposition: z.string() });
const Busy = z.object({ isStreaming: z.boolean() });
const PiQueues = z.object({ steering: z.array(z.string()), followUp: z.array(z.string()) });
const Notice = z.union([
	z.object({ method: z.literal("notify"), message: z.string(), notifyType: z.string().optional() }),
	z
		.object({ type: z.literal("extension_error"), event: z.literal("command"), error: z.string() })
		.transform(({ error }) => ({ message: error, notifyType: "error" })),
]);

/** Whether this response to a `prompt` means that a run is under way and will settle. */
export const startsRun = ({ command, success, data }: PiResponse): boolean =>
	command === "prompt" && success && Accepted.safeParse(data).data?.disposition !== "handled";

type Prompt = Omit<QueuedPrompt, "position">;
type Message = Pick<Prompt, "text" | "images">;
type Sent = { notices: z.infer<typeof Notice>[]; aborted: boolean; joinedRun?: boolean };
type Parts = JobServices & { dialogs: Dialogs; unprompted: UnpromptedRun };

/** Sends our prompts to Pi one job at a time. Pi's own follow-ups share one run, so they have no outcome of their own. */
export class PromptQueue {
	readonly #parts: Parts;
	readonly #waiting: QueuedPrompt[];
	readonly #sent = new Map<string, Sent>();
	/** Outcomes that could not be written to the journal. */
	readonly #unsaved = new Map<string, Outcome>();
	/** The job that is under way. */
	job: Job | undefined;
	/** The job's own prompt, and those that were steered into it. */
	#endWithJob: string[] = [];
	/** A job that an earlier agent left waits until Pi is ready. */
	#unstarted: Job | undefined;

	constructor(parts: Parts) {
		this.#parts = parts;
		this.#waiting = parts.journal.queue();
		const left = parts.journal.job();
		if (left) this.#unstarted = this.#open(left, false);
	}

	get waiting(): number {
		return this.#waiting.length;
	}

	get sending(): boolean {
		return this.#sent.size > 0;
	}

	/** Whether Pi would start a run now. */
	get #piIsFree(): boolean {
		const { pi, runs } = this.#parts;
		return pi.isQuiet && !this.sending && !runs.running && !runs.compacting;
	}

	isOpen(commandId: string): boolean {
		return this.#sent.has(commandId) || this.#waiting.some((prompt) => prompt.commandId === commandId);
	}

	/** While the prompt is open this is "interrupted", which is what a crash would leave. */
	outcome(commandId: string): Outcome | undefined {
		return this.#unsaved.get(commandId) ?? this.#parts.journal.outcome(commandId);
	}

	/** Returns how many runs are ahead of it. If this throws, the prompt was not accepted. */
	submit(prompt: Prompt, steer: boolean): number {
		if (steer || (this.#piIsFree && this.waiting === 0)) {
			this.#send(prompt, steer);
			return 0;
		}
		const size = [...this.#waiting, prompt].reduce(
			(sum, { text, images }) => sum + text.length + encodedLength(images),
			0,
		);
		if (this.waiting >= MAX_QUEUED_PROMPTS || size > MAX_MESSAGE_BYTES) {
			const limit = `${MAX_QUEUED_PROMPTS} prompts or ${MAX_MESSAGE_BYTES / MIB} MiB`;
			throw new FleetError("overloaded", `The instance's queue is at its limit of ${limit}.`);
		}
		const queued = { ...prompt, position: (this.#waiting.at(-1)?.position ?? 0) + 1 };
		this.#parts.journal.enqueue(queued);
		this.#waiting.push(queued);
		this.#parts.changed();
		return this.waiting;
	}

	/** Sends the next prompt, if Pi is free for it. */
	advance(): void {
		if (this.#unstarted) void this.#complete(this.#unstarted);
		const next = this.waiting > 0 && this.#piIsFree && this.#waiting.shift();
		if (!next) return;
		try {
			this.#send(next, false);
		} catch (error) {
			this.#finish(next.commandId, endedAs("failed", messageOf(error)));
		}
	}

	/** A slash command reports through notifications, and they are all the answer it has. */
	observe(event: PiRecord): void {
		this.job?.observe(event);
		const notice = this.sending && event.type.startsWith("extension_") && Notice.safeParse(event).data;
		if (notice) for (const { notices } of this.#sent.values()) if (notices.length < 100) notices.push(notice);
	}

	/** Drops what has not been sent, and returns its text. */
	dropWaiting(cause: string): string[] {
		const dropped = this.#waiting.splice(0);
		for (const { commandId } of dropped) this.#finish(commandId, endedAs("aborted", cause));
		return dropped.map(({ text }) => text);
	}

	/** Ends the current run, and returns the text of everything queued, here and in Pi. None of it runs later. */
	async abort(cause?: string): Promise<string[]> {
		const dropped = this.dropWaiting(cause ?? "It was dropped from the queue before it ran.");
		for (const sent of this.#sent.values()) sent.aborted = true;
		this.job?.abort(cause);
		if (this.#parts.runs.running) this.#parts.runs.abortCause = cause;
		return [...(await this.#interruptPi()), ...dropped];
	}

	#interruptPi(): Promise<string[]> {
		const { pi, dialogs } = this.#parts;
		return dialogs.dismissDuring(async () => {
			const [queues] = await Promise.all(["clear_queue", "abort_bash", "abort"].map((type) => pi.ask({ type })));
			return Object.values(PiQueues.parse(queues)).flat();
		});
	}

	#send(prompt: Prompt, steer: boolean): void {
		const { commandId, ifOk } = prompt;
		const { runs, journal, unprompted, changed } = this.#parts;
		if (ifOk && (runs.last?.kind ?? "answered") !== "answered") {
			this.#finish(commandId, endedAs("aborted", "It was not sent, because the run before it did not succeed."));
			return;
		}
		journal.saveOutcome(commandId, endedAs("interrupted", INTERRUPTED));
		if (this.job) void this.#steerJob(prompt, this.job);
		else void this.#complete(this.#open(newJob(prompt, unprompted.handOver()), steer));
		changed();
	}

	#open(state: JobState, steer: boolean): Job {
		const sent = this.#markSent(state.commandId);
		this.#endWithJob = [state.commandId];
		this.job = new Job(state, this.#parts, (text, images) => this.#runOrInterrupt({ text, images }, steer, sent));
		return this.job;
	}

	async #complete(job: Job): Promise<void> {
		const { runs, journal, changed } = this.#parts;
		this.#unstarted = undefined;
		const outcome = await job.run();
		if (!outcome) return;
		this.job = undefined;
		// A slash command can end beside a run that is not its own.
		if (!runs.running) runs.last = outcome;
		for (const commandId of this.#endWithJob) this.#store(commandId, outcome);
		if (job.isStored) journal.removeJob();
		changed();
	}

	async #steerJob({ commandId, ...message }: Prompt, job: Job): Promise<void> {
		const sent = this.#markSent(commandId);
		const outcome = await this.#runOrInterrupt(message, true, sent);
		if (this.job === job && sent.joinedRun) this.#endWithJob.push(commandId);
		else this.#finish(commandId, outcome);
	}

	#markSent(commandId: string): Sent {
		const sent = { notices: [], aborted: false };
		this.#sent.set(commandId, sent);
		return sent;
	}

	#runOrInterrupt(message: Message, steer: boolean, sent: Sent): Promise<Outcome> {
		return this.#run(message, steer, sent).catch((error) => {
			this.#parts.log(`A prompt was interrupted: ${messageOf(error)}\n`);
			return endedAs("interrupted", INTERRUPTED);
		});
	}

	async #run({ text, images }: Message, steer: boolean, sent: Sent): Promise<Outcome> {
		const { pi, runs } = this.#parts;
		const before = { running: runs.running, outcome: runs.last };
		// An extension can start a run at any moment. A follow-up then joins that run instead of being refused.
		const command = {
			type: "prompt",
			message: text,
			images: images?.map((image) => ({ type: "image", ...image })),
			streamingBehavior: steer ? "steer" : "followUp",
		};
		let { response, run } = await pi.request(command, (response) => {
			if (startsRun(response)) runs.expectPrompt();
			return { response, run: startsRun(response) && runs.join() };
		});
		if (!response.success) return this.#outsideRun(endedAs("failed", response.error));

		if (!run && !before.running) {
			// A slash command: it may have started a run, and may have waited for it.
			const streaming = ({ data }: PiResponse) => runs.running || Busy.safeParse(data).data?.isStreaming;
			({ run } = await pi.request({ type: "get_state" }, (state) => ({
				run: Boolean(streaming(state)) && runs.join(),
			})));
			if (!run && runs.last && runs.last !== before.outcome) return runs.last;
		}
		if (!run) return this.#outsideRun(outcomeOfCommand(sent));
		sent.joinedRun = true;
		// An abort that came while Pi was still preparing this run found nothing to end.
		if (sent.aborted) await this.#interruptPi();
		return run;
	}

	#outsideRun(outcome: Outcome): Outcome {
		if (!this.#parts.runs.running) this.#parts.runs.conclude(outcome);
		return outcome;
	}

	#finish(commandId: string, outcome: Outcome): void {
		this.#store(commandId, outcome);
		this.#parts.changed();
	}

	#store(commandId: string, outcome: Outcome): void {
		try {
			this.#parts.journal.saveOutcome(commandId, outcome);
			this.#parts.journal.forgetOldOutcomes();
		} catch (error) {
			this.#unsaved.set(commandId, outcome);
			this.#parts.log(`${messageOf(error)}\n`);
		}
		this.#sent.delete(commandId);
	}
}

function outcomeOfCommand({ notices, aborted }: Sent): Outcome {
	const said = (errors: boolean) =>
		notices.flatMap(({ message, notifyType }) => ((notifyType === "error") === errors ? message : [])).join("\n");
	if (aborted) return endedAs("aborted", undefined, said(false));
	return said(true) ? endedAs("failed", said(true), said(false)) : endedAs("answered", undefined, said(false));
}
