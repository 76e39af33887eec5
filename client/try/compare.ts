import { FleetError, messageOf } from "../../protocol/errors.ts";
import { type Instance, nameOf, type Outcome } from "../../protocol/instance.ts";
import type { ChangeSize, CheckResult } from "../../protocol/job.ts";
import { oneLine } from "../../protocol/text.ts";
import { isTestFile } from "../../workspace/check/test-files.ts";
import { type Fleet, findCandidates } from "./fleet.ts";
import { judge } from "./judge.ts";

export type Candidate = {
	instance: Instance;
	/** Undefined if it has not been given a prompt. */
	outcome?: Outcome["kind"] | "running";
	check?: CheckResult;
	/** Undefined if its files could not be read. */
	changes?: ChangeSize;
	/** The test files and scripts of the check among its changes. */
	changedTests: string[];
	cost: number;
	/** The time of all its jobs. */
	seconds: number;
	/** The judge's verdict, where 1 is best. */
	rank?: number;
	reason?: string;
};
/** The candidates are best first. */
export type Comparison = {
	name: string;
	candidates: Candidate[];
	judge?: { model?: string; cost: number };
	warnings: string[];
};
export type CompareOptions = {
	/** Has an agent that can only read rank the diffs that passed. */
	judge?: boolean;
	/** The judge's model. The default is Pi's. */
	model?: string;
	signal?: AbortSignal;
};

export const isRunning = ({ activity = "idle", status, restartAt }: Instance): boolean =>
	activity !== "idle" || status === "starting" || restartAt !== undefined;

export const hasPassed = ({ outcome, changes }: Candidate): boolean =>
	outcome === "answered" && Boolean(changes?.fileCount);

/** Lower is better, and an earlier number decides. */
function scoreOf(candidate: Candidate): number[] {
	const { outcome, check, changes, changedTests, cost, rank } = candidate;
	return [
		Number(!hasPassed(candidate)),
		rank ?? 0,
		Number(!check?.passed),
		Number(outcome !== "running"),
		Number(changedTests.length > 0),
		changes ? changes.insertions + changes.deletions : 0,
		cost,
	];
}

export const bestFirst = (candidates: Candidate[]): Candidate[] =>
	candidates.toSorted((a, b) => {
		const other = scoreOf(b);
		return (
			scoreOf(a)
				.map((value, at) => value - (other[at] ?? 0))
				.find((difference) => difference !== 0) ?? 0
		);
	});

export async function statOf(fleet: Fleet, instance: Instance) {
	if (instance.unreachableSince) throw new Error(`${instance.machine} is unreachable.`);
	const patchNotWanted = new AbortController();
	return (await fleet.diff(instance.address, patchNotWanted).finally(() => patchNotWanted.abort())).stat;
}

export async function compare(fleet: Fleet, name: string, options: CompareOptions): Promise<Comparison> {
	const { instances, warnings } = await findCandidates(fleet, name);
	if (instances.length === 0)
		throw new FleetError("no_candidates", [`No try is named "${oneLine(name, 128)}".`, ...warnings].join(" "));
	const { jobs } = await fleet.report({
		since: new Date(Math.min(...instances.map(({ createdAt }) => Date.parse(createdAt)))),
	});

	async function examine(instance: Instance): Promise<Candidate> {
		const running = isRunning(instance);
		const check = running ? undefined : instance.lastCheck;
		const stat = await statOf(fleet, instance).catch(
			(error) => void warnings.push(`The files of ${nameOf(instance)} could not be read. ${messageOf(error)}`),
		);
		const paths = stat?.files.map(({ path }) => path) ?? [];
		return {
			instance,
			outcome: running ? "running" : instance.lastOutcome,
			check,
			changes: stat && { fileCount: stat.fileCount, insertions: stat.insertions, deletions: stat.deletions },
			changedTests: [...new Set([...(check?.changedTests ?? []), ...paths.filter(isTestFile)])],
			cost: instance.cost,
			seconds: jobs.filter((job) => job.instance === nameOf(instance)).reduce((sum, { seconds }) => sum + seconds, 0),
		};
	}

	const candidates = await Promise.all(instances.map(examine));
	const passing = candidates.filter(hasPassed);
	if (options.judge && passing.length < 2)
		warnings.push("The judge was not asked, because fewer than two candidates have passed with changes.");
	if (!options.judge || passing.length < 2) return { name, candidates: bestFirst(candidates), warnings };
	const { verdicts, ...judged } = await judge(
		fleet,
		passing.map(({ instance }) => instance),
		options,
	);
	const ranked = candidates.map((candidate) => ({ ...candidate, ...verdicts.get(candidate.instance) }));
	return { name, candidates: bestFirst(ranked), judge: judged, warnings };
}
