import { join } from "node:path";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { ChangeResult, LandChoices, WorkToLand } from "../../protocol/land.ts";
import type { DiffStat } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Note } from "../../protocol/workspace.ts";
import { runCommand } from "../../system/run-command.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { readHead, refuseOperationInProgress, requireRepository } from "../git/checkout.ts";
import { type Chunks, together } from "../git/git.ts";
import { copyObjects } from "../git/pack.ts";
import { treeOf } from "../git/scratch.ts";
import { readSettings, setting } from "../git/settings.ts";
import { emptyId, pathsOf, SUBMODULE } from "../git/trees.ts";
import type { Limited } from "../limit.ts";
import { diffStat, withSubmodules } from "../merge/diff.ts";
import { note } from "../notes.ts";
import { type Incoming, lineOf, withIncoming } from "../pull/origin.ts";
import { lastMerged } from "../pull/working-files.ts";
import { outputTail } from "../receive/setup.ts";
import { type OriginRecord, withMerged } from "../store/origins.ts";
import { keyOf, withLock } from "../store/store.ts";
import { findByCommand, recordsOf, type SubmoduleMove } from "../transaction/record.ts";
import { withCheckoutToItself } from "../transaction/rollback.ts";
import { type Plan, transact } from "../transaction/transaction.ts";
import { findHooks, foldersOf, type HookPlace, type Hooks, makeCommits, runHook } from "./commit.ts";
import { findCommittedWork } from "./committed-work.ts";
import { type Draft, draftCommits } from "./drafts.ts";
import type { Arrival } from "./merge-onto-branch.ts";
import { type Confine, type ScratchCopy, type Variables, withScratchCopy } from "./scratch-copy.ts";
import { mergeOntoRepositories, planSubmoduleMove, type SubmoduleLanding } from "./submodules.ts";
import { planCheckoutUpdate } from "./update-checkout.ts";

const CHECK_TIMEOUT_MS = 60 * 60 * 1000;
/** How often the work is merged and checked, if the branch keeps moving meanwhile. */
const MAX_TRIES = 3;
/** These would point the check, the hooks and git at the repository that the caller happened to be in. */
const REPOSITORY_VARIABLE = /^GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|(?:ALTERNATE_)?OBJECT_DIRECTOR\w+)$/;

export type LandOptions = Limited &
	LandChoices & {
		/** The message, if neither the caller nor the instance's commits give one. */
		task: string;
		/** Where the check runs, below the root. */
		subdirectory?: string;
		/** For the set-up command, the hooks, the check and the signing. */
		env: Variables;
		/** Runs the set-up command, the hooks and the check in a sandbox. */
		confine?: Confine;
	};

type Merged = { tree: string; leftOut: string[]; since: string; submodules: SubmoduleLanding[] };
type Commits = Awaited<ReturnType<typeof makeCommits>>;

async function readBranch(incoming: Incoming, changes: WorkToLand, wanted: string | undefined): Promise<Arrival> {
	const { checkout, scratch } = incoming;
	const [{ head, branch }, settings] = await together([
		readHead(checkout.git),
		readSettings(checkout),
		refuseOperationInProgress(checkout),
	]);
	if (!branch)
		throw new FleetError("bad_branch", `${oneLine(checkout.root)} is on no branch.`, {
			remedy: "Nothing was changed. Switch to the branch that the work is for.",
		});
	if (wanted !== undefined && branch !== wanted)
		throw new FleetError(
			"bad_branch",
			oneLine(`The work is for ${wanted}, and ${checkout.root} is now on ${branch}.`),
			{
				remedy: "Nothing was changed. Switch to the branch that you want it on, and run `pi-fleet land`.",
			},
		);
	const headTree = head ? await treeOf(scratch.git, head) : emptyId(scratch.objectFormat, "tree");
	return { ...incoming, changes, settings, head, branch, headTree };
}

function chooseCheck({ settings, checkout }: Arrival, { check }: LandOptions): string | undefined {
	const command = typeof check === "string" ? check : setting(settings, "pi-fleet.check")?.trim();
	if (command || !check) return command || undefined;
	throw new FleetError("no_check", `The git setting pi-fleet.check is not set in ${oneLine(checkout.root)}.`, {
		remedy: "Give --check a command, or set one with `git config pi-fleet.check COMMAND`.",
	});
}

