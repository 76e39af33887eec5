// What all commands share: sending one under a kill, and the checks that hold after any of them.
import type { Dice } from "../chaos/dice.ts";
import { linesIn } from "./files.ts";
import { armKill, type KillPlan, type Victim } from "./kills.ts";
import type { Ledger } from "./ledger.ts";
import { changesIn, type Survey, survey } from "./survey.ts";
import type { Testbed } from "./testbed.ts";

/** One command, with the state of the disk before it. `count` tallies something that completed. */
export type Round = {
	testbed: Testbed;
	ledger: Ledger;
	dice: Dice;
	before: Survey;
	kill?: KillPlan;
	count(kind: string): void;
};

export type Reply = { result?: object; error?: Error & { code: string }; killed?: Victim };

const REFUSALS = [
	"pull_conflict",
	"nothing_to_undo",
	"bad_branch",
	"operation_in_progress",
	"unpulled_work",
	"workspace_in_use",
	"still_running",
];

export const isRefusal = ({ error }: Reply) => REFUSALS.includes(error?.code);

/**
 * Sends a command from a client of its own, under the round's kill if it has one. When a supervisor dies, the client
 * is closed, so that the state that the death left can be seen. With `persist` it carries on, as the SDK does.
 */
export async function send(round: Round, words: string, request, { persist = false } = {}): Promise<Reply> {
	const { testbed, ledger, kill } = round;
	const at = ledger.steps.push(words) - 1;
	const client = testbed.laptop.connect();
	const supervisorKilled = Promise.withResolvers<void>();
	const disarm = kill && armKill(kill, (victim) => victim !== "git" && supervisorKilled.resolve());
	const replied = request(client).then(
		(result) => ({ result }),
		(error) => ({ error }),
	);
	await Promise.race([replied, supervisorKilled.promise]);
	if (!persist) client.close();
	const killed = await disarm?.();
	if (killed && persist) await testbed.ready();
	const reply = { ...(await replied), killed };
	client.close();

	const when = kill?.watching === "checkout" ? "while writing" : "at another step";
	if (killed) round.count(`kill ${when}`);
	if (killed) ledger.steps[at] += ` [${killed} of ${kill.machine.name} killed ${when}]`;
	ledger.steps[at] += reply.error ? ` -> ${reply.error.code}: ${reply.error.message.slice(0, 160)}` : " -> ok";
	return reply;
}

/** A command that no kill touched either works or is refused. */
export function checkError({ ledger }: Round, reply: Reply): void {
	if (reply.error && !reply.killed && !isRefusal(reply))
		ledger.forbid("recovers", "it failed with no kill to explain it", [`${reply.error.code}: ${reply.error.message}`]);
}

/** Surveys the disk after the edits, and notes what the working files hold. */
export function surveyBefore(ledger: Ledger): Survey {
	const now = survey(ledger);
	// Discarding the last copy of someone else's line is the user's own doing.
	for (const line of ledger.discarded.difference(now.recoverable)) ledger.owed.delete(line);
	checkLines(ledger, now, "lines were unrecoverable before the command");
	for (const line of linesIn(now.home)) ledger.seenAtHome.add(line);
	for (const { trees, held } of ledger.workers)
		for (const line of linesIn(now.repositories.get(trees[0]).trees[0])) held.add(line);
	return now;
}

export function surveyAfter(ledger: Ledger): Survey {
	const now = survey(ledger);
	checkLines(ledger, now, "lines are unrecoverable");
	for (const line of linesIn(now.home)) ledger.seenAtHome.add(line);
	return now;
}

function checkLines(ledger: Ledger, { recoverable }: Survey, what: string): void {
	const lost = ledger.owed.difference(recoverable);
	ledger.forbid("no-lost-line", what, lost);
	for (const line of lost) ledger.owed.delete(line);
}

export function checkUntouched({ ledger, before }: Round, after: Survey, roots: string[]): void {
	for (const root of roots) ledger.forbid("only-its-job", `it changed ${root}`, changesIn(root, before, after));
}
