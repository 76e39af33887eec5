import type { Command } from "commander";
import type { CheckOptions } from "../../client/check-options.ts";
import type { Ticket } from "../../client/fleet-client.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { type Instance, REASON } from "../../protocol/instance.ts";
import { MAX_MESSAGE_BYTES, MIB } from "../../protocol/limits.ts";
import { oneLine, plural } from "../../protocol/text.ts";
import { action, type Invocation, positiveNumber, usageError } from "../action.ts";
import { peekIfPossible, sparesMarks } from "../caller.ts";
import { withCurrentWork } from "../current-work.ts";
import { type ImageFlag, readImages, withImageOption } from "../image-flag.ts";
import { withCheckOptions } from "../job-flags.ts";
import { type Report, tell } from "../output.ts";
import { parsePromptId, promptIdOf } from "../prompt-id.ts";
import { CHILDREN, chooseTargets, forEachTarget, type TargetFlags, withFilters } from "../targets.ts";
import { nameOf } from "../views/instance.ts";
import { reportOutcome, waitAloud, withFailedLanding } from "../waiting.ts";

type SendFlags = { wait: boolean; timeout?: number };
type PromptFlags = SendFlags & TargetFlags & CheckOptions & ImageFlag & { steer?: boolean; ifOk?: boolean };
type WaitFlags = TargetFlags & { any?: boolean; unread?: boolean; peek?: boolean; timeout?: number };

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

const withSendOptions = (command: Command): Command =>
	command
		.option("--no-wait", "return once the prompt is accepted; --json gives a promptId that `wait` takes")
		.option("--timeout <seconds>", "stop waiting after this long; the run carries on", positiveNumber);

/** Only `--json` shows the instance's work beside an outcome, so only it waits for the files to be read. */
async function withWorkIfShown<R extends ReturnType<typeof reportOutcome>>(
	{ fleet, json }: Invocation<unknown>,
	report: R,
): Promise<R> {
	if (!json || !report.fields.outcome) return report;
	return { ...report, fields: { ...report.fields, instance: await withCurrentWork(fleet, report.fields.instance) } };
}

/** Sends a prompt with `submit`, and reports its outcome. */
async function send(
	invocation: Invocation<SendFlags>,
	address: string,
	submit: (signal: AbortSignal) => Promise<Ticket>,
) {
	const { fleet } = invocation;
	const { wait, timeout } = invocation.options;
	const sent = await waitAloud(fleet, address, timeout, async (signal) => {
		const ticket = await submit(signal);
		if (ticket.ahead > 0) tell(`Queued behind ${plural(ticket.ahead, "run")} of "${oneLine(address)}".`);
		const outcome = wait
			? await peekIfPossible(sparesMarks(), (peek) => fleet.outcome(ticket, { signal, peek }))
			: undefined;
		const instance = await fleet.status(address);
		const report = reportOutcome(instance, outcome, ticket.commandId);
		return { ...report, fields: { ...report.fields, promptId: promptIdOf(instance, ticket.commandId) } };
	});
	return withWorkIfShown(invocation, sent);
}

const hasWorkOrNews = ({ status, activity = "idle", restartAt, unread }: Instance): boolean =>
	Boolean(unread || restartAt) || status === "starting" || activity !== "idle";

