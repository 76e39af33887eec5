import type { Duplex } from "node:stream";
import type * as z from "zod";
import { checked, FleetError } from "../errors.ts";
import { type Feature, type PeerName, requireFeatures } from "../features.ts";
import { Flow } from "./flow.ts";
import { type Exchange, Link, type LinkOptions } from "./link.ts";
import type { Api, CallName, InputOf, ItemOf, ParamsOf, ResultOf, StreamName, UploadName } from "./methods.ts";

type Request = {
	id: number;
	flow: Flow;
	reply: Promise<unknown>;
	succeed(value: unknown): void;
	fail(error: unknown): void;
};

export type CallerOptions = LinkOptions & { peer?: PeerName };

/**
 * The asking end of a connection. Requests run concurrently.
 * A lost connection fails each of them with the code `disconnected`; it never looks like the end of a stream.
 */
export class Caller<A extends Api> {
	readonly #api: A;
	readonly #link: Link;
	readonly #requests = new Map<number, Request>();
	readonly #peer: PeerName;
	#lastId = 0;

	static async open<A extends Api>(socket: Duplex, api: A, options?: CallerOptions): Promise<Caller<A>> {
		const caller = new Caller(socket, api, options);
		await caller.#link.ready;
		return caller;
	}

	private constructor(socket: Duplex, api: A, options?: CallerOptions) {
		this.#api = api;
		this.#peer = options?.peer ?? { name: "The other side" };
		this.#link = new Link(socket, (message, bytes) => this.#receive(message, bytes), options);
		this.closed.addEventListener("abort", () => {
			for (const request of this.#requests.values()) request.fail(this.closed.reason);
		});
	}

	get closed(): AbortSignal {
		return this.#link.closed;
	}

	has(feature: Feature): boolean {
		return this.#link.has(feature);
	}

	close(reason?: FleetError): void {
		this.#link.close(reason);
	}

	async call<Name extends CallName<A>>(
		method: Name,
		params: ParamsOf<A[Name]>,
		signal?: AbortSignal,
	): Promise<ResultOf<A[Name]>> {
		return this.#result(method, await this.#send(method, params, signal).reply);
	}

	/** Leaving the loop early cancels the stream. A two-way stream sends `input` meanwhile, as `upload` does. */
	async *stream<Name extends StreamName<A>>(
		method: Name,
		params: ParamsOf<A[Name]>,
		signal?: AbortSignal,
		input?: AsyncIterable<InputOf<A[Name]>>,
	): AsyncGenerator<ItemOf<A[Name]>> {
		const request = this.#send(method, params, signal);
		request.reply.catch(() => {});
		if (input) this.#sendInput(request, input);
		const { item } = this.#api[method] as { item: z.ZodType };
		try {
			yield* request.flow.receiveAll(item) as AsyncGenerator<ItemOf<A[Name]>>;
		} finally {
			this.#cancel(request, undefined);
		}
	}

	/** If `input` throws, the other end sees the request cancelled, never a short input. */
	async upload<Name extends UploadName<A>>(
		method: Name,
		params: ParamsOf<A[Name]>,
		input: AsyncIterable<InputOf<A[Name]>>,
		signal?: AbortSignal,
	): Promise<ResultOf<A[Name]>> {
		const request = this.#send(method, params, signal);
		this.#sendInput(request, input);
		return this.#result(method, await request.reply);
	}

	#sendInput(request: Request, input: AsyncIterable<unknown>): void {
		const answered = new AbortController();
		request.flow.sendAll(input, answered.signal).then(
			() => this.#link.send({ type: "done", id: request.id }),
			(error) => this.#cancel(request, error),
		);
		request.reply.finally(() => answered.abort()).catch(() => {});
	}

	#result<Name extends keyof A & string>(method: Name, value: unknown): ResultOf<A[Name]> {
		const { result } = this.#api[method] as { result: z.ZodType };
		return checked(result, value, `reply to ${method}`) as ResultOf<A[Name]>;
	}

	#send(method: string, value: unknown, signal?: AbortSignal): Request {
		signal?.throwIfAborted();
		requireFeatures(this.#api[method]?.needs ?? {}, value, (feature) => this.has(feature), this.#peer);
		const id = ++this.#lastId;
		this.#link.send({ type: "request", id, method, value });
		this.closed.throwIfAborted();

		const { promise, resolve, reject } = Promise.withResolvers<unknown>();
		const cancel = () => this.#cancel(request, signal?.reason);
		const finish = (error?: unknown) => {
			this.#requests.delete(id);
			signal?.removeEventListener("abort", cancel);
			request.flow.end(error);
		};
		const request: Request = {
			id,
			flow: new Flow(this.#link, id, this.#api[method]?.bulk),
			reply: promise,
			succeed: (result) => {
				finish();
				resolve(result);
			},
			fail: (error) => {
				finish(error);
				reject(error);
			},
		};
		signal?.addEventListener("abort", cancel);
		this.#requests.set(id, request);
		return request;
	}

	#cancel(request: Request, reason: unknown): void {
		if (!this.#requests.has(request.id)) return;
		request.fail(reason);
		this.#link.send({ type: "cancel", id: request.id });
	}

	#receive(message: Exchange, bytes: number): void {
		const request = this.#requests.get(message.id);
		if (message.type === "done") request?.succeed(message.value);
		else if (message.type === "failed") request?.fail(FleetError.fromFailure(message.failure));
		else if (message.type === "item") request?.flow.arrived(message.value, bytes);
		else if (message.type === "ack") request?.flow.acknowledged(message.bytes);
		else throw new Error(`it sent a ${message.type} to the calling end`);
	}
}
