import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type Command, Option } from "commander";
import { type CheckOptions, untilOf } from "../../client/check-options.ts";
import type { BranchOptions, FleetClient, SpawnOptions, StartedInstance } from "../../client/fleet-client.ts";
import type { CopyOptions } from "../../client/transfer.ts";
import { FleetError } from "../../protocol/errors.ts";
import { THINKING_LEVELS } from "../../protocol/instance.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { action, type Invocation, repeatable, usageError } from "../action.ts";
import { newBudget, withTotalOptions } from "../cap-options.ts";
import { type ImageFlag, readImages, withImageOption } from "../image-flag.ts";
import { withCheckOptions, withQuotaOptions, withSandboxOptions } from "../job-flags.ts";
import { branchToLandOn, requireLandable } from "../land-flag.ts";
import { type Report, tell } from "../output.ts";
import { promptIdOf } from "../prompt-id.ts";
import { nameOf } from "../views/instance.ts";
import { megabytes, showingProgress } from "../views/progress.ts";
import { age, table } from "../views/table.ts";
import { promptText } from "./talk.ts";

export type NewInstanceFlags = CheckOptions &
	ImageFlag & {
		prompt?: string;
		workspace?: boolean;
		cwd?: string;
		land?: boolean;
		trust?: boolean;
	};

export const NEED = ["--need <tag>", "for the machine auto: a tag that it must have (repeatable)", repeatable] as const;

export function withInstanceOptions(command: Command): Command {
	command
		.option("--label <label>", "a unique name for the new instance")
		.option("--model <model>", "a model that Pi can use, such as anthropic/claude-sonnet-4-5")
		.addOption(new Option("--thinking <level>", "the thinking level").choices(THINKING_LEVELS))
		.option("--budget <usd>", "stop it once it and its subagents have spent this much", newBudget)
		.option("--prompt <text>", "a first prompt, which is not waited for (- reads stdin)")
		.option("--include <glob>", "ignored files to copy all the same (repeatable)", repeatable)
		.option(...NEED)
		.option("--trust", "load the copy's Pi settings and run its set-up command, wherever it comes from");
	return withQuotaOptions(withCheckOptions(withImageOption(withSandboxOptions(command))));
}

export const withPlaceOptions = (command: Command): Command =>
	command
		.option("--no-workspace", "send only the conversation; needs --cwd")
		.option("--cwd <dir>", "with --no-workspace, its directory on the target");

/** The address alone goes to stdout, for scripts. */
export function reportStarted({ notes, sentBytes, ...instance }: StartedInstance, did: string, json: boolean): Report {
	const sent = sentBytes === undefined ? "" : ` Sent ${megabytes(sentBytes)} of files.`;
	const confined = instance.sandbox ? ", sandboxed" : "";
	if (!json) tell(oneLine(`${did} ${nameOf(instance)} in ${instance.cwd}${confined}, on ${instance.model}.${sent}`));
	for (const note of notes) tell(note);
	return { fields: { instance, notes, sentBytes }, text: oneLine(nameOf(instance)) };
}

async function commandIdOf(text: string): Promise<string> {
	const { hash } = await import("node:crypto");
	return hash("sha256", text).slice(0, 32);
}

/** Makes an instance with `start`, showing progress, and gives it its first prompt. */
export async function create<Options extends NewInstanceFlags>(
	{
		fleet,
		json,
		options: { prompt, image, workspace, until, check, rounds, checkTimeout, ...options },
	}: Invocation<Options>,
	start: (
		options: Omit<Options, "prompt" | "image" | "workspace" | keyof CheckOptions> & CopyOptions,
	) => Promise<StartedInstance>,
	did = "Started",
): Promise<Report> {
	if (workspace === (options.cwd !== undefined)) throw usageError("--no-workspace and --cwd go together.");
	const checkOptions = { until, check, rounds, checkTimeout };
	if (untilOf(checkOptions) && prompt === undefined) throw usageError("A check needs --prompt, which gives the task.");
	if (image && prompt === undefined) throw usageError("--image needs --prompt, which says what to do with it.");
	const images = await readImages(image);
	const text = prompt === undefined ? undefined : await promptText(prompt);
	const branch = options.land ? await branchToLandOn(options.cwd) : undefined;
	const instance = await showingProgress((onProgress) => start({ ...options, onProgress }));
	const report = reportStarted(instance, did, json);
	if (!text) return report;
	// Two moves of one instance end at the same new one. The same id keeps the prompt from running once for each.
	const commandId = await commandIdOf(text);
	try {
		const ticket = await fleet.submit(instance.address, text, { ...checkOptions, images, commandId });
		if (options.land) await fleet.landWhenAnswered(ticket, { until, branch, trust: options.trust });
	} catch (error) {
		const failure = FleetError.from(error).toFailure();
		const message = `"${oneLine(nameOf(instance))}" is running, but did not take its prompt. ${failure.message}`;
		return { ...report, error: FleetError.fromFailure({ ...failure, message }) };
	}
	return { ...report, fields: { ...report.fields, promptId: promptIdOf(instance, commandId) } };
}

