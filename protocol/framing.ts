// These entries leave out msgpackr's native addon, which takes longer to load than it saves.
import { Packr, RESERVE_START_SPACE } from "msgpackr/pack";
import { Unpackr } from "msgpackr/unpack";
import { hasAtMostValues } from "./count-values.ts";
import { FleetError } from "./errors.ts";
import { KIB, MAX_MESSAGE_BYTES, MAX_MESSAGE_VALUES, MIB } from "./limits.ts";

const PREFIX_BYTES = 4;
const MAX_KEPT_BYTES = 512 * KIB;
const packr = new Packr({ useRecords: false, variableMapSize: true });
const unpackr = new Unpackr({ useRecords: false, mapsAsObjects: true, structuredClone: false });

function refuseOversized(bytes: number, maxBytes: number): void {
	if (bytes <= maxBytes) return;
	const limit = maxBytes >= MIB ? `${maxBytes / MIB} MiB` : `${maxBytes} bytes`;
	throw new FleetError("too_large", `A message of ${bytes} bytes is over the limit of ${limit}.`);
}

function refuseCrowded(body: Buffer): void {
	if (hasAtMostValues(body, MAX_MESSAGE_VALUES)) return;
	throw new FleetError("too_large", `A message is over the limit of ${MAX_MESSAGE_VALUES} plain values.`);
}

/** A frame is a 32-bit big-endian length, then that many bytes of MessagePack. */
export function encodeFrame(value: unknown): Buffer {
	const frame = packr.pack(value, RESERVE_START_SPACE | PREFIX_BYTES);
	// msgpackr would keep its buffer for good, and that is up to four times the largest message. So a large frame takes it.
	const takesBuffer = frame.length > MAX_KEPT_BYTES;
	if (takesBuffer) packr.useBuffer(Buffer.allocUnsafeSlow(8 * KIB));
	const body = frame.subarray(PREFIX_BYTES);
	refuseOversized(body.length, MAX_MESSAGE_BYTES);
	refuseCrowded(body);
	frame.writeUInt32BE(body.length);
	// A small frame is copied, so that one that waits for a slow reader does not hold all of the shared buffer.
	return takesBuffer ? frame : Buffer.from(frame);
}

export class FrameDecoder {
	readonly #maxBytes: number;
	#pieces: Buffer[] = [];
	#buffered = 0;
	#needed = PREFIX_BYTES;

	constructor(maxBytes = MAX_MESSAGE_BYTES) {
		this.#maxBytes = maxBytes;
	}

	/** Yields the frames that `chunk` completes. After it throws, the stream cannot be read further. */
	*push(chunk: Buffer): Generator<{ value: unknown; bytes: number }> {
		this.#pieces.push(chunk);
		this.#buffered += chunk.length;
		if (this.#buffered < this.#needed) return;

		let rest = this.#pieces.length === 1 ? chunk : Buffer.concat(this.#pieces);
		while (true) {
			const bodyBytes = rest.length < PREFIX_BYTES ? 0 : rest.readUInt32BE();
			refuseOversized(bodyBytes, this.#maxBytes);
			this.#needed = PREFIX_BYTES + bodyBytes;
			if (rest.length < this.#needed) break;
			const body = rest.subarray(PREFIX_BYTES, this.#needed);
			refuseCrowded(body);
			yield { value: unpackr.unpack(body), bytes: this.#needed };
			rest = rest.subarray(this.#needed);
		}
		this.#pieces = rest.length > 0 ? [rest] : [];
		this.#buffered = rest.length;
	}
}
