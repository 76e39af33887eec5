// The checks of what tickets saw in their checkouts. They import none of the product's code.
import { git } from "../support/git.ts";
import type { Change, Ledger } from "./ledger.ts";
import { CHECKED_SUBJECT, VETO } from "./origin.ts";

/** One that succeeded did all that it should and no more. One that failed did that, or nothing. */
export const isAllOrNothing = ({ succeeded, whole, found }: Change): boolean =>
	String(found) === String(whole) || (!succeeded && found.length === 0);

export function* halfChanges({ ledger }: { ledger: Ledger }) {
	for (const { action, job, succeeded, whole, found } of ledger.changes.filter((change) => !isAllOrNothing(change))) {
		const missing = whole.filter((line) => !found.includes(line));
		const extra = found.filter((line) => !whole.includes(line));
		yield `${action} of ${job} ${succeeded ? "succeeded" : "failed"}, without [${missing}] and with [${extra}]`;
	}
}

/** Applies the check's own rule to each commit that was landed with it. The reflog has those that a branch left again. */
export function* uncheckedLandings({ ledger }: { ledger: Ledger }) {
	const tickets = [...ledger.jobs.values()].filter(({ isTicket }) => isTicket);
	for (const origin of new Set(tickets.map((job) => job.origin))) {
		const commits = git(origin, "rev-list", "--all", "--reflog", `--grep=${CHECKED_SUBJECT}`).split("\n");
		for (const commit of commits.filter(Boolean)) {
			const names = git(origin, "ls-tree", "--name-only", commit).split("\n");
			const vetoed = names.find((name) => names.includes(name + VETO));
			if (vetoed) yield `${commit} in ${origin} has ${vetoed}, which its check refuses`;
		}
	}
}

/** A copy that is cut off may lack files, but each file that it has is whole. */
export function* tornCopies({ ledger }: { ledger: Ledger }) {
	for (const { about, succeeded, sent, arrived } of ledger.copies)
		if (sent.some((digest, at) => arrived[at] !== digest && (succeeded || arrived[at] !== undefined)))
			yield `${about} ${succeeded ? "succeeded" : "failed"}, and a file is not as it was sent`;
}
