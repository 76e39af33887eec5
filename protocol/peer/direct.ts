import type { Caller } from "./caller.ts";
import type { Api, Handlers } from "./methods.ts";

/** Whatever takes requests: a connection, or handlers in this process. */
export type Endpoint<A extends Api> = Pick<Caller<A>, "call" | "stream" | "upload" | "has">;

/** Calls handlers as a connection would, so that the caller need not care which it has. */
export function direct<A extends Api>(api: A, handlers: Handlers<A>): Endpoint<A> {
	function run(name: string, params: unknown, signal = new AbortController().signal, input?: unknown) {
		return (handlers[name] as (...args: unknown[]) => never)(api[name]?.params.parse(params), signal, input);
	}
	return {
		has: () => true,
		call: async (name, params, signal) => run(name, params, signal),
		stream: (name, params, signal, input) => run(name, params, signal, input),
		upload: async (name, params, input, signal) => run(name, params, signal, input),
	};
}
