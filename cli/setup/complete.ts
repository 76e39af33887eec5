import type { Argument, Command, Option } from "commander";
import { FleetClient } from "../../client/fleet-client.ts";
import { membershipFile } from "../../mesh/configured.ts";
import type { Instance } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { defaultStateDir, statePaths } from "../../state/paths.ts";
import { shortId } from "../views/instance.ts";
import { quoteWithin, splitWords } from "./shell-words.ts";

/** A shell is frozen while it waits for us. */
const PATIENCE_MS = 1_000;
const WANTS_FILES = 3;

type Known = Pick<Instance, "id" | "label"> &
	Partial<Pick<Instance, "address" | "machine" | "model" | "questions" | "candidateOf">>;

/** What the word at the cursor stands for: one of `choices`, or else what its placeholder's `name` says. */
type Slot = { name?: string; choices?: readonly string[] };

const optionSlot = ({ flags, argChoices }: Option): Slot => ({
	name: flags.match(/[<[](\w+)/)?.[1],
	choices: argChoices,
});

function argumentSlot(command: Command, argument: Argument | undefined): Slot {
	if (command.name() === "revoke" && argument?.name() === "name") return { name: "machine" };
	if (command.name() === "answer" && argument?.name() === "id") return { name: "question" };
	return { name: argument?.name(), choices: argument?.argChoices };
}

/** Walks the real command tree, so that a new command or option completes without a word here. */
function slotAt(program: Command, before: string[], current: string): Slot & { kept?: string } {
	const help = program.createHelp();
	let command = program;
	let position = 0;
	let awaited: Option | undefined;
	let optionsEnded = false;
	const options = () => [...help.visibleOptions(command), ...program.options];
	const optionNamed = (word?: string) => options().find(({ long, short }) => word && (word === long || word === short));

	for (const word of before) {
		const subcommand = command.commands.find((one) => one.name() === word);
		if (awaited) awaited = undefined;
		else if (word === "--") optionsEnded = true;
		else if (/^-./.test(word) && !optionsEnded) awaited = optionNamed(word)?.required ? optionNamed(word) : undefined;
		else if (subcommand) command = subcommand;
		else if (command !== program || word !== "help") position++;
	}

	const [kept, flag] = current.match(/^(--[\w-]+)=/) ?? [];
	const option = awaited ?? optionNamed(flag);
	if (option) return { ...optionSlot(option), kept };
	if (current.startsWith("-") && !optionsEnded) return { choices: options().flatMap(({ long }) => long ?? []) };
	if (command.commands.length > 0)
		return { choices: position > 0 ? [] : help.visibleCommands(command).map((one) => one.name()) };
	const all = command.registeredArguments;
	const slot = argumentSlot(command, all[position] ?? all.find(({ variadic }) => variadic));
	return { ...slot, kept: command.name() === "prompt" ? current.match(/^.*,/)?.[0] : undefined };
}

/** What a running supervisor remembers of every machine, or else this machine's records. It never starts one. */
async function knownInstances(): Promise<Known[]> {
	try {
		const signal = AbortSignal.timeout(PATIENCE_MS);
		for await (const { instances } of new FleetClient({ start: false }).watch({ allMachines: true, signal }))
			return instances;
	} catch {
		// The records are all that there is, then.
	}
	const { loadRecords } = await import("../../state/store.ts");
	return loadRecords(statePaths(defaultStateDir(process.env))).records;
}

function typable({ id, label, address = id, machine }: Known): string {
	const name = label && oneLine(label) === label && !label.startsWith("-") ? label : shortId(id);
	return address === id ? name : `${machine}:${name}`;
}

const NAMES: Record<string, () => Promise<string[]>> = {
	instance: async () => (await knownInstances()).map(typable),
	model: async () => (await knownInstances()).flatMap(({ model }) => model ?? []),
	question: async () =>
		(await knownInstances()).flatMap(({ questions = [] }) => questions.map(({ id }) => shortId(id))),
	try: async () => (await knownInstances()).flatMap(({ candidateOf }) => candidateOf ?? []),
	pattern: async () => (await knownInstances()).map(({ label }) => label),
	async device() {
		const { Devices } = await import("../../web/server/devices.ts");
		return new Devices(statePaths(defaultStateDir(process.env)).web).list().map(({ id }) => id);
	},
	async machine() {
		const { Membership } = await import("../../mesh/pairing/membership.ts");
		return Membership.load(membershipFile(defaultStateDir(process.env)))?.members.map(({ name }) => name) ?? [];
	},
};

/**
 * Prints a candidate on each line, and exits. Zsh and fish quote candidates themselves. Bash does not, and it breaks
 * words at `:` and `=`, so it says in `bashWord` which part it will replace.
 */
export async function printCompletions(program: Command, line: string, bashWord: string | undefined): Promise<void> {
	const { words, quote } = splitWords(line);
	const current = words.at(-1) ?? "";
	const { name = "", choices, kept = "" } = slotAt(program, words.slice(1, -1), current);
	if (["dir", "file", "path"].includes(name)) process.exit(WANTS_FILES);

	const names = [...new Set(choices ?? (await NAMES[name]?.().catch(() => [])) ?? [])].filter(
		(one) => oneLine(one) === one,
	);
	let candidates = names.map((one) => kept + one);
	if (bashWord !== undefined) {
		const staying = current.length - (splitWords(quote + bashWord).words.at(-1)?.length ?? 0);
		candidates = candidates
			.filter((one) => one.startsWith(current))
			.map((one) => quoteWithin(quote, one.slice(staying)));
	}
	// A connection to a supervisor that does not answer would keep the process alive.
	process.stdout.write(candidates.map((one) => `${one}\n`).join(""), () => process.exit(0));
}
