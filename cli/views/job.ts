import { checkInWords } from "../../protocol/check-in-words.ts";
import { type Instance, type Outcome, silentSince } from "../../protocol/instance.ts";
import { QUIET_MS } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { age } from "./table.ts";

export { QUIET_MS };

export const isOlderThan = (at: string | undefined, ms: number): at is string =>
	at !== undefined && Date.now() - Date.parse(at) >= ms;

/** The local time of day, with seconds when it is close. A wait never reaches past the same time tomorrow. */
function clockTime(at: string): string {
	const isClose = Date.parse(at) - Date.now() < 120_000;
	return new Date(at).toTimeString().slice(0, isClose ? 8 : 5);
}

/** Such as "round 2 of 10 (the check ended with code 1)". */
export function roundOf({ checking }: Instance): string {
	if (!checking) return "";
	const { round, maxRounds, lastFailure } = checking;
	return `round ${round} of ${maxRounds}${lastFailure ? ` (check ${lastFailure})` : ""}`;
}

/** Such as "waiting for quota until 03:00". */
export const waitOf = ({ doing, resumeAt }: Instance): string =>
	resumeAt ? `${doing} until ${clockTime(resumeAt)}` : "";

export const silenceOf = (instance: Instance, quietMs = QUIET_MS): string => {
	const since = silentSince(instance);
	return isOlderThan(since, quietMs)
		? `silent for ${age(since)}${instance.waitingOn ? ` in ${instance.waitingOn}` : ""}`
		: "";
};

/** What a person should know about an outcome besides its answer, a line each. */
export const outcomeNotes = ({ check, fallbackModel }: Outcome): string[] =>
	[
		fallbackModel && `It carried on with the fallback model ${fallbackModel}.`,
		check && (check.passed || check.changedTests) && `The ${checkInWords(check)}.`,
	].flatMap((note) => (note ? oneLine(note) : []));
