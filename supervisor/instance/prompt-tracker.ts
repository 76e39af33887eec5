import type { MovedFailure } from "../../protocol/api/transfer.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { endedAs, isOverBudget, type KeptFailure, type Outcome, REASON } from "../../protocol/instance.ts";
import { childCostOf } from "../../protocol/instance-spec.ts";
import type { MovedJob } from "../../protocol/job.ts";
import { firstLine, oneLine, taskLineOf } from "../../protocol/text.ts";
import type { JobLog } from "../../state/job-log.ts";
import { PromptTexts, type SentPrompt } from "../../state/prompt-texts.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { afterMove } from "../../workspace/check/rounds.ts";
import type { ManagedInstance } from "./managed-instance.ts";
import { heldForMove, reach } from "./reach.ts";

const FAILURES_KEPT = 100;
const UNREAD_RUNS_KEPT = 100;

type OpenPrompt = { task: string; steer: boolean; keepIfDropped: boolean };

/** Waits for a prompt to end. Resolves undefined if an instance at rest has no record of it. */
export const outcomeOf = (
	instance: ManagedInstance,
	commandId: string,
	signal: AbortSignal,
): Promise<Outcome | undefined> =>
	reach(instance, signal, {
		use: (agent) => agent.call("outcome", { commandId }, signal),
		async atRest() {
			if (instance.removed) return endedAs("interrupted", "The instance was removed.");
			if (await heldForMove(instance, signal)) return outcomeOf(instance, commandId, signal);
			if (instance.record.movedPrompts?.includes(commandId)) instance.requireHere();
			return instance.journal.outcome(commandId);
		},
	});

/**
 * Follows each prompt of one instance to its end, and keeps those that fail, so that a later success hides none.
 * The next supervisor carries on from the files, and so also learns of failures from while none ran.
 */
export class PromptTracker {
	/** The first lines of the last prompt that ended, and of its answer. */
	lastEnded: InstanceRecord["lastRun"];
	readonly #instance: ManagedInstance;
	readonly #texts: PromptTexts;
	readonly #jobLog: JobLog;
	/** Oldest first. */
	readonly #open = new Map<string, OpenPrompt>();

	constructor(instance: ManagedInstance, instanceDir: string, jobLog: JobLog) {
		this.#jobLog = jobLog;
		this.#instance = instance;
		this.#texts = new PromptTexts(instanceDir);
	}

	/** The first line of the prompt that is running, or else of the last one. */
	get task(): string | undefined {
		return this.#open.values().next().value?.task ?? this.#instance.record.task;
	}

