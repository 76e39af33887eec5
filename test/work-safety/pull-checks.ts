import { git } from "../support/git.ts";
import { changedPaths, type Files, linesIn, linesInText, withoutIgnored } from "./files.ts";
import type { Worker } from "./ledger.ts";
import { checkUntouched, type Round } from "./round.ts";
import { claimedRows, disagreements, rowsBetween, rowsOfBranch } from "./stat.ts";
import { changesIn, type Survey } from "./survey.ts";

export type PullOptions = { branch?: string; withoutMine?: boolean; again?: boolean; undo?: boolean };

export type Pull = {
	worker: Worker;
	options: PullOptions;
	/** The last attempt's reply, unless it was refused. */
	result?: { root: string; branch?: string; stat };
	/** Whether a kill cut a first attempt off. */
	cut: boolean;
	/** The checkout between the attempts, once a new supervisor had started. */
	restarted?: Files;
	/** The user's edit between the death and that start. */
	meanwhile?: { path: string; line: string };
	after: Survey;
	/** The lines that the checkout had ever held before this pull. */
	seenBefore: Set<string>;
};

const workingLines = ({ before }: Round, { worker }: Pull) =>
	linesIn(withoutIgnored(before.repositories.get(worker.trees[0]).trees[0]));

const ownLines = (round: Round, pull: Pull) => workingLines(round, pull).intersection(pull.worker.family.written);

const differing = ({ meanwhile }: Pull, from: Files, to: Files) =>
	changedPaths(from, to).filter((path) => path !== meanwhile?.path);

/** The instance's lines that a pull into the files had to bring, and that are not there. */
function missingLines(round: Round, pull: Pull): Set<string> {
	const due = ownLines(round, pull).difference(round.ledger.superseded);
	const bringsAll = pull.options.again || !pull.worker.pulled;
	return (bringsAll ? due : due.difference(pull.seenBefore)).difference(linesIn(pull.after.home));
}

/** Only what the instance deleted may leave the checkout, or for an undo, what a pull put there. */
function checkKept(round: Round, pull: Pull): void {
	const { ledger, before } = round;
	const { worker, options, after, meanwhile } = pull;
	const had = linesIn(before.home);
	if (meanwhile) had.add(meanwhile.line);
	const mayLeave = options.undo ? worker.family.delivered : worker.held.difference(workingLines(round, pull));
	ledger.forbid("no-lost-line", "lines left the checkout", had.difference(linesIn(after.home)).difference(mayLeave));
	const remoded = [...before.home].filter(([path, { mode }]) => (after.home.get(path)?.mode ?? mode) !== mode);
	const words = remoded.map(
		([path, { mode }]) => `${path} ${mode.toString(8)} to ${after.home.get(path).mode.toString(8)}`,
	);
	ledger.forbid("modes-kept", "modes changed", words);
}

/** A pull changes the checkout's working files or one branch, and nothing else anywhere. */
function checkScope(round: Round, { options, after }: Pull): void {
	const { ledger, before } = round;
	const workspaces = [...before.repositories.keys()].filter((root) => root !== ledger.checkout);
	checkUntouched(round, after, workspaces);
	const files = new Set(options.branch ? [] : changedPaths(before.home, after.home));
	const isItsBranch = (name: string) =>
		options.undo ? name.startsWith("refs/heads/pulled-") : name === `refs/heads/${options.branch}`;
	const stray = changesIn(ledger.checkout, before, after).filter((name) => !files.has(name) && !isItsBranch(name));
	ledger.forbid("only-its-job", "it changed the checkout's", stray);
}

function checkRefused(round: Round, pull: Pull): void {
	const { ledger, before } = round;
	const { options, cut, restarted, meanwhile, after } = pull;
	// The attempt that was cut off may have finished, and left the second with nothing that it can do.
	const finished = cut && (options.undo || (restarted && !options.branch && missingLines(round, pull).size === 0));
	if (finished) return;
	const changes = changesIn(ledger.checkout, before, after).filter((path) => path !== meanwhile?.path);
	ledger.forbid("all-or-nothing", "a refused pull changed", changes);
}

function checkBranch(round: Round, pull: Pull): void {
	const { ledger } = round;
	const { worker, options, result, after } = pull;
	const tip = after.repositories.get(ledger.checkout).refs.get(`refs/heads/${options.branch}`);
	if (!tip) {
		ledger.forbid("true-output", "there is no such branch", [options.branch]);
		return;
	}
	const real = rowsOfBranch(ledger.checkout, worker.family.head, tip);
	ledger.forbid("true-output", "the branch's stat is wrong", disagreements(claimedRows(result.stat), real));
	// Lines that the instance wrote into the user's own files may be left out with them.
	if (options.withoutMine) return;
	const inBranch = new Set(linesInText(git(ledger.checkout, "grep", "-h", "", tip)));
	ledger.forbid("all-or-nothing", "the branch lacks", ownLines(round, pull).difference(inBranch));
}

function checkStat({ ledger, before }: Round, { result, cut, restarted, meanwhile, after }: Pull): void {
	const accepted = [rowsBetween(before.home, after.home)];
	if (cut) accepted.push(rowsBetween(restarted ?? after.home, after.home));
	if (meanwhile) accepted.reverse();
	ledger.forbid("true-output", "the stat is wrong", disagreements(claimedRows(result.stat), ...accepted));
}

function checkWhole({ ledger, before }: Round, pull: Pull, finished: Files): void {
	if (!pull.restarted || differing(pull, pull.restarted, finished).length === 0) return;
	ledger.forbid("all-or-nothing", "a restart left half a pull", differing(pull, before.home, pull.restarted));
}

/** If nothing that the pull wrote has changed since, an undo restores exactly what was there before. */
function checkUndo(round: Round, pull: Pull): void {
	const { ledger, before } = round;
	const last = pull.worker.family.lastPull;
	if (last?.worker !== pull.worker) return;
	if (last.branch) {
		const { name, from, to } = last.branch;
		const [was, is] = [before, pull.after].map(({ repositories }) => repositories.get(ledger.checkout).refs.get(name));
		if (pull.result && !pull.cut && was === to && is !== from)
			ledger.forbid("true-output", "the undo did not put back", [name]);
		return;
	}
	const written = new Set(changedPaths(last.before, last.after));
	if (changedPaths(last.after, before.home).some((path) => written.has(path))) return;
	const expected = new Map([
		...[...before.home].filter(([path]) => !written.has(path)),
		...[...last.before].filter(([path]) => written.has(path)),
	]);
	checkWhole(round, pull, expected);
	if (pull.cut) return;
	if (pull.result) ledger.forbid("all-or-nothing", "the undo did not restore", changedPaths(expected, pull.after.home));
	else ledger.forbid("recovers", "an undo was refused, though nothing had changed in", written);
}

export function checkPull(round: Round, pull: Pull): void {
	const { ledger, before } = round;
	const { options, result, after } = pull;
	checkKept(round, pull);
	checkScope(round, pull);
	if (options.undo) checkUndo(round, pull);
	else checkWhole(round, pull, after.home);

	if (!result) checkRefused(round, pull);
	else if (options.branch) checkBranch(round, pull);
	else if (options.undo) {
		const undidBranch = result.branch && changedPaths(before.home, after.home).length === 0;
		if (!undidBranch && !(pull.cut && result.branch)) checkStat(round, pull);
	} else {
		checkStat(round, pull);
		ledger.forbid("all-or-nothing", "the pull did not bring", missingLines(round, pull));
	}
}
