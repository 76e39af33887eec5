// What Pi's requests cost, for instances, subagent tasks and handoffs alike.
import * as z from "zod";
import { Usage } from "../protocol/api/tasks.ts";
import { Message, textOf } from "./messages.ts";
import type { PiRecord } from "./output.ts";

/** Pi's own rule for estimates. */
const CHARACTERS_PER_TOKEN = 4;
const TOKEN_KINDS = ["input", "output", "cacheRead", "cacheWrite"] as const;

/** In dollars per million tokens. */
export type Prices = { input: number; output: number; cacheRead?: number };

const name = z.string().optional().catch(undefined);
/** A message, a session entry or a compaction that reports what it used. */
const Charge = z.object({ provider: name, model: name, usage: Usage });
export type Charge = { provider?: string; model?: string; usage: Usage };

/** The field of each event that may be a charge. Subagents, handoffs and cache warming append theirs as entries. */
const CHARGE_FIELDS = new Map([
	["message_end", "message"],
	["entry_appended", "entry"],
	["compaction_end", "result"],
]);
const Delta = z.object({ delta: z.string() });
const Compacted = z.object({ estimatedTokensAfter: z.number() });

export const tokensOf = (usage: Usage): number =>
	usage.totalTokens || TOKEN_KINDS.reduce((sum, kind) => sum + usage[kind], 0);

export const estimateTokens = (characters: number): number => Math.ceil(characters / CHARACTERS_PER_TOKEN);

/** The dollars that a session's entries record. */
export const costOfEntries = (entries: readonly { type: string; message?: unknown }[]): number =>
	entries.reduce((sum, entry) => {
		const charge = Charge.safeParse(entry.type === "message" ? entry.message : entry).data;
		return sum + (charge?.usage.cost.total ?? 0);
	}, 0);

/**
 * Adds to `reported` what a provider bills for a stream that ended early. Most providers report usage only at the end
 * of a stream. Anthropic reports the input at its start, and that figure is kept.
 */
export function withEstimate(
	reported: Usage | undefined,
	estimate: { input: number; output: number; cacheRead?: number },
	prices: Prices | undefined,
): Usage {
	const usage: Usage = Usage.parse(reported ?? { cost: {} });
	const knowsInput = usage.input + usage.cacheRead + usage.cacheWrite > 0;
	for (const kind of knowsInput ? (["output"] as const) : (["input", "cacheRead", "output"] as const)) {
		const missing = Math.max(0, (estimate[kind] ?? 0) - usage[kind]);
		const dollars = (missing * (prices?.[kind] ?? 0)) / 1e6;
		usage[kind] += missing;
		usage.totalTokens += missing;
		usage.cost[kind] += dollars;
		usage.cost.total += dollars;
	}
	return usage;
}

/** Reads the charges in one Pi's events, and estimates those of answers that were cut short. */
export class UsageMeter {
	/** The size of the model's latest request and answer. */
	contextTokens: number | undefined;
	readonly #prices: () => Prices | undefined;
	/** The tokens that the provider probably has in its cache, and the others that the next request carries. */
	#nextRequest = { cacheRead: 0, input: 0 };
	/** Set from an answer's first token to its end. */
	#streamedCharacters: number | undefined;

	constructor(prices: () => Prices | undefined) {
		this.#prices = prices;
	}

	/** Pi has opened or compacted a session, which now holds `tokens`. */
	startFrom(tokens: number): void {
		this.#nextRequest = { cacheRead: 0, input: tokens };
	}

	observe(event: PiRecord): Charge | undefined {
		if (event.type === "message_update") {
			const delta = Delta.safeParse(event.assistantMessageEvent).data?.delta ?? "";
			this.#streamedCharacters = (this.#streamedCharacters ?? 0) + delta.length;
		}
		const field = CHARGE_FIELDS.get(event.type);
		if (!field) return undefined;
		const charge = Charge.safeParse(event[field]).data;
		if (event.type === "compaction_end" && event.result)
			this.startFrom(Compacted.safeParse(event.result).data?.estimatedTokensAfter ?? 0);
		const message = event.type === "message_end" ? Message.safeParse(event.message).data : undefined;
		if (message?.role === "assistant") return this.#endAnswer(message, charge);
		if (message) this.#nextRequest.input += estimateTokens(textOf(message).length);
		return charge;
	}

	/** The estimate for an answer that is streaming and will never be finished, as when Pi has exited. */
	abandonAnswer(reported?: Charge): Charge | undefined {
		if (this.#streamedCharacters === undefined) return reported;
		const estimate = { ...this.#nextRequest, output: estimateTokens(this.#streamedCharacters) };
		this.#streamedCharacters = undefined;
		return { ...reported, usage: withEstimate(reported?.usage, estimate, this.#prices()) };
	}

	#endAnswer({ stopReason }: Message, charge: Charge | undefined): Charge | undefined {
		if (stopReason === "aborted" || stopReason === "error") return this.abandonAnswer(charge);
		this.#streamedCharacters = undefined;
		const tokens = charge && tokensOf(charge.usage);
		if (tokens) {
			const isCached = charge.usage.cacheRead + charge.usage.cacheWrite > 0;
			this.contextTokens = tokens;
			this.#nextRequest = isCached ? { cacheRead: tokens, input: 0 } : { cacheRead: 0, input: tokens };
		}
		return charge;
	}
}