async function runCheck({ root, env, git, confinement }: ScratchCopy, check: string, subdirectory = ""): Promise<void> {
	const options = { cwd: join(root, subdirectory), env, timeoutMs: CHECK_TIMEOUT_MS, signal: git.signal, confinement };
	const { failure, output } = await runCommand(check, options);
	if (!failure) return;
	const message = `The check \`${oneLine(check, 200)}\` ${failure} on the merged result.\n${outputTail(output)}`;
	throw new FleetError("check_failed", message.trim());
}

/** Work that was pulled, and changes to ignored files, reach the working files as a pull would bring them. */
const needsPull = (arrival: Arrival, record: OriginRecord, { since, leftOut }: Merged): boolean =>
	leftOut.length > 0 || ![since, record.base].includes(lastMerged(arrival, record));

type Attempt = { arrival: Arrival; record: OriginRecord; merged: Merged; hooks: Hooks; check: string | undefined };

/** Makes the commits, and throws unless they pass the hooks and the check. The checkout does not change. */
async function commitAndCheck(store: string, attempt: Attempt, drafts: Draft[], options: LandOptions) {
	const { arrival, record, merged, hooks, check } = attempt;
	const { env, trust, confine, subdirectory } = options;
	if (drafts.length === 0 || (!check && hooks.size === 0)) return makeCommits(arrival, drafts, { env, hooks });
	if (!trust && !confine) {
		const what = check ? `the check \`${oneLine(check, 200)}\`` : "your commit hooks";
		throw new FleetError(
			"untrusted_work",
			`The work comes from a worker or a sandbox, and ${what} could run its code here, where no sandbox is available.`,
		);
	}
	// Edits that are in the way should not be found only after a long check.
	await planCheckoutUpdate(arrival, record, merged, needsPull(arrival, record, merged));
	const wanted = { record, tree: merged.tree, env, confine, hookFolders: foldersOf(hooks) };
	return withScratchCopy(store, arrival, wanted, async (copy) => {
		const made = await makeCommits(arrival, drafts, { env, hooks, copy });
		await copy.reset(made.commits.at(-1)?.id, made.tree);
		if (check) await runCheck(copy, check, subdirectory);
		return made;
	});
}

async function planLanding({ arrival, merged, check }: Attempt, { commits, tree }: Commits): Promise<Plan> {
	const { checkout, scratch, changes, ancestry, head, headTree, branch, originId } = arrival;
	const [now, record] = await together([
		readHead(checkout.git),
		arrival.readRecord(),
		refuseOperationInProgress(checkout),
	]);
	if (now.head !== head || now.branch !== branch)
		throw new FleetError("branch_moved", `${oneLine(branch)} kept moving while the work was checked.`);
	const [{ indexes, ...files }, outermost] = await together([
		planCheckoutUpdate(arrival, record, { ...merged, tree }, needsPull(arrival, record, merged)),
		diffStat(scratch.git, headTree, tree),
	]);
	const tip = commits.at(-1)?.id;
	const [submoduleMoves, stats] = [[], []] as [SubmoduleMove[], { path: string; stat: DiffStat }[]];
	for (const inner of merged.submodules) {
		submoduleMoves.push(...(await planSubmoduleMove(inner, indexes.get(inner.path) ?? [])));
		stats.push({ path: inner.path, stat: await diffStat(scratch.git, inner.arrival.headTree, inner.tree) });
	}
	const stat = withSubmodules(outermost, stats);
	const index = indexes.get("") ?? [];
	const staged = index.flatMap(({ to }) => (to && to.mode !== SUBMODULE ? to.id : []));
	// These objects join the user's history, so they get all of git's checks.
	if (tip) await copyObjects(scratch.git, checkout.git, [tip, ...staged], head ? [head] : [], "--strict");

	const { leftOut, since } = merged;
	const holder = since === changes.files && !tip ? undefined : (tip ?? head);
	const own = [changes, ...(changes.submodules ?? [])].flatMap((one) => one.commits ?? []);
	const landing = holder
		? [
				{
					tip: holder,
					files: changes.files,
					leftOut,
					commits: own.map(({ id }) => id),
					submodules: merged.submodules.flatMap(({ path, tip, isNew }) => (isNew ? { path, tip } : [])),
				},
			]
		: [];
	const created = pathsOf(files.changes.filter(({ from }) => !from));
	const after = { ...withMerged(record, ancestry, created, changes.line), landings: [...record.landings, ...landing] };
	const notes = [
		...changes.notes,
		...note("not-committed", leftOut),
		...note("submodule-commits", pathsOf(merged.submodules.filter(({ isNew }) => isNew))),
	];
	return {
		...files,
		submoduleMoves,
		head: tip ? { before: head, after: tip, index } : undefined,
		origin: { id: originId, before: record, after },
		result: { root: checkout.root, pulled: changes.files, branch, stat, notes, commits, check: tip && check },
	};
}

