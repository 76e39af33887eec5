import { Tiktoken } from "js-tiktoken/lite";
import o200k from "js-tiktoken/ranks/o200k_base";

const tokenizer = new Tiktoken(o200k);

/** The tokens of a request's system prompt and of its tools as JSON, by the tokenizer of OpenAI's current models. */
export const requestTokens = (turn: { system: string; body: string }): number =>
	tokenizer.encode(turn.system).length + tokenizer.encode(JSON.stringify(JSON.parse(turn.body).tools)).length;
