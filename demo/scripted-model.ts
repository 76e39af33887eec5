import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { Condition } from "../protocol/condition.ts";
import { explain, messageOf } from "../protocol/errors.ts";
import { anthropicMessages } from "./protocols/anthropic-messages.ts";
import { gemini } from "./protocols/gemini.ts";
import { openAiCompletions } from "./protocols/openai-completions.ts";
import { openAiResponses } from "./protocols/openai-responses.ts";
import type { Request } from "./protocols/protocol.ts";
import { refuse, Turn } from "./scripted-turn.ts";

const PROTOCOLS = [openAiCompletions, openAiResponses, anthropicMessages, gemini];

export type Script = (turn: Turn) => unknown;

/** In dollars per million tokens, so a turn with the default usage costs $0.002. */
const COST = { input: 1, output: 10, cacheRead: 0, cacheWrite: 0 };
const MODELS = [
	{ id: "main", reasoning: true, input: ["text", "image"], cost: COST },
	{ id: "small", cost: COST },
];

/**
 * "run: COMMAND" calls bash and then answers "ran: OUTPUT". A prompt that starts with "hold" is left open for
 * whoever takes it with `nextTurn`. Anything else is answered with "echo: PROMPT".
 */
export const echoScript: Script = (turn) => {
	if (turn.toolResult !== undefined) turn.reply(`ran: ${turn.toolResult.trim()}`);
	else if (turn.prompt.startsWith("run: ")) turn.callTool("bash", { command: turn.prompt.slice("run: ".length) });
	else if (!turn.prompt.startsWith("hold")) turn.reply(`echo: ${turn.prompt}`);
};

/** A streaming model server on loopback, whose answers come from a script. The URL chooses the protocol. */
export class ScriptedModel {
	script: Script;
	/** Every request that was accepted, in order. */
	readonly turns: Turn[] = [];
	/** Why each of the others was refused, as its provider would refuse it. */
	readonly refusals: string[] = [];
	readonly #taken = new WeakSet<Turn>();
	readonly #arrived = new Condition();
	readonly #server = createServer((request, response) => {
		this.#answer(request, response).catch((error) => response.destroy(error));
	});

	static async start(script = echoScript): Promise<ScriptedModel> {
		const model = new ScriptedModel(script);
		await once(model.#server.listen(0, "127.0.0.1"), "listening");
		return model;
	}

	private constructor(script: Script) {
		this.script = script;
	}

	get origin(): string {
		return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
	}

	/** The entry for a provider in Pi's models.json. */
	get provider() {
		return { baseUrl: `${this.origin}/v1`, api: "openai-completions", apiKey: "scripted", models: MODELS };
	}

	/** Entries for models.json that point Pi's own providers here, with Pi's own models, prices and request options. */
	get hostedProviders() {
		const at = (path: string) => ({ baseUrl: this.origin + path, apiKey: "scripted" });
		return { anthropic: at(""), openai: at("/v1"), google: at("/v1beta") };
	}

	/** Makes scripted/main the default model of the Pi that uses `agentDir`, with scripted/small beside it. */
	install(agentDir: string): void {
		mkdirSync(agentDir, { recursive: true });
		const settings = { defaultProvider: "scripted", defaultModel: "main", retry: { baseDelayMs: 10 } };
		writeFileSync(join(agentDir, "models.json"), JSON.stringify({ providers: { scripted: this.provider } }));
		writeFileSync(join(agentDir, "settings.json"), JSON.stringify(settings));
	}

	/** The first request, past or future, that matches and that no earlier call took. A string is sought in the prompt. */
	nextTurn(match: string | ((turn: Turn) => boolean) = ""): Promise<Turn> {
		const matches = typeof match === "string" ? (turn: Turn) => turn.prompt.includes(match) : match;
		return this.#arrived.until(() => {
			const turn = this.turns.find((found) => !this.#taken.has(found) && matches(found));
			if (turn) this.#taken.add(turn);
			return turn;
		});
	}

	close(): void {
		this.#server.close();
		this.#server.closeAllConnections();
	}

	async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
		const { url = "" } = request;
		const protocol = PROTOCOLS.find(({ route }) => route.test(url));
		if (!protocol) return void response.writeHead(404).end();
		const reject = (problem: string) => {
			this.refusals.push(problem);
			refuse(response, protocol.error(400, problem));
		};
		const body = await text(request);
		let read: Request;
		try {
			read = protocol.read(JSON.parse(body), url);
		} catch (error) {
			return reject(error instanceof z.ZodError ? explain(error) : messageOf(error));
		}
		if (read.problem) return reject(read.problem);
		const turn = new Turn(body, read, protocol, response);
		this.turns.push(turn);
		this.#arrived.notify();
		await this.script(turn);
	}
}
