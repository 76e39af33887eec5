import { FleetError } from "../../protocol/errors.ts";
import { type Instance, Label, type THINKING_LEVELS } from "../../protocol/instance.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import type { Limits } from "../../protocol/totals.ts";
import { type CheckOptions, untilOf } from "../check-options.ts";
import type { CopyOptions } from "../transfer.ts";
import { type Fleet, findCandidates } from "./fleet.ts";

const DEFAULT_COUNT = 3;
/** The judge knows each by a letter. */
const MAX_COUNT = 26;

export type TryOptions = CheckOptions &
	CopyOptions &
	Limits &
	Pick<InstanceSpec, "budget" | "waitForQuota" | "fallbackModel" | "sandbox"> & {
		/** The candidates are `label-1`, `label-2` and so on. */
		label: string;
		/** The default is 3, or one for each of several models. */
		count?: number;
		/** Each list is dealt out to the candidates in turn. */
		models?: string[];
		machines?: string[];
		thinking?: (typeof THINKING_LEVELS)[number];
		/** An instance whose conversation and files the candidates start from. */
		clone?: string;
		/** The checkout to copy. The default is the current directory. */
		cwd?: string;
		/** A commit to start from, without the edits in the checkout. */
		from?: string;
		/** A role for each candidate. Its check holds unless another is named. It cannot go with `clone`. */
		agent?: string;
		/** Aborting lets the start that is under way end, and then removes the candidates. */
		signal?: AbortSignal;
	};

function requireSensible(text: string, options: TryOptions, count: number): void {
	const { label, models = [], machines = [], clone, cwd, from } = options;
	const [problem] = [
		!text.trim() && "The prompt is empty.",
		!(label.trim() && Label.safeParse(`${label}-${count}`).success) && `"${oneLine(label, 40)}" cannot start a label.`,
		!(Number.isInteger(count) && count >= 1 && count <= MAX_COUNT) &&
			`The number of candidates must be 1 to ${MAX_COUNT}.`,
		Math.max(models.length, machines.length) > count &&
			`${count} candidates are too few for all those models and machines.`,
		clone !== undefined &&
			(cwd ?? from) !== undefined &&
			"--clone takes that instance's files, so it cannot go with --from or --cwd.",
		clone !== undefined && options.agent !== undefined && "A clone keeps its source's role, so it takes no other.",
	].filter((found) => found !== false);
	if (problem) throw new FleetError("bad_request", problem);
	untilOf(options);
}

/** Starts every candidate before any gets the task. If one fails, those that were started are removed. */
export async function startCandidates(
	fleet: Fleet,
	text: string,
	options: TryOptions,
): Promise<(Instance & { notes: string[] })[]> {
	const {
		label,
		models = [],
		machines = [],
		clone,
		totalBudget,
		maxTokens,
		until,
		check,
		rounds,
		checkTimeout,
		signal,
		...rest
	} = options;
	const { count = models.length > 1 ? models.length : Math.max(DEFAULT_COUNT, machines.length), ...shared } = rest;
	requireSensible(text, options, count);
	const [earlier] = (await findCandidates(fleet, label)).instances;
	if (earlier) {
		const remedy = `Choose another --label, or see them with \`pi-fleet compare ${shellWord(oneLine(label))}\` and remove them.`;
		throw new FleetError("label_taken", `An earlier try of "${oneLine(label)}" still has candidates.`, { remedy });
	}

	const started: (Instance & { notes: string[]; roleCheck?: CheckOptions })[] = [];
	try {
		for (let at = 0; at < count; at++) {
			// The first becomes the root of the total, and the others join it.
			const caps = started[0] ? { totals: started[0].totals } : { totalBudget, maxTokens };
			const start = {
				...shared,
				...caps,
				label: `${label}-${at + 1}`,
				candidateOf: label,
				model: models[at % models.length],
				worktree: true,
			};
			const machine = machines[at % machines.length];
			started.push(
				await (clone === undefined
					? fleet.spawn({ ...start, on: machine })
					: fleet.clone(clone, { ...start, to: machine })),
			);
			signal?.throwIfAborted();
		}
		const own = { until, check, rounds, checkTimeout };
		for (const { address, roleCheck = own } of started) {
			await fleet.submit(address, text, untilOf(own) ? own : roleCheck);
			signal?.throwIfAborted();
		}
	} catch (error) {
		await Promise.allSettled(started.map(({ address }) => fleet.remove(address, { force: true })));
		throw error;
	}
	return started;
}
