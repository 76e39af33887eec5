import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { endChildPi, endPi } from "../pi/end-pi.ts";
import { GUARD } from "../pi/guard-protocol.ts";
import type { PiRecord } from "../pi/output.ts";
import { startFailure } from "../pi/start-failure.ts";
import { agentDirOf } from "../pi/trust.ts";
import type { AgentState, Conversation, Exit, Launch } from "../protocol/api/agent.ts";
import { DialogRequest } from "../protocol/api/tasks.ts";
import { Condition, unlessAborted } from "../protocol/condition.ts";
import { FleetError, messageOf } from "../protocol/errors.ts";
import { type Activity, endedAs, isQuery, type Outcome, REASON } from "../protocol/instance.ts";
import type { JobUsage } from "../protocol/job.ts";
import { HAND_IN_MS } from "../protocol/limits.ts";
import { parseJson } from "../protocol/lines.ts";
import { oneLine } from "../protocol/text.ts";
import type { Journal } from "../state/journal.ts";
import { tagged } from "../system/process-tags.ts";
import { Dialogs } from "./dialogs.ts";
import { EventLog } from "./event-log.ts";
import { ForegroundTasks } from "./foreground-tasks.ts";
import type { JobServices } from "./job/job.ts";
import { type LiveSession, SessionReport } from "./live-session.ts";
import { PiProcess } from "./pi-process.ts";
import { INTERRUPTED, PromptQueue } from "./prompt-queue.ts";
import { RunTracker } from "./run-tracker.ts";
import { Spend } from "./spend.ts";
import { SpendGate } from "./spend-gate.ts";
import { UnpromptedRun } from "./unprompted-run.ts";

/** A Pi that was killed while refreshing a login leaves a lock that the next one waits 30 s for. */
const START_TIMEOUT_MS = 60_000;
/** How stale `lastEventAt` may be, so that a stream of tokens is not a stream of state changes. */
const EVENT_CLOCK_MS = 2_000;
/** How stale `usedAt` may be. */
const USE_CLOCK_MS = 250;

const UNGUARDED = "Pi opened a session without pi-fleet's guard extension, so it was ended.";

export type AgentOptions = {
	tag: string;
	launch: Launch;
	journal: Journal;
	session: LiveSession;
	/** The workspace store. */
	store: string;
	log(text: string): void;
};

/** One Pi from its start to its exit. It needs no supervisor for any of that. */
export class InstanceAgent {
	readonly changed = new Condition();
	readonly pi: PiProcess;
	readonly events: EventLog;
	readonly dialogs: Dialogs;
	readonly runs: RunTracker;
	readonly prompts: PromptQueue;
	readonly spend: Spend;
	readonly gate: SpendGate;
	readonly options: AgentOptions;
	readonly spec: JobServices["spec"];
	phase: AgentState["phase"] = "starting";
	/** The last event before the message that is being streamed, which is in no session entry yet. */
	beforeOpenMessage: number | undefined;
	readonly #tasks = new ForegroundTasks();
	readonly #unprompted: UnpromptedRun;
	readonly #ending: Exit = {};
	/** Set once the processes are gone. A job that ends after that saves again, and must not erase it. */
	#exit: Exit | undefined;
	readonly #startUp = new AbortController();
	#revision = 0;
	#lastEventMs = Date.now();
	#usedAt = Date.now();
	#wasBusy = true;
	#wasWorking = false;
	#inFlight: Outcome | undefined;
	#saved = { progress: "", outcome: undefined as Outcome | undefined };

