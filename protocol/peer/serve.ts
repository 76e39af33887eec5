import type { Duplex } from "node:stream";
import { checked, FleetError } from "../errors.ts";
import { Flow } from "./flow.ts";
import { type Exchange, Link, type LinkOptions } from "./link.ts";
import type { Api, Handlers } from "./methods.ts";

const MAX_OPEN_REQUESTS = 4096;

type AnyHandler = (params: unknown, signal: AbortSignal, input?: AsyncIterable<unknown>) => unknown;
type Request = { flow: Flow; lifetime: AbortController };

export type ServeOptions = LinkOptions & {
	/** Hears of anything a handler threw that was not a FleetError. */
	onFault?: (error: unknown, method: string) => void;
};

/** The answering end of a connection. Nothing a caller sends, and nothing a handler throws, escapes it. */
export function serve<A extends Api>(socket: Duplex, api: A, handlers: Handlers<A>, options: ServeOptions = {}): Link {
	const requests = new Map<number, Request>();
	const link = new Link(socket, receive, options);
	link.closed.addEventListener("abort", () => {
		for (const request of requests.values()) cancel(request, link.closed.reason);
	});
	return link;

	function receive(message: Exchange, bytes: number): void {
		const request = requests.get(message.id);
		if (message.type === "request") {
			if (request) throw new Error("it reused a request id");
			void answer(message.id, message.method, message.value);
		} else if (!request) return;
		else if (message.type === "item") request.flow.arrived(message.value, bytes);
		else if (message.type === "ack") request.flow.acknowledged(message.bytes);
		else if (message.type === "done") request.flow.end();
		else cancel(request, new FleetError("disconnected", "The caller cancelled the request."));
	}

	function cancel({ flow, lifetime }: Request, reason: unknown): void {
		flow.end(reason);
		lifetime.abort(reason);
	}

	async function answer(id: number, name: string, params: unknown): Promise<void> {
		const request = { flow: new Flow(link, id, api[name]?.bulk), lifetime: new AbortController() };
		requests.set(id, request);
		try {
			link.send({ type: "done", id, value: await run(name, params, request) });
		} catch (error) {
			if (request.lifetime.signal.aborted) return;
			if (!(error instanceof FleetError)) options.onFault?.(error, name);
			link.send({ type: "failed", id, failure: FleetError.from(error).toFailure() });
		} finally {
			requests.delete(id);
		}
	}

	function run(name: string, value: unknown, { flow, lifetime: { signal } }: Request): unknown {
		if (requests.size > MAX_OPEN_REQUESTS) {
			throw new FleetError("overloaded", `A connection may have ${MAX_OPEN_REQUESTS} requests open.`);
		}
		const method = Object.hasOwn(api, name) ? api[name] : undefined;
		if (!method) throw new FleetError("incompatible", `The other side has no method "${name.slice(0, 64)}".`);
		const handler = handlers[name] as AnyHandler;
		const params = checked(method.params, value, `${name} request`);
		const output = handler(params, signal, method.input && flow.receiveAll(method.input));
		return "item" in method ? flow.sendAll(output as AsyncIterable<unknown>, signal) : output;
	}
}
