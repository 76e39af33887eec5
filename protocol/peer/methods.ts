import type * as z from "zod";
import type { Needs } from "../features.ts";

type Method = {
	params: z.ZodType;
	/**
	 * Whether a request may be sent again when the link is lost before its reply.
	 * While the machine that it is for is away, "bounded" gives up after about a minute, and "unbounded" keeps waiting.
	 */
	retry: "never" | "bounded" | "unbounded";
	needs?: Needs;
	/** It carries files or a conversation, and gets a wider flow-control window. */
	bulk?: true;
};
type Call = Method & { result: z.ZodType; input?: z.ZodType };
/** With `input`, the stream is two-way: its caller sends items too. */
type Stream = Method & { item: z.ZodType; input?: z.ZodType };
/** A call whose caller also sends a stream of `input`. */
type Upload = Call & { input: z.ZodType };

/** An API is a table of methods. Both ends derive their types from it, and each checks what it receives. */
export type Api = Record<string, Call | Stream | Upload>;

type NamesOf<A extends Api, Kind> = { [Name in keyof A]: A[Name] extends Kind ? Name : never }[keyof A] & string;
export type UploadName<A extends Api> = NamesOf<A, Upload>;
export type CallName<A extends Api> = Exclude<NamesOf<A, Call>, UploadName<A>>;
export type StreamName<A extends Api> = NamesOf<A, Stream>;

export type ParamsOf<M> = M extends { params: infer S } ? z.input<S> : never;
export type CheckedParamsOf<M> = M extends { params: infer S } ? z.output<S> : never;
export type ResultOf<M> = M extends { result: infer S } ? z.output<S> : never;
export type ItemOf<M> = M extends { item: infer S } ? z.output<S> : never;
export type InputOf<M> = M extends { input: infer S } ? z.output<S> : never;
/** The last argument of a two-way stream. Any other stream has none. */
export type StreamInput<M> = M extends { input: z.ZodType } ? [input: AsyncIterable<InputOf<M>>] : [];

/** `signal` aborts when the caller cancels or the connection closes. */
export type Handlers<A extends Api> = {
	[Name in keyof A]: A[Name] extends Stream
		? (
				params: CheckedParamsOf<A[Name]>,
				signal: AbortSignal,
				...input: StreamInput<A[Name]>
			) => AsyncIterable<ItemOf<A[Name]>>
		: (
				params: CheckedParamsOf<A[Name]>,
				signal: AbortSignal,
				input: AsyncIterable<InputOf<A[Name]>>,
			) => Promise<ResultOf<A[Name]>> | ResultOf<A[Name]>;
};
