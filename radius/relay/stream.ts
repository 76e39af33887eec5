import { Duplex } from "node:stream";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import type { StreamFrame } from "../wire/frames.ts";
import { MAX_CHUNK_BYTES, WINDOW_BYTES } from "../wire/limits.ts";

/** The reader returns flow-control credit in batches, so a small exchange costs one frame each way. */
const CREDIT_BATCH_BYTES = WINDOW_BYTES / 8;

/**
 * Bytes to and from another machine, by way of radius. Nothing on it is private or authentic yet.
 * A writer waits once the reader is a window behind, and any loss destroys both ends.
 */
export class RelayStream extends Duplex {
	readonly #id: string;
	readonly #send: (frame: StreamFrame) => void;
	#sentFrames = 0;
	#receivedFrames = 0;
	#credit = WINDOW_BYTES;
	/** Bytes that were received and not yet returned to the writer as credit. */
	#owed = 0;
	#unsent: { bytes: Buffer; done: () => void } | undefined;
	#resetByPeer = false;

	constructor(id: string, send: (frame: StreamFrame) => void) {
		super();
		this.#id = id;
		this.#send = send;
		// The channel on top reads the cause from `errored`.
		this.on("error", () => {});
	}

	receive(frame: StreamFrame): void {
		switch (frame.type) {
			case "data":
				this.#owed += frame.chunk.length;
				if (frame.seq !== this.#receivedFrames++) this.#fail("a frame was lost or repeated");
				else if (this.#owed > WINDOW_BYTES) this.#fail("the other end sent more than its window");
				else if (this.push(frame.chunk)) this.#repay();
				return;
			case "credit":
				this.#credit = Math.min(WINDOW_BYTES, this.#credit + frame.bytes);
				this.#flush();
				return;
			case "reset":
				this.#resetByPeer = true;
				this.#fail(oneLine(frame.reason));
		}
	}

	override _read(): void {
		this.#repay();
	}

	override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
		this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), undefined, done);
	}

	override _write(bytes: Buffer, _encoding: unknown, done: () => void): void {
		this.#unsent = { bytes, done };
		this.#flush();
	}

	override _destroy(error: Error | null, done: (error: Error | null) => void): void {
		if (!this.#resetByPeer) this.#send({ type: "reset", stream: this.#id, reason: "the other end closed the stream" });
		done(error);
	}

	#flush(): void {
		const unsent = this.#unsent;
		if (!unsent) return;
		while (unsent.bytes.length > 0) {
			if (this.#credit === 0) return;
			const chunk = unsent.bytes.subarray(0, Math.min(this.#credit, MAX_CHUNK_BYTES));
			unsent.bytes = unsent.bytes.subarray(chunk.length);
			this.#credit -= chunk.length;
			this.#send({ type: "data", stream: this.#id, seq: this.#sentFrames++, chunk });
		}
		this.#unsent = undefined;
		unsent.done();
	}

	#repay(): void {
		const bytes = this.#owed - this.readableLength;
		if (bytes < CREDIT_BATCH_BYTES) return;
		this.#owed -= bytes;
		this.#send({ type: "credit", stream: this.#id, bytes });
	}

	#fail(reason: string): void {
		this.destroy(new FleetError("unreachable", reason));
	}
}
