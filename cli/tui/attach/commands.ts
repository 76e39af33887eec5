// Pi's built-in slash commands belong to its own terminal, so the ones that RPC can do are done again here.
import { type AutocompleteProvider, CombinedAutocompleteProvider, fuzzyFilter } from "@earendil-works/pi-tui";
import * as z from "zod";
import { FleetError } from "../../../protocol/errors.ts";
import { type PiCommand, THINKING_LEVELS } from "../../../protocol/instance.ts";
import { oneLine } from "../../../protocol/text.ts";
import { usageError } from "../../action.ts";

export type CommandHost = {
	/** Resolves with the response's data, and rejects if Pi refuses. */
	ask(command: PiCommand): Promise<unknown>;
	choose(title: string, options: string[]): Promise<string | undefined>;
	start(): Promise<void>;
	detach(): void;
};

type BuiltIn = {
	description: string;
	/** With these, the argument must be one of them, and is asked for if it is missing. */
	choices?(host: CommandHost): Promise<string[]>;
	run(host: CommandHost, argument: string): unknown;
};

const Models = z.object({ models: z.array(z.object({ provider: z.string(), id: z.string() })) });
const Commands = z.object({ commands: z.array(z.object({ name: z.string(), description: z.string().optional() })) });

const BUILT_IN = new Map<string, BuiltIn>(
	Object.entries({
		model: {
			description: "Change the model",
			choices: async ({ ask }) =>
				Models.parse(await ask({ type: "get_available_models" })).models.map(({ provider, id }) => `${provider}/${id}`),
			run({ ask }, name) {
				const [provider, ...id] = name.split("/");
				return ask({ type: "set_model", provider, modelId: id.join("/") });
			},
		},
		thinking: {
			description: "Change the thinking level",
			choices: async () => [...THINKING_LEVELS],
			run: ({ ask }, level) => ask({ type: "set_thinking_level", level }),
		},
		compact: {
			description: "Summarise the conversation to free context",
			run: ({ ask }, text) => ask({ type: "compact", customInstructions: text || undefined }),
		},
		new: { description: "Start a new session in this instance", run: ({ ask }) => ask({ type: "new_session" }) },
		name: { description: "Name the session", run: ({ ask }, name) => ask({ type: "set_session_name", name }) },
		start: { description: "Resume this instance if it is stopped", run: ({ start }) => start() },
		quit: { description: "Detach, and leave the instance running", run: ({ detach }) => detach() },
	} satisfies Record<string, BuiltIn>),
);

/** Sent as prompts, these would reach the model as text. */
const TERMINAL_ONLY = new Set(
	"bug changelog clone copy export fork hotkeys import login logout reload resume scoped-models session settings share tree trust".split(
		" ",
	),
);

export class SlashCommands {
	readonly #host: CommandHost;
	/** From the instance's extensions, prompt templates and skills. */
	#theirs: z.infer<typeof Commands>["commands"] = [];

	constructor(host: CommandHost) {
		this.#host = host;
	}

	async load(): Promise<void> {
		this.#theirs = Commands.parse(await this.#host.ask({ type: "get_commands" })).commands;
	}

	/** Completes commands only. Paths would be those of this machine, which may not be the instance's. */
	get autocomplete(): AutocompleteProvider {
		const ours = [...BUILT_IN].map(([name, { description, choices }]) => ({
			name,
			description,
			getArgumentCompletions: async (typed: string) => {
				const all = (await choices?.(this.#host).catch(() => [])) ?? [];
				return fuzzyFilter(all, typed, String).map((value) => ({ value: oneLine(value), label: oneLine(value) }));
			},
		}));
		const theirs = this.#theirs.map(({ name, description = "" }) => ({
			name: oneLine(name),
			description: oneLine(description),
		}));
		const provider = new CombinedAutocompleteProvider([...ours, ...theirs], "/");
		return {
			getSuggestions: async (lines, line, column, { signal }) =>
				/^\/[^\s/]*$|^\/(model|thinking) \S*$/.test(lines.join("\n"))
					? provider.getSuggestions(lines, line, column, { signal })
					: null,
			applyCompletion: (...args) => provider.applyCompletion(...args),
		};
	}

	/** Resolves false if `text` is for the instance. */
	async run(text: string): Promise<boolean> {
		const [, name = "", typed = ""] = text.match(/^\/(\S+)\s*(.*)$/s) ?? [];
		if (TERMINAL_ONLY.has(name) && !this.#theirs.some((command) => command.name === name)) {
			const remedy = ["fork", "clone"].includes(name) ? `Use \`pi-fleet ${name}\`.` : "Use `pi-fleet open` for that.";
			throw new FleetError("bad_request", `/${name} works only in Pi's own terminal.`, { remedy });
		}
		const command = BUILT_IN.get(name);
		if (!command) return false;
		const choices = await command.choices?.(this.#host);
		const argument = choices ? await this.#pick(command.description, choices, typed) : typed;
		if (argument !== undefined) await command.run(this.#host, argument);
		return true;
	}

	async #pick(title: string, choices: string[], typed: string): Promise<string | undefined> {
		const matches = choices.includes(typed) ? [typed] : choices.filter((choice) => choice.includes(typed));
		if (matches.length === 0) throw usageError(`Nothing matches "${typed}".`, "Leave it out to choose from a list.");
		return typed && matches.length === 1 ? matches[0] : this.#host.choose(title, matches);
	}
}