	constructor(child: ChildProcessWithoutNullStreams, options: AgentOptions) {
		const { tag, launch, journal, session, store, log } = options;
		const changed = () => this.update();
		const { outcome } = launch.conversation;
		this.options = options;
		this.events = new EventLog(tag);
		this.pi = new PiProcess(child, {
			event: (event, json) => this.#observe(event, json),
			exited: () => this.prompts.job?.leave(),
			log,
		});
		this.dialogs = new Dialogs(launch.instanceId, (record) => this.pi.write(record), changed);
		this.runs = new RunTracker(outcome && { ...outcome, text: journal.progress()?.answer ?? "" }, changed);
		this.spend = new Spend(launch.conversation, launch.budget, () => session.model?.cost);
		this.spend.childCost = launch.childCost ?? 0;
		this.spec = { waitForQuota: launch.waitForQuota, fallbackModel: launch.fallbackModel };
		const { pi, runs, dialogs, spend, spec } = this;
		this.#unprompted = new UnpromptedRun({ runs, spend, session });
		this.prompts = new PromptQueue({
			...{ pi, runs, dialogs, spend, spec, session, journal, changed, log },
			unprompted: this.#unprompted,
			changes: this.changed,
			announce: (text) => this.#announce(text),
			checkPlace: (signal) => ({
				...{ store, signal, cwd: session.facts.cwd, objects: journal.jobObjects, env: tagged(launch.env, tag) },
				confinement: launch.sandboxPlan?.commands,
				log: this.#logFailure("Reading the files for the check"),
			}),
		});
		const abort = (cause: string) =>
			this.prompts.abort(cause).catch(this.#logFailure("Aborting the run at the budget"));
		this.gate = new SpendGate(launch.totals, { spend, dialogs, runs, abort });
		session.shareWith(child.pid);
	}

	/** Resolves when Pi and everything it started have ended, and the journal says how. */
	async run(): Promise<void> {
		const starting = this.#start();
		const exit = await this.pi.exited;
		await starting;
		const crashed = this.phase !== "ending";
		this.phase = "ending";
		this.spend.charge(this.spend.meter.abandonAnswer()?.usage);
		if (this.#inFlight) this.runs.conclude(endedAs("interrupted", crashed ? INTERRUPTED : "The instance was stopped."));
		await endChildPi(this.options.tag, agentDirOf(this.options.launch.env));
		this.options.session.releaseAll();
		this.#exit = { ...exit, ...this.#ending };
		this.#save();
	}

	/** `reason` is for an end that the supervisor may not be there to record. */
	end(reason?: string): void {
		if (this.phase === "ending") return;
		this.phase = "ending";
		this.#ending.reason = reason;
		this.prompts.job?.leave();
		this.update();
		// Pi exits once its subagents have handed in their patches, and a SIGKILL before that would lose them.
		const handIn = this.#tasks.all && unlessAborted(this.pi.exited, AbortSignal.timeout(HAND_IN_MS)).catch(() => {});
		void this.dialogs.dismissDuring(() => endPi(this.options.tag, agentDirOf(this.options.launch.env), handIn));
	}

	/** The queue of an instance that is leaving for another machine goes with it. */
	stop(): void {
		this.end();
		if (this.#ending.reason !== REASON.moving) this.prompts.dropWaiting("The instance was stopped before it ran.");
	}

	get busy(): boolean {
		const { runs, prompts, pi } = this;
		return (
			runs.running || runs.compacting || prompts.sending || prompts.waiting > 0 || !pi.commandsInFlight.every(isQuery)
		);
	}

	get state(): AgentState {
		const { questions } = this.dialogs;
		const activity: Activity = questions.length > 0 ? "waiting" : this.busy ? "working" : "idle";
		const { model, facts } = this.options.session;
		const price = model?.cost;
		const { job } = this.prompts;
		return {
			revision: this.#revision,
			phase: this.phase,
			pid: this.pi.pid,
			conversation: this.#conversation(job ? job.outcomeBefore : this.runs.last),
			priced: Boolean(price?.input || price?.output),
			unlisted: this.options.session.unlisted,
			activity,
			doing: this.runs.doing,
			waitingOn: this.runs.toolCalls || (this.runs.doing && `a request to ${facts.model}`),
			...job?.progress,
			usage: this.#usage,
			lastEventAt: new Date(this.#lastEventMs).toISOString(),
			usedAt: this.#usedAt,
			queued: this.prompts.waiting,
			questions,
			tasks: this.#tasks.all,
			...this.gate.state,
		};
	}

	get revision(): number {
		return this.#revision;
	}

	/** Notes that a client used the instance. Queries come too often to announce each. */
	touch(): void {
		if (Date.now() - this.#usedAt < USE_CLOCK_MS) return;
		this.#usedAt = Date.now();
		this.update();
	}

	/** Call after any change. It sends the next prompt if Pi is free, writes down what must last, and tells watchers. */
	update(): void {
		this.#unprompted.update({ hasJob: this.prompts.job !== undefined });
		if (this.phase === "ready") {
			const refusal = this.prompts.waiting > 0 && !this.#inFlight && this.spend.refusal;
			if (refusal) this.prompts.dropWaiting(refusal.message);
			this.prompts.advance();
		}
		const running = this.runs.running || this.prompts.sending;
		this.#inFlight = running ? (this.#inFlight ?? endedAs("interrupted", INTERRUPTED)) : undefined;
		if (this.phase !== "starting") this.#save();
		if (this.#wasBusy) this.#usedAt = Date.now();
		this.#wasBusy = this.busy;
		// Time that was spent idle, or waiting for a person, a quota or an allowance, is not a run's silence.
		const isHeld = this.dialogs.questions.length > 0 || this.dialogs.held.size > 0;
		const isWorking = this.busy && !isHeld && !this.prompts.job?.progress.resumeAt;
		if (isWorking && !this.#wasWorking) this.#lastEventMs = Date.now();
		this.#wasWorking = isWorking;
		this.#revision++;
		this.changed.notify();
	}

	async refresh(): Promise<void> {
		await this.options.session.refresh(this.pi).catch(this.#logFailure("Reading Pi's state"));
		this.update();
	}

	async #start(): Promise<void> {
		const overdue = new FleetError("start_failed", `Pi did not answer within ${START_TIMEOUT_MS / 1000} s.`);
		const timer = setTimeout(() => this.#startUp.abort(overdue), START_TIMEOUT_MS);
		try {
			const { session } = this.options;
			await unlessAborted(session.requireUsableModel(this.pi), this.#startUp.signal);
			if (this.spec.fallbackModel) await session.findModel(this.pi, this.spec.fallbackModel);
			if (this.phase === "starting") this.phase = "ready";
			this.update();
		} catch (error) {
			const piExited = FleetError.from(error).code === "outcome_unknown";
			const failure = piExited ? startFailure((await this.pi.exited).detail ?? "") : FleetError.from(error);
			// A signal, such as the system's when it is short of memory, is a crash and says nothing about the next start.
			if (this.phase === "starting" && !this.pi.wasKilled) this.#ending.failure = failure.toFailure();
			this.end();
		} finally {
			clearTimeout(timer);
		}
	}

	#observe(event: PiRecord, json: string): void {
		if (event.type === "extension_ui_request" && this.#takeUiRequest(event, json)) return;
		if (event.type === "message_start") this.beforeOpenMessage = this.events.lastSeq;
		if (event.type === "message_end") this.beforeOpenMessage = undefined;
		this.events.append(json);
		this.prompts.observe(event);
		this.#unprompted.observe(event);
		this.runs.observe(event);
		if (this.#tasks.observe(event)) this.update();
		if (event.type === "turn_start" && !this.options.session.isGuarded) this.#endUnguarded();
		if (this.spend.observe(event)) {
			// A subagent spends inside one tool call. Pi's own requests are stopped by the guard, before they are sent.
			if (event.type === "entry_appended") this.gate.abortAtBudget();
			this.gate.charged();
			this.update();
		}
		if (["agent_settled", "session_info_changed", "thinking_level_changed"].includes(event.type)) void this.refresh();
		if (Date.now() - this.#lastEventMs > EVENT_CLOCK_MS) {
			this.#lastEventMs = Date.now();
			this.update();
		}
	}

	/** Returns true for a request that was meant for us and not for clients. */
	#takeUiRequest(event: PiRecord, json: string): boolean {
		if (event.statusKey === GUARD.session) {
			const report = SessionReport.parse(parseJson(String(event.statusText)));
			const swapped = this.options.session.opened(report);
			if (swapped && this.runs.running) this.runs.conclude(endedAs("aborted", "The session was replaced."));
			if (swapped && this.prompts.job?.isBetweenRuns) this.prompts.job.abort("The session was replaced.");
			if (report.errorResponse) this.prompts.job?.observeErrorResponse(report.errorResponse);
			if (swapped) this.spend.meter.contextTokens = 0;
			if (report.contextTokens !== undefined) this.spend.meter.startFrom(report.contextTokens);
			if (this.phase === "ready") void this.refresh();
			return true;
		}
		if (event.statusKey === GUARD.subagents) {
			this.runs.awaitedSubagents = String(event.statusText ?? "");
			this.update();
			return true;
		}
		if (event.statusKey === GUARD.spent || event.statusKey === GUARD.spentTokens) {
			this.spend.add({ cost: 0, [event.statusKey === GUARD.spent ? "cost" : "tokens"]: Number(event.statusText) });
			this.update();
			return true;
		}
		if (this.dialogs.takeStatus(String(event.statusKey))) return true;
		const dialog = DialogRequest.safeParse(event).data;
		if (!dialog) return false;
		if (dialog.title === GUARD.maySpend) this.gate.ask(dialog);
		else if (dialog.title === GUARD.maySwitch)
			this.dialogs.reply(dialog.id, { confirmed: this.#maySwitch(dialog.message ?? "") });
		else if (this.phase === "starting" && !dialog.timeout) this.#startUp.abort(dialogAtStart(dialog.title));
		else {
			this.dialogs.opened(dialog, json);
			return false;
		}
		return true;
	}

	/** Without the guard, neither the budget nor the claim on the session would hold. The supervisor starts another Pi. */
	#endUnguarded(): void {
		this.options.log(`${UNGUARDED}\n`);
		this.prompts.job?.abort(UNGUARDED);
		this.end();
		this.runs.conclude(endedAs("failed", UNGUARDED));
	}

	#maySwitch(sessionFile: string): boolean {
		try {
			this.options.session.claim(sessionFile);
			return true;
		} catch (error) {
			const event = notice(messageOf(error), "error");
			this.#observe(event, JSON.stringify(event));
			return false;
		}
	}

	#announce(text: string): void {
		this.events.append(JSON.stringify(notice(text, "info")));
		this.#lastEventMs = Date.now();
	}

	#logFailure(action: string): (error: unknown) => void {
		return (error) => this.options.log(`${action} failed: ${messageOf(error)}\n`);
	}

	get #usage(): JobUsage | undefined {
		return this.prompts.job?.usage ?? this.#unprompted.usage;
	}

	#conversation(outcome: Outcome | undefined): Conversation {
		const { session, launch } = this.options;
		const { cost, tokens } = this.spend;
		const { contextTokens } = this.spend.meter;
		const window = session.model?.contextWindow;
		return {
			...session.facts,
			cost,
			tokens,
			contextPercent:
				window && contextTokens !== undefined
					? Math.round((100 * contextTokens) / window)
					: launch.conversation.contextPercent,
			outcome: outcome && withoutText(outcome),
			hasOpenJob: this.prompts.job?.isStored || undefined,
		};
	}

	#save(): void {
		const exit = this.#exit;
		const outcome = this.#inFlight ?? this.runs.last;
		const conversation = this.#conversation(outcome && { ...outcome, usage: this.#usage ?? outcome.usage });
		const progress = JSON.stringify([conversation, exit]);
		if (progress === this.#saved.progress) return;
		try {
			const durable = outcome !== this.#saved.outcome;
			this.options.journal.saveProgress(
				{ tag: this.options.tag, conversation, answer: outcome?.text ?? "", exit },
				{ durable },
			);
			this.#saved = { progress, outcome };
		} catch (error) {
			this.options.log(`${messageOf(error)}\n`);
		}
	}
}

const withoutText = ({ text: _, ...rest }: Outcome) => rest;

/** The event that an extension's `ui.notify` makes. */
const notice = (message: string, notifyType: "info" | "error") => ({
	type: "extension_ui_request",
	id: crypto.randomUUID(),
	method: "notify",
	notifyType,
	message,
});

const dialogAtStart = (title: string) =>
	new FleetError("start_failed", `An extension opened the dialog "${oneLine(title, 80)}" while Pi was starting.`, {
		remedy: "Pi cannot take an answer that early. Change or disable the extension, or pass `-- --no-extensions`.",
	});
