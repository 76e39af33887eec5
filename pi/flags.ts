import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { FleetError } from "../protocol/errors.ts";

export type Flag = { name: string; value?: string };

const LONG_NAMES = new Map(
	Object.entries({
		"-a": "--approve",
		"-c": "--continue",
		"-e": "--extension",
		"-h": "--help",
		"-n": "--name",
		"-na": "--no-approve",
		"-nbt": "--no-builtin-tools",
		"-nt": "--no-tools",
		"-p": "--print",
		"-r": "--resume",
		"-t": "--tools",
		"-v": "--version",
		"-xt": "--exclude-tools",
	}),
);

const NAMES_A_PATH = ["--extension", "--skill", "--prompt-template", "--theme", "--agent-dir"];
/** Pi reads the value as a file if there is one, and as text otherwise. */
export const PROMPT_FLAGS = ["--system-prompt", "--append-system-prompt"];
/** Pi records these in the session. Passing them again would undo a later change. */
const KEPT_IN_SESSION = ["--model", "--provider", "--thinking", "--name"];
/** These take the next argument even if it starts with a dash. */
const TAKES_A_VALUE = [...NAMES_A_PATH, ...PROMPT_FLAGS, ...KEPT_IN_SESSION, "--tools", "--exclude-tools", "--models"];

const REFUSALS: [flags: string[], remedy: string][] = [
	[["--api-key"], "An instance's arguments are stored. Set the key in the environment, or use the envCommand setting."],
	[
		["--session", "--session-id", "--session-dir", "--no-session", "--fork", "--continue", "--resume"],
		"pi-fleet keeps each instance's session. To continue a conversation, use `pi-fleet spawn --session FILE`.",
	],
	[["--mode", "--print", "--export", "--list-models", "--help", "--version"], "An instance always runs in RPC mode."],
];

/** Pairs Pi's arguments with their values the way Pi does. A word that belongs to no flag comes back as a `name`. */
export function parseFlags(args: readonly string[]): Flag[] {
	const rest = [...args];
	const flags: Flag[] = [];
	for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
		const name = LONG_NAMES.get(word) ?? word;
		const mayTakeOne = name.startsWith("--") && !name.includes("=") && !rest[0]?.startsWith("-");
		flags.push({ name, value: TAKES_A_VALUE.includes(name) || mayTakeOne ? rest.shift() : undefined });
	}
	return flags;
}

export const toArgs = (flags: readonly Flag[]): string[] =>
	flags.flatMap(({ name, value }) => (value === undefined ? [name] : [name, value]));

/** Checks the arguments a user gave for Pi, and anchors their paths so that they hold in any directory. */
export function acceptArgs(args: readonly string[], callerCwd: string): string[] {
	return toArgs(
		parseFlags(args).map(({ name, value }) => {
			const [bare = name] = name.split("=");
			const remedy = name.startsWith("-")
				? REFUSALS.find(([flags]) => flags.includes(bare))?.[1]
				: "Pass a first message with --prompt.";
			if (remedy)
				throw new FleetError("bad_request", `Pi's argument ${bare} cannot be used for an instance.`, { remedy });
			return { name, value: value && namesFile(name, resolve(callerCwd, value)) ? resolve(callerCwd, value) : value };
		}),
	);
}

function namesFile(flag: string, path: string): boolean {
	try {
		return (
			(NAMES_A_PATH.includes(flag) && Boolean(statSync(path))) ||
			(PROMPT_FLAGS.includes(flag) && statSync(path).isFile())
		);
	} catch {
		return false;
	}
}

export const argsForLaterStarts = (args: readonly string[]): string[] =>
	toArgs(parseFlags(args).filter(({ name }) => !KEPT_IN_SESSION.includes(name)));

const CROSSES_MACHINES = [...PROMPT_FLAGS, "--model", "--provider", "--thinking", "--tools", "--exclude-tools"];
const SWITCHES_THAT_CROSS = ["--no-tools", "--no-builtin-tools"];

/**
 * Splits arguments into those that mean the same on any machine, and the names of the rest.
 * `textOf` gives a prompt's text. It ends with a line break, so that no Pi takes it for the name of a file.
 */
export function portableArgs(args: readonly string[], textOf = (prompt: string) => prompt) {
	const portable: Flag[] = [];
	const dropped = new Set<string>();
	for (const { name, value = "" } of parseFlags(args)) {
		if (PROMPT_FLAGS.includes(name)) portable.push({ name, value: textOf(value).replace(/\n?$/, "\n") });
		else if (CROSSES_MACHINES.includes(name)) portable.push({ name, value });
		else if (SWITCHES_THAT_CROSS.includes(name)) portable.push({ name });
		else dropped.add(name.replace(/=.*/s, ""));
	}
	return { args: toArgs(portable), dropped: [...dropped] };
}

/** The text that Pi would take from the value of a prompt flag. */
export const promptText = (value: string): string =>
	namesFile("--system-prompt", value) ? readFileSync(value, "utf8") : value;

export const withoutTrustFlags = (args: readonly string[]): string[] =>
	toArgs(parseFlags(args).filter(({ name }) => !isTrustFlag(name)));
export const isTrustFlag = (name: string): boolean => name === "--approve" || name === "--no-approve";
