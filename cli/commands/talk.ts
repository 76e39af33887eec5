import type { Command } from "commander";
import type { FleetClient } from "../../client/fleet-client.ts";
import { FleetError } from "../../protocol/errors.ts";
import { type Instance, isOverBudget, type Outcome, REASON } from "../../protocol/instance.ts";
import { MAX_MESSAGE_BYTES, MIB } from "../../protocol/limits.ts";
import { oneLine, plural, printable } from "../../protocol/text.ts";
import { action, positiveNumber, usageError } from "../action.ts";
import { tell } from "../output.ts";
import { chooseTargets, forEachTarget } from "../targets.ts";
import { nameOf, questionView } from "../views/instance.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

async function* stdinWithinLimit(): AsyncGenerator<Buffer> {
	let bytes = 0;
	for await (const chunk of process.stdin) {
		bytes += chunk.length;
		if (bytes > MAX_MESSAGE_BYTES)
			throw new FleetError("too_large", `The prompt is over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB.`);
		yield chunk;
	}
}

/** The text itself, or stdin for "-". */
export async function promptText(argument: string): Promise<string> {
	const text = argument === "-" ? await (await import("node:stream/consumers")).text(stdinWithinLimit()) : argument;
	if (!text.trim()) throw usageError("The prompt is empty.", "Pass some text, or - to read it from stdin.");
	return text;
}

/** Runs `wait`, saying on stderr whenever the instance is held up by a question or a lost link. */
async function attend<T>(
	fleet: FleetClient,
	address: string,
	timeout: number | undefined,
	wait: (signal: AbortSignal) => Promise<T>,
) {
	const over = new AbortController();
	const expire = () =>
		over.abort(new FleetError("timed_out", `"${oneLine(address)}" had not finished after ${timeout} s.`));
	const timer = timeout && setTimeout(expire, Math.min(timeout * 1000, LONGEST_TIMER_MS));

	async function announceQuestions(): Promise<void> {
		const announced = new Set<string>();
		let away = false;
		for await (const instance of fleet.track(address, over)) {
			if (instance.unreachableSince && !away) tell(`Waiting for ${instance.machine}, which is unreachable.`);
			away = instance.unreachableSince !== undefined;
			for (const question of (instance.questions ?? []).filter(({ id }) => !announced.has(id))) {
				announced.add(question.id);
				tell(`Waiting for an answer. ${questionView(question, nameOf(instance))}`);
			}
		}
	}
	announceQuestions().catch(() => {});
	try {
		return await wait(over.signal);
	} finally {
		clearTimeout(timer);
		over.abort();
	}
}

function reportOutcome(instance: Instance, outcome: Outcome | undefined) {
	const report = { fields: { instance, outcome }, text: printable(outcome?.text ?? "") };
	if (!outcome || outcome.kind === "answered") return report;
	const how = outcome.kind === "failed" ? "failed" : `was ${outcome.kind}`;
	const message = `The run of "${oneLine(nameOf(instance))}" ${how}${outcome.error ? `: ${outcome.error}` : "."}`;
	const overBudget = outcome.kind === "aborted" && isOverBudget(instance);
	return { ...report, error: new FleetError(overBudget ? "budget_reached" : outcome.kind, message) };
}

type PromptFlags = { wait: boolean; steer?: boolean; timeout?: number; all?: boolean };
const isOnline = ({ status }: Instance) => status === "online";

export function addTalkCommands(program: Command): void {
	program
		.command("prompt")
		.description("send a prompt, wait for it, and print the final answer")
		.usage("[options] (<instance>[,<instance>...] | --all) <text>")
		.argument("[instance]")
		.argument("[text]", "the prompt; - reads stdin")
		.allowExcessArguments()
		.option("--all", "every instance that is online or asleep")
		.option("--no-wait", "return once the prompt is accepted")
		.option("--steer", "join the run in progress instead of queueing behind it")
		.option("--timeout <seconds>", "stop waiting after this long; the run carries on", positiveNumber)
		.action(
			action<PromptFlags>(async ({ fleet, args, options: { all, wait, steer, timeout } }) => {
				if (args.length !== (all ? 1 : 2))
					throw usageError(
						"prompt takes an instance or --all, and then the text.",
						"Put text of several words in quotes.",
					);
				const text = await promptText(args.at(-1) ?? "");
				const named = args.slice(0, -1);
				const targets = await chooseTargets(
					fleet,
					named,
					all,
					(instance) => isOnline(instance) || instance.reason === REASON.asleep,
				);
				const promptOne = (address: string) =>
					attend(fleet, address, timeout, async (signal) => {
						const { commandId, ahead } = await fleet.submit(address, text, { steer, signal });
						if (ahead > 0) tell(`Queued behind ${plural(ahead, "run")} of "${oneLine(address)}".`);
						const outcome = wait ? await fleet.outcome({ instance: address, commandId }, { signal }) : undefined;
						return reportOutcome(await fleet.status(address), outcome);
					});
				return forEachTarget("prompt_result", targets, promptOne, { headings: true });
			}),
		);

	program
		.command("wait")
		.description("wait until instances have nothing left to run, and print their last answers")
		.argument("[instance...]")
		.option("--all", "every instance that is working, waiting, or has an unread outcome")
		.option("--any", "return with the first to finish")
		.option("--timeout <seconds>", "stop waiting after this long", positiveNumber)
		.action(
			action<{ all?: boolean; any?: boolean; timeout?: number }>(
				async ({ fleet, args, options: { all, any, timeout } }) => {
					const pending = ({ status, activity, restartAt, unread }: Instance) =>
						Boolean(unread || restartAt) || status === "starting" || (activity ?? "idle") !== "idle";
					const targets = await chooseTargets(fleet, args, all, pending);
					const waitFor = (address: string) =>
						attend(fleet, address, timeout, async (signal) => {
							const { instance, outcome } = await fleet.wait(address, { signal });
							return reportOutcome(instance, outcome);
						});
					if (!any || targets.addresses.length === 0)
						return forEachTarget("wait_result", targets, waitFor, { headings: true });
					const first = await Promise.race(targets.addresses.map(waitFor));
					tell(`"${oneLine(nameOf(first.fields.instance))}" finished first.`);
					return first;
				},
			),
		);

	program
		.command("abort")
		.description("end the current run, cancel its questions, and drop everything queued")
		.argument("[instance...]")
		.option("--all", "every instance that is working or waiting")
		.action(
			action<{ all?: boolean }>(async ({ fleet, args, options }) => {
				const targets = await chooseTargets(fleet, args, options.all, ({ activity = "idle" }) => activity !== "idle");
				return forEachTarget("abort_result", targets, async (address) => {
					const { wasBusy, dropped } = await fleet.abort(address);
					const instance = await fleet.status(address);
					const label = oneLine(nameOf(instance));
					const lines = [wasBusy ? `Aborted ${label}.` : `${label} had nothing to abort.`];
					return {
						fields: { instance, dropped },
						text: [...lines, ...dropped.map((text) => `Dropped: ${oneLine(text, 200)}`)].join("\n"),
					};
				});
			}),
		);
}