	recover(): void {
		const open = this.#texts.ids().filter((id) => !this.#failures.some((failure) => failure.id === id));
		const prompts = open.flatMap((id) => this.#texts.read(id) ?? []).sort((a, b) => a.sentAtMs - b.sentAtMs);
		for (const prompt of prompts) void this.#follow(prompt.commandId, this.#add(prompt));
	}

	/** Runs `submit`, and follows the prompt if the instance accepts it. */
	async track<T>(prompt: Omit<SentPrompt, "sentAtMs">, submit: () => Promise<T>): Promise<T> {
		const { commandId } = prompt;
		const { journal, log } = this.#instance;
		if (journal.has(commandId)) return submit();
		const open = this.#add(prompt);
		try {
			this.#texts.save({ ...prompt, sentAtMs: Date.now() });
		} catch (err) {
			log.warn({ err }, "could not keep a prompt's text for retry");
		}
		try {
			return await submit();
		} finally {
			if (journal.has(commandId)) void this.#follow(commandId, open);
			else this.#forget(commandId, open);
		}
	}

	/** Records how a prompt ended. Only the first call for a prompt counts. */
	ended(commandId: string, outcome: Outcome): void {
		const open = this.#open.get(commandId);
		const { record, conversation, removed } = this.#instance;
		if (!open || removed) return;
		const { task } = open;
		const { kind, error } = outcome;
		const isRunning = open.steer || conversation.outcome?.at !== this.lastEnded?.at;
		// A killed agent leaves two records of one interruption, with different times.
		const at =
			kind === "interrupted" && isRunning && conversation.outcome?.kind === kind ? conversation.outcome.at : outcome.at;
		const joinedAnotherRun = open.steer && at === this.lastEnded?.at;
		const wasQueued = kind === "aborted" && !open.steer && !outcome.usage && at !== conversation.outcome?.at;
		// `abort` lists what it drops. Nobody chose to lose those that a stop, a move or `--if-ok` drops, so they are kept.
		const wasDropped = wasQueued && (record.status !== "online" || open.keepIfDropped);
		const isBehindAnother = wasQueued && this.#open.keys().next().value !== commandId;
		const failed =
			kind === "aborted"
				? wasDropped || isOverBudget({ cost: conversation.cost + childCostOf(record), budget: record.budget })
				: kind !== "answered";
		this.#open.delete(commandId);
		if (failed && !joinedAnotherRun) {
			const read = kind === "interrupted" && record.reason === REASON.byRequest;
			this.addFailure({
				id: commandId,
				task,
				kind,
				error,
				at,
				retryable: true,
				read,
				...(wasDropped && { skipped: true }),
			});
		} else this.#texts.remove(commandId);
		if (!joinedAnotherRun && (wasDropped || !wasQueued)) {
			const { text, ...ending } = outcome;
			const usage = outcome.usage ?? (at === conversation.outcome?.at ? conversation.outcome.usage : undefined);
			const entry = { instanceId: record.id, label: record.label, commandId, task, answer: firstLine(text) };
			this.#jobLog.append({ ...entry, ...ending, error: error?.slice(0, 500), at, usage });
		}
		if (joinedAnotherRun || wasDropped || isBehindAnother) return;
		this.lastEnded = { at, task, answer: firstLine(outcome.text) };
		this.#instance.annotate({ task, unreadRuns: [...this.#unreadRuns, { commandId, at }].slice(-UNREAD_RUNS_KEPT) });
	}

	/** Keeps for `retry` the prompts that are queued now, even if an abort drops them. */
	keepQueued(): void {
		for (const { commandId } of this.#instance.journal.queue()) {
			const open = this.#open.get(commandId);
			if (open) open.keepIfDropped = true;
		}
	}

	wasSkipped(commandId: string): boolean {
		return this.#failures.some(({ id, skipped }) => skipped && id === commandId);
	}

	oldestUnread(): Outcome | undefined {
		for (const { commandId, at } of this.#unreadRuns) {
			const outcome = this.#instance.journal.outcome(commandId);
			if (outcome) return { ...outcome, at };
		}
		return undefined;
	}

	addFailure(failure: KeptFailure): void {
		const failures = [...this.#failures, { ...failure, error: failure.error?.slice(0, 500) }];
		const excess = failures.length > FAILURES_KEPT ? (failures.find(({ read }) => read) ?? failures[0]) : undefined;
		if (excess) this.#texts.remove(excess.id);
		this.#instance.annotate({ failures: failures.filter((one) => one !== excess) });
	}

	markFailuresRead(isRead: (failure: KeptFailure) => boolean): void {
		if (!this.#failures.some((failure) => !failure.read && isRead(failure))) return;
		this.#instance.annotate({ failures: this.#failures.map((one) => (isRead(one) ? { ...one, read: true } : one)) });
	}

	/** The latest failed prompt whose id starts with `idStart`. */
	failedPrompt(idStart = ""): SentPrompt {
		const failure = this.#failures.findLast(({ id, retryable }) => retryable && id.startsWith(idStart));
		const prompt = failure && this.#texts.read(failure.id);
		if (prompt) return prompt;
		const which = idStart && ` "${oneLine(idStart, 64)}"`;
		throw new FleetError("nothing_to_retry", `${this.#instance.name} has no failed prompt${which}.`);
	}

	removeFailure(id: string): void {
		this.#texts.remove(id);
		this.#instance.annotate({ failures: this.#failures.filter((failure) => failure.id !== id) });
	}

	*failuresToMove(): Generator<MovedFailure> {
		for (const failure of this.#failures) {
			const { text, images, until } = this.#texts.read(failure.id) ?? {};
			yield { ...failure, text, images, until };
		}
	}

	/** Takes over a failure from the machine that the instance has left. A repeat changes nothing. */
	adoptFailure({ text, images, until, ...failure }: MovedFailure): void {
		if (this.#failures.some(({ id }) => id === failure.id)) return;
		if (text !== undefined)
			this.#texts.save({ commandId: failure.id, text, images, until, steer: false, sentAtMs: Date.now() });
		this.addFailure({ ...failure, task: firstLine(failure.task), retryable: text !== undefined });
	}

	/** The job that the instance's agent has left for a move, with the queue behind it. */
	jobToMove(): MovedJob | undefined {
		const { journal } = this.#instance;
		const state = journal.job();
		const { text = "", images } = (state && this.#texts.read(state.commandId)) ?? {};
		return state && { state, text, images, queue: journal.queue() };
	}

	/** Stores a job that has arrived, for the instance's first agent. Call `recover` once that has started. */
	adoptJob({ state, text, images, queue }: MovedJob): void {
		const { journal } = this.#instance;
		const { commandId, rounds } = state;
		journal.saveOutcome(commandId, endedAs("interrupted", "The instance stopped before the job ended."));
		journal.saveJob({ ...state, rounds: rounds && afterMove(rounds) });
		for (const [position, prompt] of queue.entries()) journal.enqueue({ ...prompt, position });
		const prompts = [{ commandId, text, images, until: rounds?.until }, ...queue];
		for (const [at, prompt] of prompts.entries())
			this.#texts.save({ ...prompt, steer: false, sentAtMs: Date.now() - prompts.length + at });
	}

	removeAllFailures(): void {
		for (const { id } of this.#failures) this.removeFailure(id);
	}

	get #unreadRuns() {
		const { unreadRuns = [], readAt = "" } = this.#instance.record;
		return unreadRuns.filter(({ at }) => at > readAt).sort((a, b) => a.at.localeCompare(b.at));
	}

	get #failures(): KeptFailure[] {
		return this.#instance.record.failures ?? [];
	}

	#add({ commandId, text, steer, ifOk }: Omit<SentPrompt, "sentAtMs">): OpenPrompt {
		const task = this.#instance.record.subagent ? taskLineOf(text) : firstLine(text);
		const open = { task, steer, keepIfDropped: Boolean(ifOk) };
		this.#open.set(commandId, open);
		return open;
	}

	/** Leaves the prompt alone if a repeated request has added it again since. */
	#forget(commandId: string, open: OpenPrompt): void {
		if (this.#open.get(commandId) !== open) return;
		this.#open.delete(commandId);
		this.#texts.remove(commandId);
	}

	async #follow(commandId: string, open: OpenPrompt): Promise<void> {
		try {
			const outcome = await outcomeOf(this.#instance, commandId, new AbortController().signal).catch((error) => {
				if (!hasCode(error, "outcome_unknown", "moved")) throw error;
			});
			if (outcome) this.ended(commandId, outcome);
			else this.#forget(commandId, open);
		} catch (err) {
			this.#open.delete(commandId);
			this.#instance.log.warn({ err, commandId }, "could not follow a prompt to its end");
		}
	}
}