/** As with `git commit`, a failure of this hook undoes nothing. */
async function runPostCommit(place: HookPlace, { confine }: LandOptions): Promise<Note[]> {
	if (confine && place.hooks.has("post-commit"))
		return [{ kind: "hook", message: "The post-commit hook was skipped, since it would run outside the sandbox." }];
	return runHook(place, "post-commit").then(
		() => [],
		(error) => [{ kind: "hook", message: oneLine(FleetError.from(error).message, 1000) }],
	);
}

async function landOnce(store: string, bare: Arrival, options: LandOptions): Promise<ChangeResult> {
	const check = chooseCheck(bare, options);
	const [record, hooks] = await together([bare.readRecord(), findHooks(bare)]);
	const committed = await findCommittedWork(bare, record, bare.head);
	const { verbatim, task, ...onBranch } = await mergeOntoRepositories(bare, committed, options);
	const arrival = { ...bare, verbatim };
	const merged = { ...committed, ...onBranch };
	const attempt = { arrival, record, merged, hooks, check };
	const made = await commitAndCheck(
		store,
		attempt,
		await draftCommits(arrival, record, merged, { ...options, task }),
		options,
	);
	const cause = { kind: "land", line: lineOf(arrival.changes), commandId: options.commandId } as const;
	const result = await transact(store, arrival, cause, () => planLanding(attempt, made));
	const place = { hooks, root: arrival.checkout.root, env: options.env };
	return {
		...result,
		notes: [...result.notes, ...(made.commits.length > 0 ? await runPostCommit(place, options) : [])],
	};
}

/**
 * At the origin: commits the work on the current branch.
 *
 * Contract:
 * - Landings in one checkout take turns. The user and pulls are held up only while the files are written.
 * - The branch moves only to a commit that has passed the hooks and the check, and only from that commit's parent.
 * - Without `trust` or `confine`, it refuses if it would run a hook or a check.
 */
export function landChanges(store: string, changes: WorkToLand, chunks: Chunks, given: LandOptions) {
	const env = Object.fromEntries(Object.entries(given.env).filter(([name]) => !REPOSITORY_VARIABLE.test(name)));
	const options = { ...given, env };
	return withIncoming(store, changes, chunks, options, (incoming): Promise<ChangeResult> => {
		const { root } = incoming.checkout;
		const records = recordsOf(store, root);
		requireRepository(incoming.checkout);
		// An agent wrote the settings and hooks there, which would decide what the check can reach.
		if (sandboxedRootOf(root))
			throw new FleetError("sandboxed", "The work was copied from a sandboxed workspace, and cannot land there.", {
				remedy: "Bring it there with `pi-fleet pull`, and land that workspace's instance.",
			});
		return withLock(store, `land-${keyOf(root)}`, options.signal, async () => {
			const earlier = await withCheckoutToItself(store, records, options.signal, () =>
				findByCommand(records, options.commandId),
			);
			if (earlier) return earlier.result;
			for (let tries = 1; ; tries++) {
				try {
					return await landOnce(store, await readBranch(incoming, changes, options.branch), options);
				} catch (error) {
					if (tries === MAX_TRIES || !hasCode(error, "branch_moved")) throw error;
				}
			}
		});
	});
}
