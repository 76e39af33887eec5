import { setTimeout as sleep } from "node:timers/promises";
import { isAllOrNothing } from "./changes.ts";
import { type CheckoutState, differences, type Layer, readState } from "./checkout-state.ts";
import type { Change, Ledger } from "./ledger.ts";

/** How long a failed change may take to be rolled back. That may need a new supervisor at the checkout. */
const ROLLBACK_MS = 45_000;

export type PlannedChange = {
	action: string;
	job: string;
	root: string;
	layers: Layer[];
	/** The checkout as the whole change would leave it. */
	after(before: CheckoutState): CheckoutState;
	/** The edits that ended in doubt. They may or may not be part of the work, so their files are not compared. */
	doubtful: string[];
	attempts: number;
	/** Whether the checkout may have been removed meanwhile, which leaves nothing to compare. */
	mayBeGone?(): boolean;
	/** Resolves undefined if it failed. */
	request(): Promise<unknown>;
};

/**
 * Asks for a change until it succeeds, and writes in the ledger what each attempt left. All attempts are compared with
 * the state before the first, because one that failed in doubt may take effect late.
 * Returns the state before the change if it succeeded.
 */
export async function watchChange(ledger: Ledger, planned: PlannedChange): Promise<CheckoutState | undefined> {
	const { action, job, root, layers, doubtful } = planned;
	const certain = (lines: string[]) => lines.filter((line) => !doubtful.some((token) => line.includes(`${token}.txt`)));
	function read(): CheckoutState {
		try {
			return readState(root, layers);
		} catch {
			// A rollback or a removal took a file away during the reading.
			return new Set(["unreadable"]);
		}
	}

	const before = read();
	const whole = certain(differences(before, planned.after(before)));
	for (let attempt = 0; attempt < planned.attempts; attempt++) {
		const succeeded = (await planned.request()) !== undefined;
		const observe = (): Change => ({ action, job, succeeded, whole, found: certain(differences(before, read())) });
		let change = observe();
		for (const end = Date.now() + ROLLBACK_MS; !succeeded && !isAllOrNothing(change) && Date.now() < end; ) {
			if (planned.mayBeGone?.()) break;
			await sleep(250);
			change = observe();
		}
		if (planned.mayBeGone?.()) return undefined;
		ledger.changes.push(change);
		if (!isAllOrNothing(change)) return undefined;
		if (succeeded) return before;
	}
	return undefined;
}
