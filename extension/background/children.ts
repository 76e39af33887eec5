import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Connection } from "../../client/connection.ts";
import { INSTANCE_VARIABLE } from "../../pi/environment.ts";
import { GUARD } from "../../pi/guard-protocol.ts";
import type { BackgroundView, ParentRef } from "../../protocol/api/background.ts";
import { Condition } from "../../protocol/condition.ts";
import { describeFailure, refusal } from "../describe-failure.ts";
import { CLOSED, type ClosedTasks, RESULTS, type ResultsDetails, STARTED, type StartedChild } from "./entries.ts";

const RETRY_MS = 2_000;

export type Child = StartedChild & {
	id: string;
	name: string;
	view?: BackgroundView;
	/** How it ended, once the session has its result. */
	deliveredAs?: string;
	isClosed?: boolean;
	isForeign?: boolean;
	/** The request that starts it has not been answered. */
	isStarting?: boolean;
};

/** A plain Pi that was started inside an instance has that instance's variable, but not its guard. */
const isInstance = (): boolean => process.argv.some((word) => word.endsWith("/dist/guard-extension.js"));

/** One session's background subagents: what its entries say of them, and what the supervisor does. */
export class Children {
	readonly changed = new Condition();
	readonly parent: ParentRef;
	/** Why the supervisor cannot be asked. */
	problem: string | undefined;
	readonly #pi: ExtensionAPI;
	readonly #ctx: ExtensionContext;
	readonly #byId = new Map<string, Child>();
	#entriesRead = 0;
	#reported: string | undefined;
	#connection: Connection | undefined;
	#watch = new AbortController();

	constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
		this.#pi = pi;
		this.#ctx = ctx;
		const instance = isInstance() ? process.env[INSTANCE_VARIABLE] : undefined;
		this.parent = { sessionId: ctx.sessionManager.getSessionId(), instance };
		this.readSession();
	}

	get connection(): Connection {
		this.#connection ??= new Connection({});
		return this.#connection;
	}

	/** Oldest first. */
	get all(): Child[] {
		return [...this.#byId.values()].filter(({ isForeign }) => !isForeign);
	}

	/** Those whose results the session does not have yet. */
	get awaited(): Child[] {
		return this.all.filter(({ deliveredAs }) => !deliveredAs);
	}

	get unclosed(): Child[] {
		return this.all.filter(({ isClosed }) => !isClosed);
	}

	/** The latest task with that name. */
	named(name: string | undefined): Child {
		const child = this.all.findLast((one) => one.name === name?.trim());
		if (child) return child;
		const names = [...new Set(this.all.map((one) => one.name))].slice(-20).join(", ");
		const problem = name ? `There is no background subagent "${name.slice(0, 80)}".` : "That needs a subagent's name.";
		throw refusal(problem, names ? `There are: ${names}.` : "This conversation has started none.");
	}

	/** Takes in the entries that are new. Those on other branches count, since a result is delivered once in a session. */
	readSession(): void {
		const entries = this.#ctx.sessionManager.getEntries();
		for (const entry of entries.slice(this.#entriesRead)) {
			if (entry.type === "custom" && entry.customType === STARTED) {
				const started = entry.data as StartedChild;
				this.#byId.set(started.plan.id, { ...started, id: started.plan.id, name: started.plan.name });
			} else if (entry.type === "custom" && entry.customType === CLOSED) {
				const { ids, isForeign } = entry.data as ClosedTasks;
				for (const id of ids) Object.assign(this.#byId.get(id) ?? {}, { isClosed: true, isForeign });
			} else if (entry.type === "custom_message" && entry.customType === RESULTS) {
				for (const { id, status } of (entry.details as ResultsDetails).results)
					Object.assign(this.#byId.get(id) ?? {}, { deliveredAs: status });
			}
		}
		this.#entriesRead = entries.length;
		this.#reportAwaited();
	}

	/** An instance-agent holds a job's check until no child is awaited. */
	#reportAwaited(): void {
		const names = this.awaited.map(({ name }) => name).join(", ");
		if (!this.parent.instance || names === this.#reported) return;
		this.#reported = names;
		this.#ctx.ui.setStatus(GUARD.subagents, names);
	}

	/** Writes the children into the session. The supervisor is not asked about one while it `isStarting`. */
	add(children: StartedChild[]): Child[] {
		for (const child of children) this.#pi.appendEntry(STARTED, child);
		this.readSession();
		return children
			.flatMap(({ plan }) => this.#byId.get(plan.id) ?? [])
			.map((one) => Object.assign(one, { isStarting: true }));
	}

	markClosed(children: Child[], { isForeign = false } = {}): void {
		const closed: ClosedTasks = { version: 1, ids: children.map(({ id }) => id), ...(isForeign && { isForeign }) };
		this.#pi.appendEntry(CLOSED, closed);
		this.readSession();
		this.watch();
	}

	/** Follows the children that are awaited. With none, it lets go of the supervisor, which may then be shut down. */
	watch(): void {
		this.#watch.abort();
		this.#watch = new AbortController();
		const ids = this.awaited.filter(({ isStarting }) => !isStarting).map(({ id }) => id);
		if (ids.length > 0) void this.#follow(ids, this.#watch.signal);
		else if (this.unclosed.length === 0) this.disconnect();
		this.changed.notify();
	}

	disconnect(): void {
		this.#watch.abort();
		this.#connection?.close();
		this.#connection = undefined;
	}

	async #follow(ids: string[], signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			try {
				for await (const views of this.connection.stream(
					"watchBackground",
					() => ({ parent: this.parent, ids }),
					signal,
				)) {
					for (const view of views) Object.assign(this.#byId.get(view.id) ?? {}, { view });
					this.problem = undefined;
					this.changed.notify();
				}
			} catch (error) {
				if (signal.aborted) return;
				this.problem = describeFailure(error);
				this.changed.notify();
			}
			await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
		}
	}
}
