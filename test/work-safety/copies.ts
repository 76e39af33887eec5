// spawn --worktree, clone and move.
import { expect } from "vitest";
import { git } from "../support/git.ts";
import { linesIn, withoutIgnored } from "./files.ts";
import type { Worker } from "./ledger.ts";
import { checkError, checkUntouched, type Round, send, surveyAfter } from "./round.ts";
import { rowsBetween } from "./stat.ts";
import { objectsMayHaveGone } from "./survey.ts";

/** Has `request` copy the repository at `source` to a new instance called `label`. Returns it, if it came to be. */
async function copy(round: Round, kind: string, words: string, { source, label, request }) {
	const { testbed, ledger, before } = round;
	const reply = await send(round, words, request, { persist: true });
	checkError(round, reply);
	const unsettled = async () => (await testbed.instances()).some((one) => one.moving || one.status === "starting");
	await expect.poll(unsettled, { timeout: 60_000, message: "a copy never ended" }).toBe(false);

	const instance = (await testbed.instances()).find((one) => one.label === label);
	if (reply.result && instance?.cwd !== reply.result.cwd) ledger.forbid("true-output", "no such instance", [label]);
	const trees = instance && [instance.cwd];
	if (trees) ledger.repositories.push(trees);
	if (kind === "move") objectsMayHaveGone();
	const after = surveyAfter(ledger);
	const others = [...before.repositories.keys()].filter((root) => kind !== "move" || !instance || root !== source);
	checkUntouched(round, after, others);
	if (!instance) return undefined;

	const files = withoutIgnored(after.repositories.get(instance.cwd).trees[0]);
	const differences = rowsBetween(withoutIgnored(before.repositories.get(source).trees[0]), files).slice(0, -1);
	ledger.forbid("true-output", "the copy differs from its source", differences);
	round.count(kind);
	return { address: instance.address, trees, lines: linesIn(files) };
}

export async function spawn(round: Round): Promise<void> {
	const { ledger, dice } = round;
	const label = ledger.newName("w");
	const on = dice.chance(0.2) ? "box" : undefined;
	const request = (client) => client.spawn({ label, cwd: ledger.checkout, worktree: true, on });
	const words = `spawn ${label} --worktree${on ? ` --on ${on}` : ""}`;
	const made = await copy(round, "spawn", words, { source: ledger.checkout, label, request });
	if (!made) return;
	const { address, trees, lines } = made;
	const family = { head: git(ledger.checkout, "rev-parse", "HEAD"), written: new Set(), delivered: new Set() };
	ledger.workers.push({ name: label, address, oldAddresses: [], trees, family, held: lines, pulled: false });
}

export async function clone(round: Round, parent: Worker): Promise<void> {
	const { ledger } = round;
	const label = ledger.newName("w");
	const request = (client) => client.clone(parent.address, { label, worktree: true });
	const words = `clone ${parent.address} --worktree --label ${label}`;
	const made = await copy(round, "clone", words, { source: parent.trees[0], label, request });
	if (!made) return;
	const { address, trees } = made;
	const held = new Set(parent.held);
	ledger.workers.push({ name: label, address, oldAddresses: [], trees, family: parent.family, held, pulled: false });
}

export async function move(round: Round, worker: Worker): Promise<void> {
	const label = round.ledger.newName("w");
	const to = worker.address.startsWith("box:") ? "laptop" : "box";
	const request = (client) => client.move(worker.address, to, { label });
	const words = `move ${worker.address} --to ${to} --label ${label}`;
	const made = await copy(round, "move", words, { source: worker.trees[0], label, request });
	if (!made) return;
	worker.oldAddresses.push(worker.address);
	Object.assign(worker, { name: label, address: made.address, trees: made.trees });
	worker.family.lastPull = undefined;
}
