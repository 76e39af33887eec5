import type * as z from "zod";
import { Condition } from "../condition.ts";
import { checked } from "../errors.ts";
import { KIB, MIB } from "../limits.ts";
import type { Link } from "./link.ts";

/** A sender waits once this much is unread, so a slow reader holds up its own stream and no other. */
const WINDOW_BYTES = 512 * KIB;
/** Each window costs a round trip, which would dominate a transfer to a distant machine. */
const BULK_WINDOW_BYTES = 4 * MIB;

/** The items of one request in both directions, with flow control. */
export class Flow {
	readonly #link: Link;
	readonly #id: number;
	readonly #windowBytes: number;
	readonly #changed = new Condition();
	readonly #arrived: { value: unknown; bytes: number }[] = [];
	#owedBytes = 0;
	#inFlightBytes = 0;
	#ending: { error?: unknown } | undefined;

	constructor(link: Link, id: number, bulk = false) {
		this.#windowBytes = bulk && link.has("bulk-window") ? BULK_WINDOW_BYTES : WINDOW_BYTES;
		this.#link = link;
		this.#id = id;
	}

	async sendAll(items: AsyncIterable<unknown>, signal: AbortSignal): Promise<void> {
		for await (const value of items) {
			signal.throwIfAborted();
			this.#inFlightBytes += this.#link.send({ type: "item", id: this.#id, value });
			if (this.#inFlightBytes >= this.#windowBytes)
				await this.#changed.until(() => this.#inFlightBytes < this.#windowBytes, signal);
		}
	}

	acknowledged(bytes: number): void {
		this.#inFlightBytes -= bytes;
		this.#changed.notify();
	}

	arrived(value: unknown, bytes: number): void {
		if (this.#owedBytes >= this.#windowBytes) throw new Error("it sent more than its window");
		this.#owedBytes += bytes;
		this.#arrived.push({ value, bytes });
		this.#changed.notify();
	}

	/** The reader gets the items that have arrived, then the end or `error`. The first ending counts. */
	end(error?: unknown): void {
		this.#ending ??= { error };
		this.#changed.notify();
	}

	async *receiveAll(schema: z.ZodType): AsyncGenerator<unknown> {
		let readBytes = 0;
		while (true) {
			const item = this.#arrived.shift();
			if (item) {
				yield checked(schema, item.value, "stream item");
				readBytes += item.bytes;
				if (readBytes < WINDOW_BYTES / 4) continue;
				this.#link.send({ type: "ack", id: this.#id, bytes: readBytes });
				this.#owedBytes -= readBytes;
				readBytes = 0;
			} else if (this.#ending) {
				if (this.#ending.error) throw this.#ending.error;
				return;
			} else await this.#changed.until(() => this.#arrived.length > 0 || this.#ending);
		}
	}
}
