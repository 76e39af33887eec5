import type { ServerResponse } from "node:http";
import type { Answer, Message, Protocol, Refusal, Request, StopReason, Usage } from "./protocols/protocol.ts";

export function refuse(response: ServerResponse, { status, headers, body }: Refusal): void {
	response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** One request to the scripted model, in any protocol. It stays open until it is finished or refused. */
export class Turn {
	/** The request exactly as it arrived. */
	readonly body: string;
	/** Resolves when the answer is complete or Pi hangs up. */
	readonly closed: Promise<void>;
	/** What `finish` reports to Pi as used. */
	usage: Usage = { prompt_tokens: 1000, completion_tokens: 100 };
	readonly #request: Request;
	readonly #protocol: Protocol;
	readonly #response: ServerResponse;
	#begun: Answer | undefined;
	#calledTool = false;

	constructor(body: string, request: Request, protocol: Protocol, response: ServerResponse) {
		this.body = body;
		this.#request = request;
		this.#protocol = protocol;
		this.#response = response;
		this.closed = new Promise((resolve) => response.once("close", resolve));
	}

	/** The request's fields, as its protocol names them. */
	get request(): Request["fields"] {
		return this.#request.fields;
	}

	textsOf(...roles: Message["role"][]): string[] {
		return this.#request.messages.filter(({ role }) => roles.includes(role)).map(({ text }) => text);
	}

	get system(): string {
		return this.textsOf("system").filter(Boolean).join("\n");
	}

	/** The latest user message. */
	get prompt(): string {
		return this.textsOf("user").at(-1) ?? "";
	}

	/** Set when the conversation ends with a tool's result. */
	get toolResult(): string | undefined {
		const last = this.#request.messages.findLast(({ role }) => role !== "system");
		return last?.role === "tool" ? last.text : undefined;
	}

	get toolNames(): string[] {
		return this.#request.toolNames;
	}

	/** Streams a piece of the answer. */
	say(text: string): void {
		this.#answer.say(text);
	}

	think(text: string): void {
		this.#answer.think?.(text);
	}

	reply(text: string): void {
		this.say(text);
		this.finish();
	}

	/** Begins a tool call, and returns the function that streams its JSON arguments. */
	beginToolCall(name: string): (piece: string) => void {
		this.#calledTool = true;
		return this.#answer.beginToolCall(name);
	}

	callTool(name: string, args: object): void {
		this.beginToolCall(name)(JSON.stringify(args));
		this.finish();
	}

	finish(reason: StopReason = this.#calledTool ? "tool_calls" : "stop"): void {
		this.#answer.finish(reason);
		this.#response.end();
	}

	fail(status: number, message: string): void {
		refuse(this.#response, this.#protocol.error(status, message));
	}

	/** Refuses with the provider's 429, which says that the limit resets in `seconds`. */
	rateLimit(seconds: number): void {
		refuse(this.#response, this.#protocol.rateLimit(seconds));
	}

	get #answer(): Answer {
		const send = (data: object | string, event?: string) => {
			if (!this.#response.headersSent) this.#response.writeHead(200, { "content-type": "text/event-stream" });
			const text = typeof data === "string" ? data : JSON.stringify(data);
			this.#response.write(`${event ? `event: ${event}\n` : ""}data: ${text}\n\n`);
		};
		this.#begun ??= this.#protocol.answer(send, this.#request, () => this.usage);
		return this.#begun;
	}
}
