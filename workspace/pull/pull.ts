import { FleetError } from "../../protocol/errors.ts";
import type { PullChoices, PullResult, WorkChanges } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, RefName } from "../../protocol/workspace.ts";
import type { Chunks } from "../git/git.ts";
import type { Limited } from "../limit.ts";
import { transact } from "../transaction/transaction.ts";
import { planIntoBranch } from "./into-branch.ts";
import { planIntoFiles } from "./into-files.ts";
import { lineOf, makeDestination, withIncoming } from "./origin.ts";

/**
 * At the origin: merges the work into the checkout that this store gave it out from, or makes a branch of it.
 * What an earlier pull merged is not merged again, whether or not its reply arrived.
 */
export async function applyChanges(
	store: string,
	changes: WorkChanges,
	chunks: Chunks,
	options: Limited & PullChoices,
): Promise<PullResult> {
	const { branch: name, withoutMine, into, commandId, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	if (name !== undefined && !RefName.safeParse(name).success)
		throw new FleetError("bad_branch", `git does not allow "${oneLine(name, 200)}" as a branch name.`);
	if (into !== undefined && name === undefined) await makeDestination(into);
	return withIncoming(store, changes, chunks, options, (incoming) =>
		transact(store, incoming, { kind: "pull", line: lineOf(changes), commandId }, () =>
			name === undefined
				? planIntoFiles(incoming, options)
				: planIntoBranch(incoming, { name, withoutMine, limitBytes }),
		),
	);
}
