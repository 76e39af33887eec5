import type { Duplex } from "node:stream";
import * as z from "zod";
import { Condition } from "../condition.ts";
import { checked, Failure, FleetError, messageOf } from "../errors.ts";
import { FEATURES, type Feature } from "../features.ts";
import { encodeFrame, FrameDecoder } from "../framing.ts";
import { MAX_MESSAGE_BYTES } from "../limits.ts";

/** Every version this release speaks. A new field or method needs no new version. */
const PROTOCOLS = [1];
const HELLO_TIMEOUT_MS = 15_000;
const MAX_UNSENT_BYTES = 2 * MAX_MESSAGE_BYTES;

const id = z.number();
const value = z.unknown().optional();
const Message = z.discriminatedUnion("type", [
	z.object({
		type: z.literal("hello"),
		protocols: z.array(z.number()).max(256),
		features: z.array(z.string()).max(1024).optional(),
	}),
	z.object({ type: z.literal("ping") }),
	z.object({ type: z.literal("pong") }),
	z.object({ type: z.literal("request"), id, method: z.string(), value }),
	z.object({ type: z.literal("cancel"), id }),
	z.object({ type: z.literal("item"), id, value }),
	z.object({ type: z.literal("ack"), id, bytes: z.number() }),
	z.object({ type: z.literal("done"), id, value }),
	z.object({ type: z.literal("failed"), id, failure: Failure }),
]);
type Message = z.infer<typeof Message>;
/** A message that belongs to one request. */
export type Exchange = Extract<Message, { id: number }>;

export type LinkOptions = {
	/** Pings the other end, and closes the link after hearing nothing for this long. */
	silenceMs?: number;
	maxFrameBytes?: number;
};

/** Framed messages over any Duplex, once both ends have said which protocols they speak. */
export class Link {
	readonly #socket: Duplex;
	readonly #lifetime = new AbortController();
	readonly #greeting = Promise.withResolvers<void>();
	readonly #receive: (message: Exchange, bytes: number) => void;
	readonly #pings = { sent: 0, answered: 0, changed: new Condition() };
	#protocol: number | undefined;
	#features: string[] = [];

	/** Aborts, with a FleetError as its reason, when the link closes for any cause. */
	readonly closed = this.#lifetime.signal;
	readonly ready = this.#greeting.promise;

	constructor(socket: Duplex, receive: (message: Exchange, bytes: number) => void, options: LinkOptions = {}) {
		this.#socket = socket;
		this.#receive = receive;
		this.ready.catch(() => {});
		const decoder = new FrameDecoder(options.maxFrameBytes);
		socket.on("data", (chunk: Buffer) => {
			try {
				for (const { value, bytes } of decoder.push(chunk)) this.#dispatch(checked(Message, value, "message"), bytes);
			} catch (error) {
				this.close(new FleetError("disconnected", `The other end broke the protocol: ${messageOf(error)}`));
			}
		});
		socket.on("error", (error) =>
			this.close(new FleetError("disconnected", `The connection failed: ${error.message}`)),
		);
		socket.on("end", () => this.close());
		socket.on("close", () => this.close());

		const overdue = setTimeout(() => this.#closeAsSilent(HELLO_TIMEOUT_MS), HELLO_TIMEOUT_MS).unref();
		this.ready.finally(() => clearTimeout(overdue)).catch(() => {});
		if (options.silenceMs) this.#watchForSilence(options.silenceMs);
		this.send({ type: "hello", protocols: PROTOCOLS, features: FEATURES });
	}

	/** Whether the other end has a feature. That is known once `ready` has resolved. */
	has(feature: Feature): boolean {
		return this.#features.includes(feature);
	}

	/** Returns the size of the frame. Throws only for a message over the limit. */
	send(message: Message): number {
		const frame = encodeFrame(message);
		if (this.#socket.writableLength > MAX_UNSENT_BYTES) {
			this.close(new FleetError("disconnected", "The other end stopped reading."));
		}
		if (!this.closed.aborted) this.#socket.write(frame);
		return frame.length;
	}

	/** Resolves when the other end has received all that was sent before, since it answers pings in order. */
	async delivered(): Promise<void> {
		const ping = this.#ping();
		await this.#pings.changed.until(() => this.#pings.answered >= ping, this.closed);
	}

	close(reason = new FleetError("disconnected", "The connection closed.")): void {
		this.#lifetime.abort(reason);
		this.#greeting.reject(reason);
		this.#socket.destroy();
	}

	#dispatch(message: Message, bytes: number): void {
		if (this.closed.aborted) return;
		if (message.type === "pong") {
			this.#pings.answered++;
			this.#pings.changed.notify();
		} else if (message.type === "hello") this.#agree(message.protocols, message.features);
		else if (this.#protocol === undefined) throw new Error("it did not say hello");
		else if (message.type === "ping") this.send({ type: "pong" });
		else this.#receive(message, bytes);
	}

	/** Returns how many have been sent. */
	#ping(): number {
		this.send({ type: "ping" });
		return ++this.#pings.sent;
	}

	#agree(theirs: number[], features: string[] = []): void {
		this.#features = features;
		this.#protocol = PROTOCOLS.findLast((version) => theirs.includes(version));
		if (this.#protocol !== undefined) this.#greeting.resolve();
		else this.close(new FleetError("incompatible", `This side speaks protocol ${PROTOCOLS}, the other ${theirs}.`));
	}

	/** Counts pings rather than time, so that a pause of this process is not blamed on the other. */
	#watchForSilence(silenceMs: number): void {
		const pingsAllowed = 3;
		let unanswered = 0;
		this.#socket.on("data", () => {
			unanswered = 0;
		});
		const pulse = setInterval(
			() => {
				if (++unanswered > pingsAllowed) this.#closeAsSilent(silenceMs);
				else this.#ping();
			},
			silenceMs / (pingsAllowed + 1),
		).unref();
		this.closed.addEventListener("abort", () => clearInterval(pulse));
	}

	#closeAsSilent(waitedMs: number): void {
		this.close(new FleetError("disconnected", `The other end said nothing for ${waitedMs / 1000} s.`));
	}
}
