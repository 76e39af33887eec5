import { setTimeout as sleep } from "node:timers/promises";
import { backoffDelayMs } from "../protocol/backoff.ts";
import { unlessAborted } from "../protocol/condition.ts";
import { hasCode } from "../protocol/errors.ts";
import type { Cursor, Instance } from "../protocol/instance.ts";
import { REASON } from "../protocol/instance.ts";
import type { Connection } from "./connection.ts";

/** One of Pi's events or session entries, as Pi's docs describe them. */
export type PiObject = { type: string; [field: string]: unknown };

export type ConversationUpdate =
	/** What follows is the whole conversation again: Pi has restarted, or this reader fell behind. */
	| { kind: "restart" }
	| { kind: "entry"; entry: PiObject }
	/** The entries are complete. Events carry on from exactly there, starting with the message being streamed. */
	| { kind: "caught_up"; earlier?: string }
	| { kind: "event"; event: PiObject };

/** With `pageBytes`, only about that much is read, from the end or from `before`, which is a later page's `earlier`. */
export type PageOptions = { pageBytes?: number; before?: string };
export type FollowOptions = PageOptions & { signal?: AbortSignal; attached?: boolean; peek?: boolean };

const RETRY = { baseDelayMs: 10, maxDelayMs: 2_000 };

/** Yields the active branch, and returns the cursor to follow it from if Pi is running. */
export async function* readConversation(
	connection: Connection,
	instance: string,
	signal?: AbortSignal,
	markRead = true,
	{ pageBytes, before }: PageOptions = {},
): AsyncGenerator<ConversationUpdate, Cursor | undefined> {
	let cursor: Cursor | undefined;
	let earlier: string | undefined;
	let restarted = false;
	const params = () => {
		restarted = true;
		return { instance, markRead, pageBytes, before };
	};
	for await (const batch of connection.stream("history", params, signal)) {
		if (restarted) yield { kind: "restart" };
		restarted = false;
		for (const json of batch.entries) yield { kind: "entry", entry: JSON.parse(json) };
		({ cursor, earlier } = batch);
	}
	yield { kind: "caught_up", ...(earlier && { earlier }) };
	return cursor;
}

const mayRunAgain = ({ status, reason, restartAt }: Instance): boolean =>
	status === "stopped" ? reason === REASON.asleep : status !== "error" || restartAt !== undefined;

/** The conversation so far and then live, through crashes and sleep, until the instance is stopped for good. */
export async function* followConversation(
	connection: Connection,
	instance: string,
	{ signal, attached, peek, pageBytes }: FollowOptions,
): AsyncGenerator<ConversationUpdate> {
	async function comesOnline(): Promise<boolean> {
		for await (const now of connection.stream("track", () => ({ instance }), signal)) {
			if (now.status === "online" || !mayRunAgain(now)) return now.status === "online";
		}
		return false;
	}

	// Only the first reading marks outcomes as read. Later ones may happen with nobody looking.
	let markRead = !peek;
	let shortRounds = 0;
	do {
		if (shortRounds > 0) await unlessAborted(sleep(backoffDelayMs(RETRY, shortRounds, Math.random())), signal);
		shortRounds++;
		let cursor = yield* readConversation(connection, instance, signal, markRead, { pageBytes });
		markRead = false;
		const beganAtMs = Date.now();
		if (!cursor) continue;
		try {
			for await (const batch of connection.stream("events", () => ({ instance, cursor, attached }), signal)) {
				cursor = batch.cursor;
				for (const { json } of batch.events) yield { kind: "event", event: JSON.parse(json) };
			}
		} catch (error) {
			if (!hasCode(error, "watcher_behind")) throw error;
		}
		// Only a stream that lasted ends the back-off, since one that fails at once may still bring an event.
		if (Date.now() - beganAtMs > RETRY.maxDelayMs) shortRounds = 0;
	} while (await comesOnline());
}
