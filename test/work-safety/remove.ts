// rm, never with --force.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Worker } from "./ledger.ts";
import { checkError, checkUntouched, type Round, send, surveyAfter } from "./round.ts";
import { objectsMayHaveGone } from "./survey.ts";

export async function remove(round: Round, worker: Worker): Promise<void> {
	const { testbed, ledger, dice, before } = round;
	const statuses = async () => new Map((await testbed.instances()).map(({ address, status }) => [address, status]));
	const was = await statuses();
	const address = dice.pick([worker.address, worker.address, ...worker.oldAddresses.filter((old) => was.has(old))]);
	const request = (client) => client.remove(address);

	const first = await send(round, `rm ${address}`, request);
	if (first.killed) await testbed.ready();
	const cut = first.killed && first.error;
	const reply = cut ? await send({ ...round, kill: undefined }, `rm ${address}`, request) : first;
	const removed = reply.result || (cut && reply.error.code === "unknown_instance");
	if (!removed) checkError(round, reply);

	const { patch, kept, notes = [] } = reply.result ?? {};
	const inNotes = notes.flatMap((note) => note.match(/\/\S+\/workspaces\/removed\/\S*\w/g) ?? []);
	const named = [patch, kept, ...inNotes].filter(Boolean);
	const absent = named.filter((path) => !existsSync(path));
	ledger.forbid("true-output", "rm names what does not exist", absent);
	for (const path of named) ledger.saved.add(path);
	// The reply that named them may have been lost with the supervisor.
	if (cut && removed) for (const { store } of testbed.machines) ledger.saved.add(join(store, "removed"));

	const is = await statuses();
	objectsMayHaveGone();
	const after = surveyAfter(ledger);
	const others = ledger.workers.filter((other) => other !== worker).map(({ trees }) => trees[0]);
	checkUntouched(round, after, removed ? [ledger.checkout, ...others] : [...before.repositories.keys()]);
	if (removed) {
		ledger.forbid("true-output", "it is still listed", is.has(address) ? [address] : []);
		round.count("rm");
	} else {
		// A removal that was killed may have stopped the instance already.
		const changed = [...was.keys()].filter((one) => (cut ? !is.has(one) : is.get(one) !== was.get(one)));
		ledger.forbid("all-or-nothing", "a refused rm stopped or removed", changed);
	}
	ledger.workers = ledger.workers.filter((one) => is.has(one.address));
}