async function waitForTargets(invocation: Invocation<WaitFlags>): Promise<Report> {
	const { fleet, args, options } = invocation;
	const { any, unread, timeout } = options;
	const targets = await chooseTargets(fleet, args, options, hasWorkOrNews);
	// A loop on --unread ends only if each round reads what it returns, whoever runs it.
	const leavesUnread = Boolean(options.peek) || (sparesMarks() && !unread);
	const racing = Boolean(any) && targets.addresses.length > 0;

	function waitFor(target: string) {
		const { instance: address, commandId } = parsePromptId(target);
		function readOutcome(signal: AbortSignal) {
			async function read(peek: boolean) {
				if (commandId) {
					const outcome = await fleet.outcome({ instance: address, commandId }, { signal, peek });
					return reportOutcome(await fleet.status(address), outcome, commandId);
				}
				const { instance, outcome } = await fleet.wait(address, { signal, peek, unread });
				const report = reportOutcome(instance, outcome);
				return unread ? report : withFailedLanding(report);
			}
			return options.peek ? read(true) : peekIfPossible(leavesUnread || racing, read);
		}
		return waitAloud(fleet, address, timeout, readOutcome, { followsLanding: !unread && !commandId });
	}

	const reportOne = async (target: string) => withWorkIfShown(invocation, await waitFor(target));
	if (!racing) return forEachTarget("wait_result", targets, reportOne, { headings: true });
	// Several may finish at once. Only the one that is printed has been read.
	const first = await withWorkIfShown(invocation, await Promise.race(targets.addresses.map(waitFor)));
	const { instance, outcome } = first.fields;
	tell(`"${oneLine(nameOf(instance))}" finished first.`);
	if (!outcome || leavesUnread) return first;
	await fleet.markRead(instance.address, { at: outcome.at }).catch((error) => {
		if (!hasCode(error, "incompatible")) throw error;
	});
	const read = instance.lastOutcomeAt === outcome.at ? { ...instance, unread: false } : instance;
	return { ...first, fields: { instance: read, outcome } };
}

export function addTalkCommands(program: Command): void {
	withFilters(withCheckOptions(withImageOption(withSendOptions(program.command("prompt")))))
		.description("send a prompt, wait for it, and print the final answer")
		.usage("[options] (<instance>[,<instance>...] | --all | --children) <text>")
		.argument("[instance]")
		.argument("[text]", "the prompt; - reads stdin")
		.allowExcessArguments()
		.option("--all", "every instance that is online or asleep")
		.option(...CHILDREN)
		.option("--steer", "join the run in progress instead of queueing behind it")
		.option("--if-ok", "run only if the run before it succeeds")
		.action(
			action<PromptFlags>(async (invocation) => {
				const { fleet, args, options } = invocation;
				const all = options.all || options.children;
				if (args.length !== (all ? 1 : 2))
					throw usageError(
						"prompt takes an instance or --all, and then the text.",
						"Put text of several words in quotes.",
					);
				const text = await promptText(args.at(-1) ?? "");
				const images = await readImages(options.image);
				const named = args.slice(0, -1);
				const isAvailable = ({ status, reason }: Instance) => status === "online" || reason === REASON.asleep;
				const targets = await chooseTargets(fleet, named, options, isAvailable);
				const promptOne = (address: string) =>
					send(invocation, address, (signal) => fleet.submit(address, text, { ...options, images, signal }));
				return forEachTarget("prompt_result", targets, promptOne, { headings: true });
			}),
		);

	withSendOptions(program.command("retry"))
		.description("send a failed prompt again, wait for it, and print the final answer")
		.argument("<instance>")
		.argument("[id]", "which one, as `inbox` shows it (default: the latest)")
		.action(
			action<SendFlags>((invocation) => {
				const [address = "", id] = invocation.args;
				return send(invocation, address, async (signal) => {
					const ticket = await invocation.fleet.retry(address, { id, signal });
					if (ticket.task) tell(`Sent again: ${oneLine(ticket.task)}`);
					return ticket;
				});
			}),
		);

	withFilters(program.command("wait"))
		.description("wait until instances have nothing left to run, and print their last answers")
		.argument("[instance...]", "or the promptId of one prompt")
		.option("--all", "every instance that is working, waiting, or has an unread outcome")
		.option(...CHILDREN)
		.option("--any", "return with the first to finish")
		.option("--unread", "wait for an outcome that nobody has read, and print the oldest")
		.option("--peek", "leave the outcome unread")
		.option("--timeout <seconds>", "stop waiting after this long", positiveNumber)
		.action(action(waitForTargets));

	withFilters(program.command("abort"))
		.description("end the current run, cancel its questions, and drop everything queued")
		.argument("[instance...]")
		.option("--all", "every instance that is working or waiting")
		.option(...CHILDREN)
		.action(
			action<TargetFlags>(async ({ fleet, args, options }) => {
				const targets = await chooseTargets(fleet, args, options, ({ activity = "idle" }) => activity !== "idle");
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
