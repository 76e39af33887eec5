// Puts each result into the session exactly once. A result counts as delivered only when the session has its entry,
// and it is never left in Pi's queues, which an abort clears.
import { setTimeout as sleep } from "node:timers/promises";
import type {
	AgentBeforeSettleEvent,
	BoundaryResult,
	ExtensionAPI,
	ExtensionContext,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import { anySignal } from "../../protocol/condition.ts";
import { describeFailure } from "../describe-failure.ts";
import { tell, warn } from "../warn.ts";
import type { Child, Children } from "./children.ts";
import { RESULTS, type ResultsDetails } from "./entries.ts";
import { describeResult } from "./result-text.ts";

/** How long a result waits for others that end at the same moment, and how long for one that is already being gathered. */
const TOGETHER_MS = 300;
const GATHERING_MS = 5_000;
/** How long a prompt waits for the supervisor's first news. */
const FIRST_NEWS_MS = 3_000;
const USAGE_KIND = "background-subagent";

type Ready = { status: string; text: string; atMs: number };

export class Delivery {
	/** While set, results wait. */
	isHeld = false;
	readonly #pi: ExtensionAPI;
	readonly #ctx: ExtensionContext;
	readonly #children: Children;
	readonly #maxWakes: () => number;
	readonly #lifetime: AbortSignal;
	/** Undefined while its text is being written. */
	readonly #ready = new Map<Child, Ready | undefined>();
	/** Handed to Pi, and not yet seen in the session. The value says whether Pi has begun a run with it. */
	readonly #handedOver = new Map<Child, boolean>();
	#confirming: Promise<void> | undefined;
	#hasRun = false;

	constructor(
		pi: ExtensionAPI,
		ctx: ExtensionContext,
		children: Children,
		maxWakes: () => number,
		lifetime: AbortSignal,
	) {
		this.#pi = pi;
		this.#ctx = ctx;
		this.#children = children;
		this.#maxWakes = maxWakes;
		this.#lifetime = lifetime;
	}

	/** In print and JSON mode Pi exits when its run settles, so only a run can take a result. */
	get #exitsWhenIdle(): boolean {
		return this.#ctx.mode === "print" || this.#ctx.mode === "json";
	}

	/** Whether the child has ended, so that its result can go in with the next turn. */
	hasResult(child: Child): boolean {
		return Boolean(child.deliveredAs ?? this.#ready.get(child));
	}

	/** Call after any change, and regularly. */
	advance(): void {
		const children = this.#children;
		children.readSession();
		this.#disownForeign();
		for (const child of children.awaited) this.#prepare(child);
		void this.confirm();
		if (!this.#exitsWhenIdle && this.#ctx.isIdle()) this.#wake();
		children.changed.notify();
	}

	/** Results that are ready go in just before the prompt. */
	async beforeRun(): Promise<undefined> {
		const isKnown = (child: Child) => child.view && (!child.view.result || this.hasResult(child));
		await this.#until(() => this.#children.awaited.every(isKnown) || Boolean(this.#children.problem), FIRST_NEWS_MS);
		this.#disownForeign();
		this.#hasRun = true;
		const due = this.#due();
		if (due.length === 0) return;
		for (const child of due) this.#handedOver.set(child, false);
		this.#pi.sendMessage(this.#messageOf(due, false), { triggerTurn: false });
	}

	/** After tool calls another turn follows anyway. Pi commits a boundary's entries at once, whatever happens next. */
	async atTurnEnd({ entries, outcome, toolResults }: TurnEndEvent): Promise<BoundaryResult | undefined> {
		if (outcome !== "completed" || toolResults.length === 0 || this.#due().length === 0) return undefined;
		await this.#until(() => this.#isBatchWhole(), GATHERING_MS);
		const due = this.#due();
		if (due.length === 0 || this.#ctx.signal?.aborted) return undefined;
		return { entries: [...entries, { type: "custom_message", ...this.#messageOf(due, false) }] };
	}

	/** Keeps `pi -p` going until it has every result. */
	async beforeSettle({
		entries,
		outcome,
		continue: goesOn,
	}: AgentBeforeSettleEvent): Promise<BoundaryResult | undefined> {
		const children = this.#children;
		children.readSession();
		if (!this.#exitsWhenIdle || goesOn || children.awaited.length === 0) return undefined;
		// A result after the last answer would keep Pi from printing that answer, or its error.
		const mayGoOn = outcome === "completed" && this.#wakesInARow() < this.#maxWakes();
		const isOver = () => children.awaited.every((child) => this.hasResult(child));
		const isDue = () => this.#due().length > 0 && this.#isBatchWhole();
		await this.#until(
			() => Boolean(children.problem) || (mayGoOn ? isDue() || children.awaited.length === 0 : isOver()),
		);
		const due = this.#due();
		if (mayGoOn && due.length > 0)
			return { entries: [...entries, { type: "custom_message", ...this.#messageOf(due, true) }], continue: true };
		const names = children.awaited.map(({ name }) => name).join(", ");
		const cause = children.problem ?? (outcome === "completed" ? this.#limitInWords : "The run failed.");
		if (names) warn(this.#ctx, `The results of ${names} wait for \`pi -c\`. ${cause}`);
		return undefined;
	}

	/** Tells the supervisor which results the session has, so that it removes their instances. Never rejects. */
	confirm(): Promise<void> {
		const children = this.#children;
		const delivered = children.unclosed.filter(({ deliveredAs }) => deliveredAs);
		if (this.#confirming || delivered.length === 0) return this.#confirming ?? Promise.resolve();
		for (const child of delivered) this.#charge(child);
		this.#confirming = children.connection
			.call("confirmDelivered", { parent: children.parent, ids: delivered.map(({ id }) => id) }, this.#lifetime)
			.then(() => {
				for (const child of delivered) {
					this.#ready.delete(child);
					this.#handedOver.delete(child);
				}
				children.markClosed(delivered);
			})
			.catch(async (error) => {
				children.problem = describeFailure(error);
				await sleep(GATHERING_MS, undefined, { signal: this.#lifetime }).catch(() => {});
			})
			.finally(() => {
				this.#confirming = undefined;
			});
		return this.#confirming;
	}

	/** The supervisor charges an instance itself. A plain Pi has only its session's count. */
	#charge({ id, name, plan, view }: Child): void {
		const usage = view?.result?.usage;
		if (!usage || view.isCharged) return;
		const note = `${name} ${id}`;
		if (this.#ctx.sessionManager.getEntries().some((entry) => entry.type === "usage" && entry.note === note)) return;
		const [provider = "", ...model] = plan.model.split("/");
		this.#pi.appendUsage({ kind: USAGE_KIND, provider, model: model.join("/"), usage, note });
	}

	/** A copy of a conversation has its entries, and is told once that it does not have its children. */
	#disownForeign(): void {
		const { awaited, parent } = this.#children;
		const foreign = awaited.filter(({ view, sessionId }) => view?.isForeign && sessionId !== parent.sessionId);
		if (foreign.length === 0 || awaited.some(({ view, isStarting }) => !view && !isStarting)) return;
		const names = foreign.map(({ name }) => name).join(", ");
		const content = `This conversation is a copy. The background subagents ${names} report to the original, so their results will not come here.`;
		// Print mode shows the last message, which must be the answer.
		if (!(this.#exitsWhenIdle && this.#hasRun))
			this.#pi.sendMessage({ customType: "pi-fleet", content, display: true }, { triggerTurn: false });
		this.#children.markClosed(foreign, { isForeign: true });
	}

	#prepare(child: Child): void {
		const { view, sessionId } = child;
		const isLost = view?.isForeign && sessionId === this.#children.parent.sessionId;
		if (!view || !(view.result || isLost) || this.#ready.has(child)) return;
		this.#ready.set(child, undefined);
		void describeResult(child, view, this.#ctx.cwd)
			.catch((error) => ({
				status: "failed",
				text: `${child.name}: ${describeFailure(error)}\n\n${view.result?.text}`,
			}))
			.then((described) => {
				this.#ready.set(child, { ...described, atMs: Date.now() });
				this.#children.changed.notify();
			});
	}

	#due(): Child[] {
		this.#children.readSession();
		if (this.isHeld) return [];
		return this.#children.awaited.filter((child) => this.#ready.get(child) && !this.#handedOver.has(child));
	}

	#isBatchWhole(): boolean {
		const { awaited } = this.#children;
		const others = awaited.filter((child) => !this.#ready.get(child));
		const waitedMs = Date.now() - Math.min(...this.#due().map((child) => this.#ready.get(child)?.atMs ?? 0));
		const isOneEnding = others.some(({ view }) => view?.isEnding || view?.result);
		return others.length === 0 || waitedMs >= (isOneEnding ? GATHERING_MS : TOGETHER_MS);
	}

	#wake(): void {
		// A run that has ended without storing the message never will.
		for (const [child, hasBegun] of this.#handedOver) if (hasBegun) this.#handedOver.delete(child);
		const due = this.#due();
		if (due.length === 0 || !this.#isBatchWhole()) return;
		const triggerTurn = this.#wakesInARow() < this.#maxWakes();
		this.#pi.sendMessage(this.#messageOf(due, triggerTurn), { triggerTurn });
		// Pi is still idle if it has put off the run until its handlers of `agent_settled` are done.
		for (const child of due) this.#handedOver.set(child, !this.#ctx.isIdle());
		if (!triggerTurn) tell(this.#ctx, `${this.#limitInWords} It reads the new results with your next message.`);
	}

	get #limitInWords(): string {
		return `Subagents have woken this agent ${this.#maxWakes()} times in a row, which is piSubagents.maxWakes.`;
	}

	/** Counted in the session, so that a restart does not begin again at zero. */
	#wakesInARow(): number {
		const branch = this.#ctx.sessionManager.getBranch();
		const lastPrompt = branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "user");
		return branch
			.slice(lastPrompt + 1)
			.filter(
				(entry) =>
					entry.type === "custom_message" && entry.customType === RESULTS && (entry.details as ResultsDetails).woke,
			).length;
	}

	#messageOf(due: Child[], woke: boolean) {
		const ready = due.flatMap((child) => {
			const found = this.#ready.get(child);
			return found ? { id: child.id, ...found } : [];
		});
		const details: ResultsDetails = { version: 1, results: ready.map(({ id, status }) => ({ id, status })), woke };
		return { customType: RESULTS, content: ready.map(({ text }) => text).join("\n\n"), display: true, details };
	}

	/** Gives up after `timeoutMs`, and when the run is aborted or the session ends. */
	async #until(look: () => boolean, timeoutMs?: number): Promise<void> {
		const patience = timeoutMs === undefined ? undefined : AbortSignal.timeout(timeoutMs);
		const signals = [this.#lifetime, this.#ctx.signal, patience];
		await this.#children.changed.until(() => look() || patience?.aborted, anySignal(signals)).catch(() => {});
	}
}
