import { randomBytes } from "node:crypto";
import { type ClientOptions, WebSocket } from "ws";
import { decode, encode } from "../../mesh/encoding.ts";
import { MAX_FRAME_BYTES } from "../../mesh/limits.ts";
import { anySignal, unlessAborted } from "../../protocol/condition.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { proxyFor } from "../net/address.ts";
import { FromRadius, RELAY_PATH, type ToRadius } from "../wire/frames.ts";
import { MAX_STREAMS_PER_LINK } from "../wire/limits.ts";
import { RelayStream } from "./stream.ts";

export type LinkTiming = { connectMs: number; pingMs: number };
export const LINK_TIMING: LinkTiming = { connectMs: 5_000, pingMs: 4_000 };
const PINGS_ALLOWED = 3;

export type RelayLinkOptions = {
	env: NodeJS.ProcessEnv;
	timing: LinkTiming;
	/** Answers radius's challenge. */
	introduce: (nonce: string) => ToRadius;
	/** `from` is radius's claim about the caller, and is not verified yet. */
	onStream?: (stream: RelayStream, from: string) => void;
	/** If it throws, the link closes. */
	onNews?: (news: Extract<FromRadius, { type: "roster" | "seen" }>) => void;
};

/** One WebSocket to one radius, carrying any number of streams. Once closed it stays closed. */
export class RelayLink {
	readonly url: string;
	readonly #socket: WebSocket;
	readonly #options: RelayLinkOptions;
	readonly #streams = new Map<string, RelayStream>();
	readonly #welcome = Promise.withResolvers<void>();
	readonly #ended = Promise.withResolvers<FleetError>();
	/** One for each ping that radius has yet to answer, oldest first. */
	readonly #awaitingPong: (() => void)[] = [];
	readonly #pulse: NodeJS.Timeout;
	#silentPings = 0;
	#failure: FleetError | undefined;

	/** Resolves with the cause. */
	readonly closed = this.#ended.promise;
	pass: Extract<FromRadius, { type: "welcome" }>["pass"];

	/** Resolves once radius has let this machine in. `owner` cancels only the attempt. */
	static async open(url: string, options: RelayLinkOptions, owner: AbortSignal): Promise<RelayLink> {
		const deadline = AbortSignal.timeout(options.timing.connectMs);
		const signal = anySignal([owner, deadline]);
		let link: RelayLink | undefined;
		try {
			link = new RelayLink(
				url,
				await unlessAborted(openSocket(new URL(url + RELAY_PATH), options.env, signal), signal),
				options,
			);
			await unlessAborted(link.#welcome.promise, signal);
			return link;
		} catch (error) {
			link?.close();
			if (error instanceof FleetError) throw error;
			throw lost(url, deadline.aborted ? `no answer in ${options.timing.connectMs / 1000} s` : messageOf(error));
		}
	}

	private constructor(url: string, socket: WebSocket, options: RelayLinkOptions) {
		this.url = url;
		this.#socket = socket;
		this.#options = options;
		this.#welcome.promise.catch(() => {});
		socket.on("message", (bytes: Buffer) => {
			this.#silentPings = 0;
			try {
				const frame = decode(FromRadius, bytes);
				if (frame && !this.#failure) this.#receive(frame);
			} catch (error) {
				this.close(lost(url, `a frame could not be used (${oneLine(messageOf(error), 200)})`));
			}
		});
		socket.on("error", (error) => this.close(lost(url, error.message)));
		socket.on("close", () => this.close());
		this.#pulse = setInterval(() => this.#ping(), options.timing.pingMs).unref();
	}

	/** Returns at once. If the machine is absent, the stream is destroyed with `unreachable`. */
	dial(to: string): RelayStream {
		const id = randomBytes(9).toString("base64url");
		const stream = this.#addStream(id);
		if (this.#failure) stream.destroy(this.#failure);
		this.send({ type: "open", stream: id, to });
		return stream;
	}

	send(frame: ToRadius): void {
		if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(encode(frame));
	}

	/** Resolves when radius has handled everything sent so far, or the link has closed. */
	settled(): Promise<void> {
		if (this.#failure) return Promise.resolve();
		this.send({ type: "ping" });
		return new Promise((resolve) => this.#awaitingPong.push(resolve));
	}

	close(failure = lost(this.url, "the connection closed")): void {
		if (this.#failure) return;
		this.#failure = failure;
		clearInterval(this.#pulse);
		this.#socket.terminate();
		for (const stream of this.#streams.values()) stream.destroy(failure);
		for (const resolve of this.#awaitingPong.splice(0)) resolve();
		this.#welcome.reject(failure);
		this.#ended.resolve(failure);
	}

	#receive(frame: FromRadius): void {
		switch (frame.type) {
			case "data":
			case "credit":
			case "reset":
				this.#streams.get(frame.stream)?.receive(frame);
				return;
			case "challenge":
				this.send(this.#options.introduce(frame.nonce));
				return;
			case "welcome":
				this.pass = frame.pass;
				this.#welcome.resolve();
				return;
			case "refused":
				this.close(FleetError.fromFailure(frame.failure));
				return;
			case "incoming":
				if (this.#options.onStream && !this.#streams.has(frame.stream) && this.#streams.size < MAX_STREAMS_PER_LINK) {
					this.#options.onStream(this.#addStream(frame.stream), frame.from);
				} else this.send({ type: "reset", stream: frame.stream, reason: "it takes no more streams" });
				return;
			case "pong":
				this.#awaitingPong.shift()?.();
				return;
			default:
				this.#options.onNews?.(frame);
		}
	}

	#addStream(id: string): RelayStream {
		const stream = new RelayStream(id, (frame) => this.send(frame));
		this.#streams.set(id, stream);
		return stream.once("close", () => this.#streams.delete(id));
	}

	/** Counts pings rather than time, so that a pause of this process is not blamed on radius. */
	#ping(): void {
		if (++this.#silentPings > PINGS_ALLOWED) this.close(lost(this.url, "it has gone silent"));
		else if (this.pass) void this.settled();
	}
}

const lost = (url: string, cause: string) =>
	new FleetError("radius_unreachable", `Radius at ${url} cannot be reached: ${cause}.`);

async function openSocket(relay: URL, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<WebSocket> {
	const options: ClientOptions = { maxPayload: MAX_FRAME_BYTES, perMessageDeflate: false };
	const proxy = proxyFor(relay, env);
	if (proxy) {
		const { tunnel } = await import("../net/tunnel.ts");
		const socket = await tunnel(proxy, relay, signal);
		Object.assign(options, { createConnection: () => socket });
	}
	return new WebSocket(relay, options);
}
