import { type Command, Option } from "commander";
import type { FleetClient } from "../../client/fleet-client.ts";
import type { CompareOptions, Comparison } from "../../client/try/compare.ts";
import type { Discarded } from "../../client/try/keep.ts";
import type { TryOptions } from "../../client/try/start.ts";
import { FleetError } from "../../protocol/errors.ts";
import { nameOf, THINKING_LEVELS } from "../../protocol/instance.ts";
import { oneLine, plural, shellWord } from "../../protocol/text.ts";
import { action, type Invocation, positiveInteger, repeatable, usageError } from "../action.ts";
import { newBudget, withTotalOptions } from "../cap-options.ts";
import { withCheckOptions, withQuotaOptions, withSandboxOptions } from "../job-flags.ts";
import { type Report, tell } from "../output.ts";
import { comparisonView } from "../views/comparison.ts";
import { showingProgress } from "../views/progress.ts";
import { waitAloud } from "../waiting.ts";
import { NEED } from "./new-instance.ts";
import { promptText } from "./talk.ts";
import { pullView } from "./transfer.ts";

type TryFlags = Omit<TryOptions, "models" | "machines"> & { model?: string[]; on?: string[]; wait: boolean };
type KeepFlags = { land?: boolean; message?: string; trust?: boolean };

function reportComparison(comparison: Comparison): Report {
	for (const warning of comparison.warnings) tell(`Warning: ${warning}`);
	return { fields: comparison, text: comparisonView(comparison) };
}

/** For work that has to remove its instances before this process ends. A second signal of a kind ends it at once. */
async function cleaningUpIfInterrupted<T>(message: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
	const interrupted = new AbortController();
	const interrupt = () => {
		tell("Interrupted. Cleaning up.");
		interrupted.abort(new FleetError("aborted", message, { remedy: "" }));
	};
	process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
	return work(interrupted.signal).finally(() => process.off("SIGINT", interrupt).off("SIGTERM", interrupt));
}

const untilFinished = (fleet: FleetClient, name: string) =>
	waitAloud(fleet, name, undefined, (signal) => fleet.wait(name, { signal }));

async function tryTask({
	fleet,
	args: [task = ""],
	options: { model, on, wait, ...options },
}: Invocation<TryFlags>): Promise<Report> {
	const text = await promptText(task);
	const started = await cleaningUpIfInterrupted("The try was given up, and its candidates were removed.", (signal) =>
		showingProgress((onProgress) => fleet.try(text, { ...options, models: model, machines: on, onProgress, signal })),
	);
	const names = started.map((instance) => oneLine(nameOf(instance)));
	for (const note of new Set(started.flatMap(({ notes }) => notes))) tell(note);
	tell(
		`Started ${names.join(", ")}. \`pi-fleet compare ${shellWord(oneLine(options.label))}\` shows them at any time.`,
	);
	if (!wait)
		return {
			fields: { name: options.label, candidates: started.map(({ notes: _, ...instance }) => ({ instance })) },
			text: names.join("\n"),
		};
	// Someone may remove or move a candidate meanwhile, and the comparison shows what is left.
	await Promise.allSettled(started.map((instance) => untilFinished(fleet, nameOf(instance))));
	const comparison = await fleet.compare(options.label);
	const report = reportComparison(comparison);
	if (comparison.candidates.some(({ outcome }) => outcome === "answered")) return report;
	return {
		...report,
		error: new FleetError("failed", "No candidate succeeded.", {
			remedy: `\`pi-fleet logs ${shellWord(names[0] ?? "")}\` shows how far the first got.`,
		}),
	};
}

function discardedView({ instance, patch, kept, error }: Discarded): string {
	const where = instance.address === instance.id ? "" : `on ${instance.machine} `;
	if (error) return oneLine(`${nameOf(instance)} was not removed. ${error.message}`);
	const diff = patch ? `Its diff is kept for 30 days ${where}in ${patch}` : "It had changed no file.";
	const rest = kept ? [`What no diff holds is kept for 30 days ${where}in ${kept}`] : [];
	return [`Removed ${nameOf(instance)}. ${diff}`, ...rest].map((line) => oneLine(line)).join("\n");
}

async function keepCandidate({ fleet, args: [address = ""], options }: Invocation<KeepFlags>): Promise<Report> {
	if (!options.land && (options.message ?? options.trust) !== undefined)
		throw usageError("--message and --trust go with --land.");
	const kept = await showingProgress((onProgress) => fleet.keep(address, { ...options, onProgress }));
	const { pulled, landed, others, warnings } = kept;
	for (const note of [...((pulled ?? landed)?.notes ?? []), ...warnings.map((warning) => `Warning: ${warning}`)])
		tell(note);
	const commits = landed?.commits.map(({ id, subject }) =>
		oneLine(`Landed on ${landed.branch} as ${id.slice(0, 7)} ${subject}`),
	);
	const brought = pulled ? [pullView(pulled)] : commits?.length ? commits : ["The branch has all of its work already."];
	const { length } = others.filter(({ error }) => error);
	const remedy = `Run \`pi-fleet keep ${shellWord(oneLine(address))}${options.land ? " --land" : ""}\` again when that is mended.`;
	const error =
		length > 0
			? new FleetError("some_failed", `${plural(length, "candidate")} could not be removed.`, { remedy })
			: undefined;
	return { fields: kept, text: [...brought, ...others.map(discardedView)].join("\n"), error };
}

export function addTryCommands(program: Command): void {
	const command = program
		.command("try")
		.description("give one task to several instances, each in its own copy, and compare them")
		.argument("<text>", "the task; - reads stdin")
		.requiredOption("--label <label>", "the candidates are LABEL-1, LABEL-2 and so on")
		.option("-n, --count <count>", "how many (default: 3, or one for each model)", positiveInteger)
		.option("--model <model>", "a model for the candidates (repeatable)", repeatable)
		.option("--on <machine>", "a machine for the candidates, or auto (repeatable)", repeatable)
		.option(...NEED)
		.addOption(new Option("--thinking <level>", "the thinking level").choices(THINKING_LEVELS))
		.option("--clone <instance>", "start from this instance's conversation and files")
		.option("--cwd <dir>", "the checkout to copy (default: here)")
		.option("--from <ref>", "start from this commit, without your uncommitted edits")
		.option("--budget <usd>", "the cap for each candidate", newBudget)
		.option("--include <glob>", "ignored files to copy all the same (repeatable)", repeatable)
		.option("--trust", "load each copy's Pi settings and run its set-up command")
		.option("--no-wait", "return once they have started");
	withQuotaOptions(withCheckOptions(withTotalOptions(withSandboxOptions(command)))).action(action(tryTask));

	program
		.command("compare")
		.description("show the candidates of a try, best first")
		.argument("<try>", "the label that try was given")
		.option("--judge", "have an agent that can only read rank the diffs that passed")
		.option("--model <model>", "the judge's model")
		.action(
			action<CompareOptions>(async ({ fleet, args: [name = ""], options }) => {
				if (options.model && !options.judge) throw usageError("--model names the judge's model, so it needs --judge.");
				const compare = (signal?: AbortSignal) => fleet.compare(name, { ...options, signal });
				return reportComparison(
					await (options.judge ? cleaningUpIfInterrupted("The judge was stopped.", compare) : compare()),
				);
			}),
		);

	program
		.command("keep")
		.description("pull or land one candidate, and remove the others")
		.argument("<instance>")
		.option("--land", "land it instead of pulling it")
		.option("-m, --message <message>", "the commit message, with --land")
		.option("--trust", "with --land, run the check and your hooks on a worker's code without a sandbox")
		.action(action(keepCandidate));
}
