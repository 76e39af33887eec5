import type { FleetClient } from "../client/fleet-client.ts";
import { FleetError } from "../protocol/errors.ts";
import { type Instance, isFailedLanding, isOverBudget, isPaused, type Outcome } from "../protocol/instance.ts";
import { addressRemedy } from "../protocol/remedies/for-instance.ts";
import { retryCommand, takesPrompts } from "../protocol/remedies/retry.ts";
import { oneLine, printable } from "../protocol/text.ts";
import { tell } from "./output.ts";
import { environmentWarning, nameOf, questionView, stateOf } from "./views/instance.ts";
import { outcomeNotes, roundOf, waitOf } from "./views/job.ts";
import { pauseView } from "./views/totals.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const warnedOf = new Set<string>();

/** Says once that this command woke the instance with this shell's variables. */
export function warnOfEnvironment(instance: Instance): void {
	const warning = environmentWarning(instance, Date.now() - process.uptime() * 1000);
	if (warning && !warnedOf.has(instance.address)) tell(`Warning: ${warning}`);
	if (warning) warnedOf.add(instance.address);
}

/** Says why the wait is not over, judging by the instance as it was last seen. */
function timedOut(
	address: string,
	seconds: number | undefined,
	instance: Instance | undefined,
	followsLanding: boolean,
): FleetError {
	const name = `"${oneLine(address)}"`;
	const error = (message: string, remedy?: string) => new FleetError("timed_out", message, { remedy });
	if (instance?.unreachableSince)
		return error(`${name} was still unreachable after ${seconds} s.`, "`pi-fleet machines` shows when it is back.");
	const state = instance && !instance.restartAt && stateOf(instance);
	if (!state || ["working", "waiting", "paused", "starting", "stopping"].includes(state))
		return error(`${name} had not finished after ${seconds} s.`);
	if (followsLanding && instance.origin && instance.lastOutcome === "answered")
		return error(
			`${name} has answered, and its work was still landing after ${seconds} s.`,
			"The landing carries on. `pi-fleet wait` waits for it again.",
		);
	const first = takesPrompts(instance) ? "Nothing will come until it is prompted." : "Start it with `pi-fleet resume`.";
	return error(
		`${name} had no new outcome after ${seconds} s, and is ${state === "error" ? "in error" : state}.`,
		`${first} \`pi-fleet wait\` prints its last outcome.`,
	);
}

/** Runs `wait`, saying on stderr whenever the instance is held up by a question, a failed check, a quota, a total or a lost link. */
export async function waitAloud<T>(
	fleet: FleetClient,
	address: string,
	timeout: number | undefined,
	wait: (signal: AbortSignal) => Promise<T>,
	{ followsLanding = false } = {},
) {
	const over = new AbortController();
	let lastSeen: Instance | undefined;
	const expire = () => over.abort(addressRemedy(timedOut(address, timeout, lastSeen, followsLanding), address));
	const timer = timeout && setTimeout(expire, Math.min(timeout * 1000, LONGEST_TIMER_MS));

	async function announceQuestions(): Promise<void> {
		const announced = new Set<string>();
		let away = false;
		let wasPaused = false;
		let progress = "";
		for await (const instance of fleet.track(address, over)) {
			lastSeen = instance;
			warnOfEnvironment(instance);
			if (instance.unreachableSince && !away) tell(`Waiting for ${instance.machine}, which is unreachable.`);
			away = instance.unreachableSince !== undefined;
			if (isPaused(instance) && !wasPaused) tell(`Waiting. ${pauseView(instance, [nameOf(instance)])}`);
			wasPaused = isPaused(instance);
			const now = waitOf(instance) || (instance.checking?.lastFailure ? roundOf(instance) : "");
			if (now && now !== progress) tell(oneLine(`${nameOf(instance)}: ${now}`));
			progress = now;
			for (const question of (instance.questions ?? []).filter(({ id }) => !announced.has(id))) {
				announced.add(question.id);
				tell(`Waiting for an answer. ${questionView(question, nameOf(instance))}`);
			}
		}
	}
	// Whatever ends the tracking also ends `wait`, which reports it.
	announceQuestions().catch(() => {});
	try {
		return await wait(over.signal);
	} finally {
		clearTimeout(timer);
		over.abort();
	}
}

function moveOf({ movedTo, moving }: Instance): string | undefined {
	if (movedTo) return `It was moved to ${oneLine(movedTo)}.`;
	return moving && `It is being moved to ${oneLine(moving.to)}.`;
}

function remedyToSend(instance: Instance, commandId: string): string {
	const move = moveOf(instance);
	if (move)
		return `${move} To send the prompt there, give \`pi-fleet retry\` the new address and ${oneLine(commandId.slice(0, 8))}.`;
	return `To send it now, run \`${retryCommand(instance, nameOf(instance), commandId)}\`.`;
}

/** Undefined if another prompt is all that it takes. */
function remedyToCarryOn(instance: Instance): string | undefined {
	const move = moveOf(instance);
	if (move) return `${move} Prompt it there to carry on.`;
	if (takesPrompts(instance)) return undefined;
	return "`pi-fleet logs` shows how far it got. Start it with `pi-fleet resume`, then prompt it to carry on.";
}

/** `commandId` is the prompt's, if the outcome is that of a particular one. */
export function reportOutcome(instance: Instance, outcome: Outcome | undefined, commandId?: string) {
	warnOfEnvironment(instance);
	for (const note of outcome ? outcomeNotes(outcome) : []) tell(note);
	const report = { fields: { instance, outcome }, text: printable(outcome?.text ?? "") };
	if (!outcome || outcome.kind === "answered") return report;
	if (outcome.skipped && commandId) {
		const message = `The prompt to "${oneLine(nameOf(instance))}" did not run. ${outcome.error ?? ""}`;
		return { ...report, error: new FleetError("aborted", message, { remedy: remedyToSend(instance, commandId) }) };
	}
	const how = outcome.kind === "failed" ? "failed" : `was ${outcome.kind}`;
	const message = `The run of "${oneLine(nameOf(instance))}" ${how}${outcome.error ? `: ${outcome.error}` : "."}`;
	const code =
		(outcome.kind === "aborted" || outcome.check?.limit === "budget") && isOverBudget(instance)
			? "budget_reached"
			: outcome.kind;
	const remedy = code === "budget_reached" ? undefined : remedyToCarryOn(instance);
	return { ...report, error: addressRemedy(new FleetError(code, message, { remedy }), nameOf(instance)) };
}

/** Fails the report of an answer whose work then did not land, so that `wait api && git push` stops there. */
export function withFailedLanding(report: ReturnType<typeof reportOutcome>): ReturnType<typeof reportOutcome> {
	const { instance, outcome } = report.fields;
	const failure = instance.failures?.findLast(isFailedLanding);
	if (outcome?.kind !== "answered" || !failure || failure.at < outcome.at) return report;
	const remedy = oneLine(failure.error ?? "", 500);
	const error = new FleetError("failed", `The work of "${oneLine(nameOf(instance))}" did not land.`, { remedy });
	return { ...report, error: addressRemedy(error, nameOf(instance)) };
}
