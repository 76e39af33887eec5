import { randomUUID } from "node:crypto";
import type { WebSocket } from "ws";
import { decode, encode } from "../../mesh/encoding.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { type FromRadius, ToRadius } from "../wire/frames.ts";
import type { Services } from "./services.ts";

const GOODBYE_MS = 1_000;

/** One machine's WebSocket: frames in and out, a deadline, and an end that is reported exactly once. */
export class RelayConnection {
	readonly id: string = randomUUID();
	readonly #socket: WebSocket;
	readonly #services: Services;
	#ended = false;

	/** On the monotonic clock. The relay's sweep closes the connection once it has passed. */
	deadlineMs = 0;
	/** If it throws, the connection is refused with that error. */
	onFrame: (frame: ToRadius, bytes: number) => void = () => {};
	onEnd = () => {};

	constructor(socket: WebSocket, services: Services) {
		this.#socket = socket;
		this.#services = services;
		socket.on("message", (bytes: Buffer) => this.#receive(bytes));
		socket.on("error", (error) => this.refuse(brokeProtocol(error)));
		socket.on("close", () => this.#end());
	}

	get isOpen(): boolean {
		return !this.#ended;
	}

	get queuedBytes(): number {
		return this.#socket.bufferedAmount;
	}

	allow(ms: number): void {
		this.deadlineMs = performance.now() + ms;
	}

	send(frame: FromRadius): void {
		if (this.#ended) return;
		if (this.queuedBytes > 2 * this.#services.limits.queuedBytes) this.#socket.terminate();
		else this.#socket.send(encode(frame));
	}

	/** Sends the error to the machine, then closes. Frames that arrive afterwards are ignored. */
	refuse(error: FleetError): void {
		if (this.#ended) return;
		const { log, metrics } = this.#services;
		metrics.refusals.inc({ code: error.code });
		log.info({ link: this.id, code: error.code, cause: error.message }, "closed a link");
		this.send({ type: "refused", failure: error.toFailure() });
		this.#end();
		this.#socket.close();
		setTimeout(() => this.#socket.terminate(), GOODBYE_MS).unref();
	}

	#receive(bytes: Buffer): void {
		if (this.#ended) return;
		try {
			const frame = decode(ToRadius, bytes);
			if (frame) this.onFrame(frame, bytes.length);
		} catch (error) {
			this.refuse(error instanceof FleetError ? error : brokeProtocol(error));
		}
	}

	#end(): void {
		if (this.#ended) return;
		this.#ended = true;
		this.onEnd();
	}
}

export const brokeProtocol = (cause: unknown): FleetError =>
	new FleetError("incompatible", `Radius cannot use a frame: ${oneLine(messageOf(cause), 200)}`);
