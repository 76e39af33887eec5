import type { FleetClient } from "../client/fleet-client.ts";
import { FleetError } from "../protocol/errors.ts";
import { type Instance, isOverBudget, type Outcome, REASON } from "../protocol/instance.ts";
import { addressRemedy } from "../protocol/remedies/for-instance.ts";
import { oneLine, printable } from "../protocol/text.ts";
import { tell } from "./output.ts";
import { environmentWarning, nameOf, questionView } from "./views/instance.ts";
import { outcomeNotes, roundOf, waitOf } from "./views/job.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const warnedOf = new Set<string>();

/** Says once that this command woke the instance with this shell's variables. */
export function warnOfEnvironment(instance: Instance): void {
	const warning = environmentWarning(instance, Date.now() - process.uptime() * 1000);
	if (warning && !warnedOf.has(instance.address)) tell(`Warning: ${warning}`);
	if (warning) warnedOf.add(instance.address);
}

/** Runs `wait`, saying on stderr whenever the instance is held up by a question, a failed check, a quota or a lost link. */
export async function waitAloud<T>(
	fleet: FleetClient,
	address: string,
	timeout: number | undefined,
	wait: (signal: AbortSignal) => Promise<T>,
) {
	const over = new AbortController();
	const timedOut = new FleetError("timed_out", `"${oneLine(address)}" had not finished after ${timeout} s.`);
	const expire = () => over.abort(addressRemedy(timedOut, address));
	const timer = timeout && setTimeout(expire, Math.min(timeout * 1000, LONGEST_TIMER_MS));

	async function announceQuestions(): Promise<void> {
		const announced = new Set<string>();
		let away = false;
		let progress = "";
		for await (const instance of fleet.track(address, over)) {
			warnOfEnvironment(instance);
			if (instance.unreachableSince && !away) tell(`Waiting for ${instance.machine}, which is unreachable.`);
			away = instance.unreachableSince !== undefined;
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

/** A prompt starts such an instance by itself, or waits for its restart. */
const takesPrompts = ({ status, reason, restartAt }: Instance): boolean =>
	status === "online" ||
	status === "starting" ||
	Boolean(restartAt) ||
	reason === REASON.asleep ||
	reason === REASON.hostRestarted;

export function reportOutcome(instance: Instance, outcome: Outcome | undefined) {
	warnOfEnvironment(instance);
	for (const note of outcome ? outcomeNotes(outcome) : []) tell(note);
	const report = { fields: { instance, outcome }, text: printable(outcome?.text ?? "") };
	if (!outcome || outcome.kind === "answered") return report;
	const how = outcome.kind === "failed" ? "failed" : `was ${outcome.kind}`;
	const message = `The run of "${oneLine(nameOf(instance))}" ${how}${outcome.error ? `: ${outcome.error}` : "."}`;
	const code =
		(outcome.kind === "aborted" || outcome.check?.limit === "budget") && isOverBudget(instance)
			? "budget_reached"
			: outcome.kind;
	const resumeFirst =
		"`pi-fleet logs` shows how far it got. Start it with `pi-fleet resume`, then prompt it to carry on.";
	const remedy = code === "budget_reached" || takesPrompts(instance) ? undefined : resumeFirst;
	return { ...report, error: addressRemedy(new FleetError(code, message, { remedy }), nameOf(instance)) };
}
