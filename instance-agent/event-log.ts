import { Condition } from "../protocol/condition.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Cursor, EventBatch } from "../protocol/instance.ts";
import { KIB, MIB } from "../protocol/limits.ts";

/** Kept for a watcher that reconnects. */
const REPLAY_SIZE = 8 * MIB;
/** Kept for one that is connected. Pi repeats a long answer in three events at once, which must not cut it off. */
const MAX_LAG_SIZE = 48 * MIB;
const BATCH_SIZE = 128 * KIB;
/** What an event costs beyond its text. */
const OVERHEAD = 64;

type Watcher = { seq: number; cutOff: boolean };

/** Numbers Pi's events and keeps the latest. Watchers share it and read at their own pace, so none holds up Pi. */
export class EventLog {
	readonly #run: string;
	readonly #events = new Map<number, { json: string; mailbox?: string }>();
	readonly #watchers = new Set<Watcher>();
	readonly #changed = new Condition();
	#size = 0;
	#last = 0;
	#closed = false;

	constructor(run: string) {
		this.#run = run;
	}

	get lastSeq(): number {
		return this.#last;
	}

	/** The cursor after event `seq`, or the oldest one still held. */
	cursorAt(seq = this.#last): Cursor {
		return { run: this.#run, seq: Math.max(seq, this.#lastDropped) };
	}

	get #lastDropped(): number {
		return this.#last - this.#events.size;
	}

	/** An event with a `mailbox` goes only to the watcher of that name. */
	append(json: string, mailbox?: string): void {
		this.#events.set(++this.#last, { json, mailbox });
		this.#size += json.length + OVERHEAD;
		this.#trim();
		this.#changed.notify();
	}

	/** Yields the events after `cursor` until the log closes. A cursor from an earlier Pi yields nothing. */
	async *after(cursor: Cursor, mailbox: string | undefined, signal: AbortSignal): AsyncGenerator<EventBatch> {
		if (cursor.run !== this.#run) return;
		const watcher = { seq: cursor.seq, cutOff: cursor.seq < this.#lastDropped };
		this.#watchers.add(watcher);
		try {
			while (true) {
				await this.#changed.until(() => watcher.seq < this.#last || this.#closed, signal);
				if (watcher.cutOff) {
					throw new FleetError(
						"watcher_behind",
						"This watcher fell too far behind, and the events it missed are gone.",
					);
				}
				if (watcher.seq >= this.#last) return;
				yield this.#nextBatch(watcher, mailbox);
			}
		} finally {
			this.#watchers.delete(watcher);
			this.#changed.notify();
		}
	}

	/** Resolves when every watcher has read to the end. */
	async close(patience: AbortSignal): Promise<void> {
		this.#closed = true;
		this.#changed.notify();
		await this.#changed.until(() => this.#watchers.size === 0, patience).catch(() => {});
	}

	#nextBatch(watcher: Watcher, mailbox: string | undefined): EventBatch {
		const events: EventBatch["events"] = [];
		let size = 0;
		for (let event = this.#events.get(watcher.seq + 1); event; event = this.#events.get(watcher.seq + 1)) {
			size += event.json.length;
			if (size > BATCH_SIZE && events.length > 0) break;
			watcher.seq++;
			if (!event.mailbox) events.push({ seq: watcher.seq, json: event.json });
			else if (event.mailbox === mailbox) events.push({ seq: watcher.seq, json: event.json, response: true });
		}
		return { cursor: { run: this.#run, seq: watcher.seq }, events };
	}

	#trim(): void {
		while (this.#size > REPLAY_SIZE && this.#events.size > 1) {
			const oldest = this.#lastDropped + 1;
			const needing = [...this.#watchers].filter(({ seq, cutOff }) => !cutOff && seq < oldest);
			if (needing.length > 0 && this.#size <= MAX_LAG_SIZE) return;
			for (const watcher of needing) watcher.cutOff = true;
			this.#size -= (this.#events.get(oldest)?.json.length ?? 0) + OVERHEAD;
			this.#events.delete(oldest);
		}
	}
}