async function listPlaces(fleet: FleetClient, instance: string): Promise<Report> {
	const [places, { movedTo }] = await Promise.all([fleet.places(instance), fleet.status(instance)]);
	if (movedTo) tell(`It was moved to ${oneLine(movedTo)}. These are the messages from before that.`);
	const rows = places.map(({ entryId, at, text }) => [oneLine(entryId), at ? age(at) : "-", oneLine(text, 80)]);
	tell(
		places.length > 0
			? "Pass one of these to --at. The new instance starts just before that message."
			: "It has no user message to fork before.",
	);
	return { fields: { places }, text: places.length > 0 ? table(["ENTRY", "AGE", "MESSAGE"], rows) : undefined };
}

type SpawnFlags = SpawnOptions & NewInstanceFlags;

/** A role's check holds for the first prompt, unless the command line names another. */
async function withRole({ agent, ...flags }: SpawnFlags, fleet: FleetClient): Promise<SpawnFlags> {
	if (!agent) return flags;
	const { asRole, asCheckOptions } = await import("../../client/roles.ts");
	const { options, check } = await asRole(agent, flags, fleet, tell);
	if (!check || flags.until !== undefined || flags.check) return options;
	if (flags.prompt !== undefined) return { ...asCheckOptions(check), ...options };
	tell(
		`This agent has a check. To hold a prompt to it, add ${check.command ? `--until ${shellWord(check.command)}` : "--check"}.`,
	);
	return options;
}

async function spawn({ fleet, args, json, options: given }: Invocation<SpawnFlags>): Promise<Report> {
	if (args.length > 0 && !process.argv.includes("--")) {
		throw usageError(
			`spawn takes no argument "${oneLine(args[0] ?? "", 40)}".`,
			"Use --label for a name and --prompt for a first message.",
		);
	}
	const options = await withRole({ ...given, on: given.on ?? (given.need && "auto"), args }, fleet);
	if (options.land) await requireLandable(fleet, options);
	const { check, session, on, worktree, cwd } = options;
	const startsFromHere = !session && (!on || !cwd || worktree) && existsSync(cwd ?? ".");
	// Asking here first leaves no instance behind when the repository has no check.
	if (check && startsFromHere) {
		const { repositoryCheck } = await import("../../workspace/check/setting.ts");
		await repositoryCheck(resolve(cwd ?? "."), new AbortController().signal);
	}
	return create({ fleet, args, json, options }, (flags) => fleet.spawn(flags));
}

const WORKTREE = ["--worktree", "give it its own copy of the files, uncommitted changes included"] as const;

export function addSpawnCommand(program: Command): void {
	withTotalOptions(withInstanceOptions(program.command("spawn")))
		.description("start a new instance; arguments after -- go to Pi")
		.argument("[pi-args...]")
		.option("--cwd <dir>", "its working directory (default: here, or the session's)")
		.option("--session <file>", "continue a copy of this Pi session")
		.option("--agent <role>", "start it as one of the Markdown agents, such as reviewer")
		.option(...WORKTREE)
		.option("--on <machine>", "start it there, in a copy of this checkout or in the --cwd there; auto picks one")
		.option("--from <ref>", "make the copy of this commit, without your uncommitted edits")
		.option("--land", "land its work once the prompt is answered, even if you have left")
		.action(action(spawn));
}

export function addBranchCommands(program: Command): void {
	const branching = (name: string) =>
		withPlaceOptions(withTotalOptions(withInstanceOptions(program.command(name))))
			.argument("<instance>")
			.option("--to <machine>", "start it there, with a copy of the files")
			.option(...WORKTREE);

	branching("clone")
		.description("start a new instance with a copy of the conversation, even mid-turn")
		.action(
			action<BranchOptions & NewInstanceFlags>((invocation) =>
				create(invocation, (options) => invocation.fleet.clone(invocation.args[0] ?? "", options)),
			),
		);

	branching("fork")
		.description("as clone, from an earlier point; without --at, list the places")
		.option("--at <entry>", "the message to branch before")
		.action(
			action<BranchOptions & NewInstanceFlags & { at?: string }>((invocation) => {
				const {
					fleet,
					args: [instance = ""],
					options: { at },
				} = invocation;
				return at === undefined
					? listPlaces(fleet, instance)
					: create(invocation, (options) => fleet.fork(instance, at, options));
			}),
		);
}
