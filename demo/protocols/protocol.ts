import { createHmac } from "node:crypto";

/** A message of any protocol, reduced to what a script looks at. */
export type Message = { role: "system" | "user" | "assistant" | "tool"; text: string };

export type Request = {
	/** The JSON that was sent, with the model's id even where the protocol has that in the URL. */
	fields: { model: string } & Record<string, unknown>;
	messages: Message[];
	toolNames: string[];
	/** Why the real service would answer 400. */
	problem: string | undefined;
};

export type Usage = { prompt_tokens: number; completion_tokens: number };
export type StopReason = "stop" | "tool_calls" | "length";

/** Writes one server-sent event. */
export type Send = (data: object | string, event?: string) => void;

/** Streams one answer. */
export type Answer = {
	say(text: string): void;
	/** Only Chat Completions takes reasoning from the script. The other protocols add their own. */
	think?(text: string): void;
	/** Returns the function that streams the call's JSON arguments. */
	beginToolCall(name: string): (piece: string) => void;
	finish(reason: StopReason): void;
};

export type Refusal = { status: number; headers?: Record<string, string>; body: object };

/** One provider's wire format, and the rules by which it refuses a conversation. */
export type Protocol = {
	/** Matches the URL of a request. */
	route: RegExp;
	/** Throws a ZodError for a request of the wrong shape. */
	read(json: unknown, url: string): Request;
	/** If the protocol signs reasoning, the answer includes signed reasoning, which later requests must send back. */
	answer(send: Send, request: Request, usage: () => Usage): Answer;
	error(status: number, message: string): Refusal;
	rateLimit(seconds: number): Refusal;
};

export const THOUGHT = "I will follow the script.";

/** Valid only for this model and this content, as a provider's signatures are. */
export const sign = (model: string, content: string): string =>
	createHmac("sha256", model).update(content).digest("base64");

let lastId = 0;
export const newId = (prefix: string): string => `${prefix}_${++lastId}`;

export const joinText = (content: string | readonly { text?: string }[] | null | undefined): string =>
	typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("");
