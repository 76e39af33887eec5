import { type Command, Option } from "commander";
import type { BranchOptions, FleetClient, SpawnOptions, StartedInstance } from "../../client/fleet-client.ts";
import { THINKING_LEVELS } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { action, positiveNumber, usageError } from "../action.ts";
import { type Report, tell } from "../output.ts";
import { age, table } from "../views/table.ts";
import { promptText } from "./talk.ts";

type FirstPrompt = { prompt?: string };

function withInstanceOptions(command: Command): Command {
	return command
		.option("--label <label>", "a unique name for the new instance")
		.option("--model <model>", "a model that Pi can use, such as anthropic/claude-sonnet-4-5")
		.addOption(new Option("--thinking <level>", "the thinking level").choices(THINKING_LEVELS))
		.option("--budget <usd>", "stop it once it and its subagents have spent this much", positiveNumber)
		.option("--prompt <text>", "a first prompt, which is not waited for (- reads stdin)");
}

/** The label alone goes to stdout, for scripts. */
export function reportStarted({ notes, ...instance }: StartedInstance, did: string, json: boolean): Report {
	if (!json) tell(oneLine(`${did} ${instance.label} in ${instance.cwd}, on ${instance.model}.`));
	for (const note of notes) tell(note);
	return { fields: { instance, notes }, text: oneLine(instance.label) };
}

async function create(
	fleet: FleetClient,
	prompt: string | undefined,
	json: boolean,
	start: () => Promise<StartedInstance>,
) {
	const text = prompt === undefined ? undefined : await promptText(prompt);
	const instance = await start();
	if (text) await fleet.submit(instance.id, text);
	return reportStarted(instance, "Started", json);
}

async function listPlaces(fleet: FleetClient, instance: string): Promise<Report> {
	const places = await fleet.places(instance);
	const rows = places.map(({ entryId, at, text }) => [oneLine(entryId), at ? age(at) : "-", oneLine(text, 80)]);
	tell(
		places.length > 0
			? "Pass one of these to --at. The new instance starts just before that message."
			: "It has no user message to fork before.",
	);
	return { fields: { places }, text: places.length > 0 ? table(["ENTRY", "AGE", "MESSAGE"], rows) : undefined };
}

export function addSpawnCommand(program: Command): void {
	withInstanceOptions(program.command("spawn"))
		.description("start a new instance; arguments after -- go to Pi")
		.argument("[pi-args...]")
		.option("--cwd <dir>", "its working directory (default: here, or the session's)")
		.option("--session <file>", "continue a copy of this Pi session")
		.action(
			action<SpawnOptions & FirstPrompt>(async ({ fleet, args, options: { prompt, ...options }, json }) => {
				if (args.length > 0 && !process.argv.includes("--")) {
					throw usageError(
						`spawn takes no argument "${oneLine(args[0] ?? "", 40)}".`,
						"Use --label for a name and --prompt for a first message.",
					);
				}
				return create(fleet, prompt, json, () => fleet.spawn({ ...options, args }));
			}),
		);
}

export function addBranchCommands(program: Command): void {
	withInstanceOptions(program.command("clone"))
		.description("start a new instance with a copy of the conversation, even mid-turn")
		.argument("<instance>")
		.action(
			action<BranchOptions & FirstPrompt>(({ fleet, args: [instance = ""], options: { prompt, ...options }, json }) =>
				create(fleet, prompt, json, () => fleet.clone(instance, options)),
			),
		);

	withInstanceOptions(program.command("fork"))
		.description("as clone, from an earlier point; without --at, list the places")
		.argument("<instance>")
		.option("--at <entry>", "the message to branch before")
		.action(
			action<BranchOptions & FirstPrompt & { at?: string }>(
				({ fleet, args: [instance = ""], options: { prompt, at, ...options }, json }) =>
					at === undefined
						? listPlaces(fleet, instance)
						: create(fleet, prompt, json, () => fleet.fork(instance, at, options)),
			),
		);
}
