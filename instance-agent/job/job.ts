import { Message } from "../../pi/messages.ts";
import type { PiRecord } from "../../pi/output.ts";
import { type ErrorResponse, type ProviderFailure, passingFailure } from "../../pi/provider-failure.ts";
import { UsageMeter } from "../../pi/usage.ts";
import type { Condition } from "../../protocol/condition.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { PromptImages } from "../../protocol/image.ts";
import { endedAs, type Outcome } from "../../protocol/instance.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import { checkResultOf, type JobState, type JobUsage } from "../../protocol/job.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Journal, QueuedPrompt } from "../../state/journal.ts";
import {
	type CheckPlace,
	checkRound,
	noRoundsYet,
	progressOf,
	withChanges,
	withFilesAtStart,
} from "../../workspace/check/rounds.ts";
import type { LiveSession } from "../live-session.ts";
import type { PiProcess } from "../pi-process.ts";
import type { RunTracker } from "../run-tracker.ts";
import type { Spend } from "../spend.ts";
import { planWait } from "./outage.ts";
import { addCharge, type Tally, usageOf } from "./tally.ts";

/** A wait looks at the clock this often, because one long timer would stand still while the machine sleeps. */
const CLOCK_MS = 500;
const MAX_INTERRUPTIONS = 10;

const CARRY_ON = "Continue the task from where you were.";
const AFTER_CRASH = `Your run was cut off by a restart, and a tool call may have taken effect in part. ${CARRY_ON}`;

export type JobServices = {
	pi: PiProcess;
	runs: RunTracker;
	spend: Spend;
	session: LiveSession;
	journal: Journal;
	/** `resume` changes these while the job runs. */
	spec: Pick<InstanceSpec, "waitForQuota" | "fallbackModel">;
	checkPlace(signal: AbortSignal): CheckPlace;
	/** Is notified after each call of `changed`. */
	changes: Condition;
	changed(): void;
	/** Tells whoever is watching. The model does not see it. */
	announce(text: string): void;
	log(text: string): void;
};

type Send = (message: string, images?: PromptImages) => Promise<Outcome>;

/** Each step either ends the job, or sets the next step. */
type StepResult = Promise<Outcome | undefined>;

export const newJob = ({ commandId, text, images, until }: Omit<QueuedPrompt, "position">, tally: Tally): JobState => ({
	commandId,
	prompt: text,
	images,
	...tally,
	step: "sending",
	answer: "",
	interruptions: 0,
	rounds: until && noRoundsYet(until),
});

/**
 * Takes one prompt to its outcome, through as many runs, checks and waits as that needs.
 *
 * A job with a check, or one that has met an outage, stores each step before it takes it. After a crash the next agent
 * repeats a check or goes on waiting. It never repeats a message: a model that was cut off is only told to continue.
 */
export class Job {
	/** The instance's last outcome stays this one until the job has ended. */
	readonly outcomeBefore: Outcome | undefined;
	readonly #services: JobServices;
	readonly #send: Send;
	readonly #over = new AbortController();
	readonly #meter = new UsageMeter(() => undefined);
	#state: JobState;
	/** What the model is told next. */
	#message: string | undefined;
	#failure: Omit<ProviderFailure, "error"> = {};
	/** Whether what the latest run changed is on record. */
	#hasNotedChanges = false;
	#abortedAs: Outcome | undefined;

	constructor(state: JobState, services: JobServices, send: Send) {
		this.#state = state;
		this.#services = services;
		this.#send = send;
		this.outcomeBefore = services.runs.last;
	}

	get isStored(): boolean {
		return this.#state.rounds !== undefined || this.#state.step !== "sending";
	}

