import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { AgentToolResult, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { GUARD } from "../../pi/guard-protocol.ts";
import type { BackgroundPlan } from "../../protocol/api/background.ts";
import { anySignal, unlessAborted } from "../../protocol/condition.ts";
import { hasCode } from "../../protocol/errors.ts";
import { describeFailure } from "../describe-failure.ts";
import { ChildQuestions } from "../subagent/questions.ts";
import { type Child, Children } from "./children.ts";
import { type ControlRequest, control } from "./control.ts";
import { Delivery } from "./delivery.ts";
import { Display } from "./display.ts";
import { CONTROL_TOOL, type NewChild } from "./entries.ts";
import { leaveNotice } from "./parting-notice.ts";

const TICK_MS = 100;
/** How long a Pi that is leaving waits for the supervisor. What is left undone, its next start does. */
const LEAVING_MS = 2_000;
/** Well within the time for which the supervisor keeps a guess. */
const GUESS_MS = 60_000;

export type LoadBackground = () => Promise<Background>;

/** One Pi session's background subagents. */
export class Background {
	readonly children: Children;
	readonly delivery: Delivery;
	/** Foreground children share these, since Pi's terminal has room for one dialog. */
	readonly questions = new ChildQuestions();
	readonly #pi: ExtensionAPI;
	readonly #ctx: ExtensionContext;
	readonly #display: Display;
	readonly #lifetime = new AbortController();
	readonly #names = new Set<string>();
	#guess: { plan: BackgroundPlan; atMs: number } | undefined;
	#clock: NodeJS.Timeout | undefined;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
		this.#pi = pi;
		this.#ctx = ctx;
		this.children = new Children(pi, ctx);
		const maxWakes = () => this.children.all.at(-1)?.maxWakes ?? 0;
		this.delivery = new Delivery(pi, ctx, this.children, maxWakes, this.#lifetime.signal);
		this.#display = new Display(ctx, this.children, this.questions);
	}

	/** Carries on with the children that the session names. */
	resume(): void {
		const tools = this.#pi.getActiveTools();
		if (this.children.all.length > 0 && !tools.includes(CONTROL_TOOL))
			this.#pi.setActiveTools([...tools, CONTROL_TOOL]);
		this.children.watch();
		// No event says that Pi has stored a message, or that a compaction or a command has left it idle.
		this.#clock ??= setInterval(() => this.#tick(), TICK_MS);
	}

	/** Starts the supervisor for a call that is still streaming. The call itself reports whatever is wrong. */
	prepare(): void {
		this.children.connection.open(this.#lifetime.signal).catch(() => {});
	}

	/** Starts the instance for a task that is likely to come. Only a task with exactly this plan gets it. */
	expect({ plan: likely }: NewChild): void {
		void this.dropGuess();
		const { connection, parent } = this.children;
		const plan = { ...likely, id: crypto.randomUUID(), name: this.#freeName(likely), packet: "" };
		this.#guess = { plan, atMs: Date.now() };
		connection
			.call("startBackground", { parent, plans: [plan], hasSandboxed: plan.sandbox, isGuess: true })
			.catch(() => {});
	}

	/** Never rejects, since the supervisor also drops a guess by itself after a while. */
	async dropGuess(): Promise<void> {
		const guess = this.#guess;
		this.#guess = undefined;
		if (guess) await this.stop([guess.plan], "Its call never came.", { abandon: true }).catch(() => {});
	}

	#planFor({ plan, isFork }: NewChild): BackgroundPlan {
		const guess = this.#guess;
		const { id = "", name = "" } = guess?.plan ?? {};
		const isFresh = guess && !isFork && Date.now() - guess.atMs < GUESS_MS;
		if (!isFresh || !isDeepStrictEqual(guess.plan, { ...plan, id, name, packet: "" }))
			return { ...plan, id: crypto.randomUUID(), name: plan.name ?? this.#freeName(plan) };
		this.#guess = undefined;
		return { ...plan, id, name };
	}

	/** Resolves once the supervisor has the tasks on disk. `conversation` is for those that are forks. */
	async start(wanted: NewChild[], maxWakes: number, conversation: string[] = []): Promise<Child[]> {
		const { children } = this;
		const plans = wanted.map((child) => this.#planFor(child));
		const common = { version: 1, sessionId: children.parent.sessionId, maxWakes } as const;
		const added = children.add(
			plans.map(({ packet: _, ...plan }, at) => ({
				...common,
				plan,
				task: wanted[at]?.task ?? "",
				contract: wanted[at]?.contract,
			})),
		);
		const hasSandboxed = plans.some(({ sandbox }) => sandbox);
		const forks = plans.filter((_, at) => wanted[at]?.isFork).map(({ id }) => id);
		try {
			await children.connection.call("startBackground", {
				parent: children.parent,
				plans,
				hasSandboxed,
				forks,
				conversation,
			});
		} catch (error) {
			// After a lost connection they may be running. If they are not, their results will say so.
			if (!hasCode(error, "disconnected", "outcome_unknown", "state_unwritable"))
				children.markClosed(added, { isForeign: true });
			throw error;
		} finally {
			for (const child of added) child.isStarting = false;
			if (!this.#lifetime.signal.aborted) this.resume();
		}
		return added;
	}

	async stop(stopped: { id: string }[], reason: string, { abandon = false } = {}): Promise<void> {
		const { connection, parent } = this.children;
		await connection.call("stopBackground", { parent, ids: stopped.map(({ id }) => id), reason, abandon });
	}

	async control(request: ControlRequest, abort?: AbortSignal): Promise<AgentToolResult<undefined>> {
		const signal = anySignal([this.#lifetime.signal, abort]);
		try {
			return { content: [{ type: "text", text: await control(this, request, signal) }], details: undefined };
		} catch (error) {
			throw new Error(describeFailure(error));
		}
	}

	/** The children carry on, unless the session has no file in which their results could ever arrive. */
	async close(reason: string): Promise<void> {
		const { children } = this;
		clearInterval(this.#clock);
		children.readSession();
		const isGone = reason !== "reload" && !this.#ctx.sessionManager.getSessionFile();
		const orphans = isGone ? children.awaited : [];
		const left = isGone || reason === "reload" ? "" : children.awaited.map(({ name }) => name).join(", ");
		const back = `pi --session ${children.parent.sessionId}`;
		const notice = `Background subagents carry on: ${left}. Their results wait in the session that you left: ${back}`;
		if (left) leaveNotice(this.#ctx, reason, notice);
		const leaving = async () => {
			await this.dropGuess();
			// The first may be one that was already under way, for fewer results.
			await this.delivery.confirm();
			await this.delivery.confirm();
			if (orphans.length > 0) await this.stop(orphans, "Its parent's session ended unsaved.", { abandon: true });
		};
		await unlessAborted(leaving(), AbortSignal.timeout(LEAVING_MS)).catch(() => {});
		this.#lifetime.abort(new Error("The session ended."));
		this.#display.update([]);
		// The next session awaits none of these. After a reload or a quit, a job's check must still wait for them.
		if (children.parent.instance && reason !== "reload" && reason !== "quit")
			this.#ctx.ui.setStatus(GUARD.subagents, undefined);
		children.disconnect();
	}

	#tick(): void {
		try {
			this.delivery.advance();
			this.#display.update();
		} catch (error) {
			// An error thrown from a timer, as on a full disk, would end Pi. The next tick tries again.
			this.children.problem = describeFailure(error);
			this.children.changed.notify();
		}
		if (this.children.unclosed.length > 0) return;
		clearInterval(this.#clock);
		this.#clock = undefined;
	}

	#freeName({ subagent }: Pick<BackgroundPlan, "subagent">): string {
		const name = `${subagent.agent.replace(/[^\w.-]+/g, "-").slice(0, 32)}-${randomBytes(2).toString("hex")}`;
		if (this.#names.has(name) || this.children.all.some((child) => child.name === name))
			return this.#freeName({ subagent });
		this.#names.add(name);
		return name;
	}
}
