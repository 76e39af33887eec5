// Runs a check after each of the model's answers, and decides whether the model gets another round.
import { stripVTControlCharacters } from "node:util";
import { withTimeout } from "../../protocol/condition.ts";
import type { CheckProgress, RoundsState, Until } from "../../protocol/job.ts";
import { KIB } from "../../protocol/limits.ts";
import type { Confinement } from "../../protocol/sandbox.ts";
import { oneLine, plural } from "../../protocol/text.ts";
import { runCommand } from "../../system/run-command.ts";
import { compareFileStates, type FileReading, readFileState } from "./file-state.ts";
import { testsAmong } from "./test-files.ts";

const MAX_UNCHANGED_ROUNDS = 2;
const MAX_OUTPUT_LINES = 120;
const MAX_OUTPUT_LENGTH = 8 * KIB;
const MAX_NAMED_TESTS = 50;
const READING_TIMEOUT_MS = 60_000;

export type CheckPlace = FileReading & { env: NodeJS.ProcessEnv; confinement?: Confinement; log(error: unknown): void };

export type Verdict =
	| { next: "pass" }
	| { next: "another_round"; message: string }
	| { next: "give_up"; limit: "rounds" | "no_change"; reason: string };

export type Round = { state: RoundsState; verdict: Verdict };

/** A check also runs where the files cannot be read, such as in a huge folder. Only `until.rounds` bounds it there. */
async function ifReadable<T>(place: CheckPlace, read: (reading: FileReading) => Promise<T>): Promise<T | undefined> {
	try {
		return await read({ ...place, signal: withTimeout(place.signal, READING_TIMEOUT_MS) });
	} catch (error) {
		place.signal.throwIfAborted();
		return void place.log(error);
	}
}

export const noRoundsYet = (until: Until): RoundsState => ({ until, finished: 0, unchanged: 0, changedTests: [] });

/** Call before the model gets its task. */
export async function withFilesAtStart(state: RoundsState, place: CheckPlace): Promise<RoundsState> {
	const files = await ifReadable(place, readFileState);
	return { ...state, filesAtStart: files, filesAtLastCheck: files };
}

/** The end of the output as a terminal would show it: no colours, and only the last state of a progress line. */
export function usefulEnd(output: string): string {
	const lines = stripVTControlCharacters(output).trimEnd().split(/\r?\n/).slice(-MAX_OUTPUT_LINES);
	const shown = lines.map((line) => line.slice(line.trimEnd().lastIndexOf("\r") + 1));
	return shown.join("\n").slice(-MAX_OUTPUT_LENGTH).toWellFormed();
}

export function judgeRound({ until, finished, unchanged, lastFailure }: RoundsState, output: string): Verdict {
	if (lastFailure === undefined) return { next: "pass" };
	const failure = `The check \`${oneLine(until.command, 200)}\` ${lastFailure}`;
	const lastLine = oneLine(output.slice(output.lastIndexOf("\n") + 1), 200);
	const giveUp = (limit: "rounds" | "no_change", why: string): Verdict => ({
		next: "give_up",
		limit,
		reason: `${failure}${why}.${lastLine && ` Its last line: ${lastLine}`}`,
	});
	if (finished >= until.rounds) return giveUp("rounds", ` after ${plural(finished, "round")}, which is the limit`);
	if (unchanged >= MAX_UNCHANGED_ROUNDS)
		return giveUp("no_change", `, and the last ${unchanged} rounds changed no file`);
	const instruction = "The task is not done until it passes. Fix the cause, and do not weaken the check or its tests.";
	const shown = output ? `The end of its output:\n\n${output}` : "It printed nothing.";
	return {
		next: "another_round",
		message: `${failure}, in round ${finished} of ${until.rounds}. ${instruction}\n\n${shown}`,
	};
}

/** Call after each of the model's runs, and before the check, which may write files of its own. */
export async function withChanges(state: RoundsState, place: CheckPlace): Promise<RoundsState> {
	const files = await ifReadable(place, readFileState);
	const { filesAtStart = files } = state;
	const stat =
		files && filesAtStart && (await ifReadable(place, (reading) => compareFileStates(reading, filesAtStart, files)));
	if (!stat) return { ...state, files, changes: undefined };
	const { fileCount, insertions, deletions, directory } = stat;
	const tests = testsAmong(
		stat.files.map(({ path }) => path),
		state.until.command,
		directory,
	);
	return {
		...{ ...state, files, filesAtStart },
		changes: state.moved ? undefined : { fileCount, insertions, deletions },
		changedTests: [...new Set([...state.changedTests, ...tests])].slice(0, MAX_NAMED_TESTS),
	};
}

/** Runs the check once. If `place.signal` aborts, the check's processes are ended and this throws. */
export async function checkRound(before: RoundsState, place: CheckPlace): Promise<Round> {
	const { until, files, filesAtLastCheck, finished, unchanged } = before;
	const { failure, output } = await runCommand(until.command, { ...place, timeoutMs: until.timeoutSeconds * 1000 });
	const state = {
		...before,
		finished: finished + 1,
		lastFailure: failure,
		unchanged: files && String(files) === String(filesAtLastCheck) ? unchanged + 1 : 0,
		filesAtLastCheck: files,
	};
	return { state, verdict: judgeRound(state, usefulEnd(output)) };
}

/** The stored files stay behind on the old machine. */
export const afterMove = ({ files, filesAtStart, filesAtLastCheck, changes, ...state }: RoundsState): RoundsState => ({
	...state,
	moved: true,
});

export const progressOf = ({ until, finished, lastFailure }: RoundsState): CheckProgress => ({
	command: until.command,
	round: finished + 1,
	maxRounds: until.rounds,
	lastFailure,
});