	/** Whether it is running its check, or waiting for subagents or the provider, with Pi idle. */
	get isBetweenRuns(): boolean {
		return ["check", "wait"].includes(this.#state.step) && !this.#services.runs.running;
	}

	/** Whether its stored state is all that another machine needs. */
	get canMove(): boolean {
		return this.isBetweenRuns && this.#hasNotedChanges;
	}

	get usage(): JobUsage {
		const { spend, session } = this.#services;
		return usageOf(this.#state, spend.cost, session.facts.model);
	}

	get progress() {
		const { step, rounds, outage } = this.#state;
		const checking = rounds && progressOf(rounds);
		if (!this.isBetweenRuns) return { checking };
		if (step === "wait" && outage)
			return { checking, doing: `waiting for ${outage.of}`, resumeAt: new Date(outage.resumeAtMs).toISOString() };
		const { awaitedSubagents } = this.#services.runs;
		if (awaitedSubagents)
			return { checking, doing: "waiting for subagents", waitingOn: `subagents: ${oneLine(awaitedSubagents, 200)}` };
		return { checking, doing: "running the check", waitingOn: `the check: ${oneLine(checking?.command ?? "", 200)}` };
	}

	/** Resolves undefined if the job is left to the next agent. */
	async run(): Promise<Outcome | undefined> {
		const steps = {
			sending: () => this.#begin(),
			model: () => this.#continueRun(),
			check: () => this.#check(),
			wait: () => this.#wait(),
		};
		let ending: Outcome | undefined;
		try {
			while (!ending) {
				this.#over.signal.throwIfAborted();
				ending = await steps[this.#state.step]();
			}
		} catch (error) {
			if (this.#over.signal.aborted && !this.#abortedAs) return undefined;
			ending = this.#abortedAs ?? endedAs("failed", messageOf(error), this.#state.answer);
		}
		return this.#conclude(ending);
	}

	/** Ends a check or a wait. Ending a run is the caller's part. */
	abort(cause: string | undefined): void {
		this.#abortedAs ??= endedAs("aborted", cause, this.#state.answer);
		this.#over.abort();
	}

	/** For an agent that is ending. The stored step stays as it is. */
	leave(): void {
		if (this.isStored) this.#over.abort();
	}

	/** Ends the wait for the provider now. A model that the user has chosen meanwhile stays after the job. */
	tryAgain({ modelChosen }: { modelChosen: boolean }): void {
		const { outage, fallback, step } = this.#state;
		if (step === "wait" && outage)
			this.#save({ outage: { ...outage, resumeAtMs: Date.now() }, fallback: modelChosen ? undefined : fallback });
	}

	observeErrorResponse(response: ErrorResponse): void {
		this.#failure.response = response;
	}

	observe(event: PiRecord): void {
		addCharge(this.#state, this.#meter.observe(event));
		if (event.type === "turn_start") this.#failure = {};
		if (event.type === "auto_retry_end") this.#failure.retriedByPi = event.success === false;
		const message = event.type === "message_end" && this.isStored && Message.safeParse(event.message).data;
		if (!message) return;
		if (message.role === "user" && this.#state.step === "sending" && !this.#state.prompt) this.#save({ step: "model" });
		const answered = message.role === "assistant" && !["error", "aborted"].includes(message.stopReason ?? "");
		if (answered && this.#state.outage) this.#save({ outage: undefined });
	}

	async #begin(): StepResult {
		const { prompt, images, rounds } = this.#state;
		if (prompt === undefined) return endedAs("interrupted", "Pi ended as the prompt was sent. It was not sent again.");
		if (rounds) {
			this.#save({});
			const withFiles = await withFilesAtStart(rounds, this.#checkPlace);
			this.#over.signal.throwIfAborted();
			this.#save({ rounds: withFiles, prompt: undefined, images: undefined });
		}
		this.#state = { ...this.#state, prompt: undefined, images: undefined };
		return this.#afterRun(await this.#send(prompt, images));
	}

	async #continueRun(): StepResult {
		const { changes, pi, runs } = this.#services;
		if (this.#message === undefined) {
			const interruptions = this.#state.interruptions + 1;
			if (interruptions > MAX_INTERRUPTIONS)
				return endedAs("interrupted", `Its run was cut off ${interruptions} times in a row.`);
			this.#save({ interruptions });
		}
		const message = this.#message ?? AFTER_CRASH;
		this.#message = undefined;
		await changes.until(() => pi.isQuiet && !runs.compacting, this.#over.signal);
		return this.#afterRun(await this.#send(message));
	}

	async #afterRun(outcome: Outcome): StepResult {
		const { rounds } = this.#state;
		this.#hasNotedChanges = false;
		if (!this.#abortedAs) this.#over.signal.throwIfAborted();
		if (outcome.kind === "failed" && !this.#abortedAs) return this.#afterFailure(outcome);
		if (outcome.kind !== "answered" || !rounds) return outcome;
		return this.#save({ step: "check", answer: outcome.text, interruptions: 0 });
	}

	async #afterFailure(outcome: Outcome): StepResult {
		const { spec, session, pi, announce } = this.#services;
		const { error = "" } = outcome;
		const waits = spec.waitForQuota || spec.fallbackModel || this.#state.rounds;
		const passing = waits && passingFailure({ ...this.#failure, error }, Date.now());
		if (!passing) return outcome;
		const { model: from = "", thinking } = session.facts;
		const to = spec.fallbackModel && (await session.switchModel(pi, spec.fallbackModel));
		if (to && to !== from) {
			const fallback = { from, thinking, ...this.#state.fallback, to };
			this.#message = `${from} failed (${oneLine(error, 200)}), so ${to} takes over. ${CARRY_ON}`;
			return this.#save({ step: "model", fallback });
		}
		const plan = planWait(passing, this.#state.outage, Date.now(), Math.random());
		if (plan.action === "give_up") return { ...outcome, error: `${plan.reason} ${error}` };
		this.#save({ step: "wait", outage: plan.outage, answer: outcome.text, interruptions: 0 });
		return void announce(`Waiting for ${passing.of} until ${new Date(plan.outage.resumeAtMs).toISOString()}.`);
	}

	async #wait(): StepResult {
		const { changes, runs } = this.#services;
		const { begun } = runs;
		await this.#noteChanges();
		const clock = setInterval(() => changes.notify(), CLOCK_MS);
		const isOver = () => Date.now() >= (this.#state.outage?.resumeAtMs ?? 0) || runs.begun !== begun;
		await changes.until(isOver, this.#over.signal).finally(() => clearInterval(clock));
		if (runs.begun !== begun) return this.#joinOtherRun();
		this.#message = `The last request to the model failed for a reason that has nothing to do with the task. ${CARRY_ON}`;
		return this.#save({ step: "model" });
	}

	async #check(): StepResult {
		const { runs, spend, announce } = this.#services;
		const { begun } = runs;
		const before = await this.#noteChanges();
		if (!before) return endedAs("answered", undefined, this.#state.answer);
		if (runs.running || runs.begun !== begun) return this.#joinOtherRun();
		if (runs.awaitedSubagents) return this.#awaitSubagents();
		const { state: rounds, verdict } = await checkRound(before, this.#checkPlace);
		this.#over.signal.throwIfAborted();
		// Someone steered the model meanwhile, so the files may no longer be those that were checked.
		if (runs.begun !== begun) return this.#joinOtherRun();
		this.#state = { ...this.#state, rounds };
		announce(`The check ${rounds.lastFailure ?? "passed"} in round ${rounds.finished}.`);
		const { answer } = this.#state;
		if (verdict.next === "pass")
			return { ...endedAs("answered", undefined, answer), check: checkResultOf(rounds, true) };
		if (verdict.next === "give_up")
			return {
				...endedAs("failed", verdict.reason, answer),
				check: { ...checkResultOf(rounds), limit: verdict.limit },
			};
		if (spend.refusal) return endedAs("aborted", spend.refusal.message, answer);
		this.#message = verdict.message;
		return this.#save({ step: "model" });
	}

	/** The work is not done while subagents are at it. The run that a result starts is part of the job. */
	async #awaitSubagents(): StepResult {
		const { changes, runs } = this.#services;
		const { begun } = runs;
		await changes.until(() => !runs.awaitedSubagents || runs.begun !== begun, this.#over.signal);
		return runs.begun === begun ? undefined : this.#joinOtherRun();
	}

	async #noteChanges() {
		const rounds = this.#state.rounds && (await withChanges(this.#state.rounds, this.#checkPlace));
		this.#over.signal.throwIfAborted();
		this.#hasNotedChanges = true;
		this.#save({ rounds });
		return rounds;
	}

	/** A run that a steer or an extension started between two of the job's own counts as one of them. */
	async #joinOtherRun(): StepResult {
		const { runs } = this.#services;
		this.#hasNotedChanges = false;
		this.#save({ step: "model" });
		return this.#afterRun(runs.running || !runs.last ? await runs.join() : runs.last);
	}

	async #conclude(ending: Outcome): Promise<Outcome> {
		const { spend, session, pi, log } = this.#services;
		this.#hasNotedChanges = false;
		const { rounds, fallback } = this.#state;
		const { usage } = this;
		if (fallback && fallback.to === session.facts.model) {
			const own = fallback.thinking ? `${fallback.from}:${fallback.thinking}` : fallback.from;
			await session.switchModel(pi, own).catch((error) => log(`Going back to ${own} failed: ${messageOf(error)}\n`));
		}
		const outcome = { ...ending, usage, ...(fallback && { fallbackModel: fallback.to }) };
		if (!rounds) return outcome;
		const checked = { check: checkResultOf(rounds), ...outcome, changes: rounds.changes };
		if (ending.kind !== "aborted" || !ending.error || !spend.refusal) return checked;
		const error = `The check \`${oneLine(rounds.until.command, 200)}\` has not passed, and the budget is used up. ${ending.error}`;
		return { ...checked, kind: "failed", error, check: { ...checked.check, limit: "budget" } };
	}

	get #checkPlace(): CheckPlace {
		return this.#services.checkPlace(this.#over.signal);
	}

	#save(changes: Partial<JobState>): undefined {
		const { journal, changed, log } = this.#services;
		this.#state = { ...this.#state, ...changes };
		try {
			journal.saveJob(this.#state);
		} catch (error) {
			// A full disk costs the job only if a crash follows.
			log(`${messageOf(error)}\n`);
		}
		changed();
	}
}
