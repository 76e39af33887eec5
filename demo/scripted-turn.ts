import type { ServerResponse } from "node:http";
import * as z from "zod";

const Message = z.looseObject({
	role: z.string(),
	content: z.union([z.string(), z.array(z.looseObject({ text: z.string().optional() }))]).nullish(),
	tool_calls: z.array(z.looseObject({ id: z.string() })).optional(),
	tool_call_id: z.string().optional(),
});
type Message = z.infer<typeof Message>;

export const ChatRequest = z.looseObject({
	model: z.string(),
	messages: z.array(Message),
	tools: z.array(z.looseObject({ function: z.looseObject({ name: z.string() }) })).default([]),
});

const textOf = ({ content }: Message): string =>
	typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("");

let lastCallId = 0;

/** One request to the scripted model. It stays open until `reply`, `callTool`, `finish` or `fail`. */
export class Turn {
	/** The request exactly as it arrived. */
	readonly body: string;
	readonly request: z.infer<typeof ChatRequest>;
	/** Resolves when the answer is complete or Pi hangs up. */
	readonly closed: Promise<void>;
	/** What `finish` reports to Pi as used. */
	usage = { prompt_tokens: 1000, completion_tokens: 100 };
	readonly #response: ServerResponse;
	#toolCalls = 0;

	constructor(body: string, response: ServerResponse) {
		this.body = body;
		this.request = ChatRequest.parse(JSON.parse(body));
		this.#response = response;
		this.closed = new Promise((resolve) => response.once("close", resolve));
	}

	textsOf(...roles: string[]): string[] {
		return this.request.messages.filter(({ role }) => roles.includes(role)).map(textOf);
	}

	get system(): string {
		return this.textsOf("system", "developer").join("\n");
	}

	/** The latest user message. */
	get prompt(): string {
		return this.textsOf("user").at(-1) ?? "";
	}

	/** Set when the request ends with a tool's result. */
	get toolResult(): string | undefined {
		const last = this.request.messages.at(-1);
		return last?.role === "tool" ? textOf(last) : undefined;
	}

	get toolNames(): string[] {
		return this.request.tools.map((tool) => tool.function.name);
	}

	/** The id of a tool call that is not answered before the conversation moves on. */
	get unansweredCall(): string | undefined {
		const open = new Set<string | undefined>();
		for (const message of this.request.messages) {
			if (message.role === "tool") open.delete(message.tool_call_id);
			else if (open.size > 0) break;
			for (const { id } of message.tool_calls ?? []) open.add(id);
		}
		return [...open][0];
	}

	/** Streams a piece of the answer. */
	say(text: string): void {
		this.#chunk({ content: text });
	}

	reply(text: string): void {
		this.say(text);
		this.finish();
	}

	/** Begins a tool call, and returns the function that streams its JSON arguments. */
	beginToolCall(name: string): (piece: string) => void {
		const index = this.#toolCalls++;
		const id = `call_${++lastCallId}`;
		this.#chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] });
		return (piece) => this.#chunk({ tool_calls: [{ index, function: { arguments: piece } }] });
	}

	callTool(name: string, args: object): void {
		this.beginToolCall(name)(JSON.stringify(args));
		this.finish();
	}

	finish(reason = this.#toolCalls > 0 ? "tool_calls" : "stop"): void {
		this.#send({ choices: [{ index: 0, delta: {}, finish_reason: reason }], usage: this.usage });
		this.#response.end("data: [DONE]\n\n");
	}

	fail(status: number, message: string): void {
		this.#response.writeHead(status, { "content-type": "application/json" });
		this.#response.end(JSON.stringify({ error: { message } }));
	}

	#chunk(delta: object): void {
		this.#send({ choices: [{ index: 0, delta: { role: "assistant", ...delta } }] });
	}

	#send(fields: object): void {
		if (!this.#response.headersSent) this.#response.writeHead(200, { "content-type": "text/event-stream" });
		const chunk = { id: "scripted", object: "chat.completion.chunk", model: this.request.model, ...fields };
		this.#response.write(`data: ${JSON.stringify(chunk)}\n\n`);
	}
}
