// pull, with --branch, --again and --undo. A pull that a kill cuts off is sent again.
import { expect } from "vitest";
import { editAfterKill } from "./edits.ts";
import { changedPaths, linesIn, readFiles } from "./files.ts";
import type { Worker } from "./ledger.ts";
import { checkPull, type Pull, type PullOptions } from "./pull-checks.ts";
import { checkError, type Round, send, surveyAfter } from "./round.ts";

/** How long a new supervisor may take to roll a pull back. */
const ROLLBACK_MS = 3_000;

const flagsOf = ({ branch, withoutMine, again, undo }: PullOptions) =>
	[branch && ` --branch ${branch}`, withoutMine && " --without-mine", again && " --again", undo && " --undo"]
		.filter(Boolean)
		.join("");

/** Looks at what a dead supervisor left, may edit it as the user, and starts the next supervisor. */
async function restart(round: Round, worker: Worker): Promise<Pick<Pull, "restarted" | "meanwhile">> {
	const { testbed, ledger, dice, before } = round;
	const left = readFiles(ledger.checkout);
	const theirs = before.repositories.get(worker.trees[0]).trees[0];
	const written = changedPaths(before.home, left).filter((path) => left.has(path) && theirs.has(path));
	const path = dice.chance(0.3) ? dice.pick(written) : undefined;
	const meanwhile = path && { path, line: editAfterKill(ledger, path) };
	await testbed.ready();
	const unrestored = () => changedPaths(before.home, readFiles(ledger.checkout)).filter((other) => other !== path);
	// The files also stay changed if the pull had finished, which only the retry can show.
	await expect
		.poll(unrestored, { timeout: ROLLBACK_MS })
		.toEqual([])
		.catch(() => {});
	return { restarted: readFiles(ledger.checkout), meanwhile };
}

export async function pull(round: Round, kind: string, worker: Worker, options: PullOptions): Promise<void> {
	const { testbed, ledger, before, kill } = round;
	const words = `pull ${worker.address}${flagsOf(options)}`;
	const request = (client) => client.pull(worker.address, options);

	const first = await send(round, words, request);
	const cut = Boolean(first.killed && first.error);
	const died = cut && first.killed !== "git" && kill.machine === testbed.laptop;
	const aftermath = died ? await restart(round, worker) : {};
	if (first.killed) await testbed.ready();
	const reply = cut ? await send({ ...round, kill: undefined }, words, request) : first;
	checkError(round, reply);

	const seenBefore = new Set(ledger.seenAtHome);
	const after = surveyAfter(ledger);
	checkPull(round, { worker, options, result: reply.result, cut, after, seenBefore, ...aftermath });
	if (reply.result && (options.branch || options.undo || reply.result.stat.fileCount > 0)) round.count(kind);
	if (!options.branch && !options.undo) worker.conflicts = reply.error?.code === "pull_conflict";
	if (!reply.result && !cut) return;

	const { family } = worker;
	worker.pulled = true;
	for (const line of linesIn(after.home).difference(linesIn(before.home)))
		if (line !== aftermath.meanwhile?.line) family.delivered.add(line);
	const name = `refs/heads/${options.branch}`;
	const [from, to] = [before, after].map(({ repositories }) => repositories.get(ledger.checkout).refs.get(name));
	const branch = from === to ? undefined : { name, from, to };
	const undoable = !cut && !options.undo && (branch || changedPaths(before.home, after.home).length > 0);
	family.lastPull = undoable ? { worker, before: before.home, after: after.home, branch } : undefined;
}
