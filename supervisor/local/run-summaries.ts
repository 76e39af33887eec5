import type { WorkSummary } from "../../protocol/instance.ts";
import { ChangeSize } from "../../protocol/job.ts";
import { firstLine } from "../../protocol/text.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import type { JobLog } from "../../state/job-log.ts";
import { treeOf } from "../../workspace/git/scratch.ts";
import { diffStat } from "../../workspace/merge/diff.ts";
import { withWork } from "../../workspace/snapshot/work.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import type { PromptTracker } from "../instance/prompt-tracker.ts";
import type { Registry } from "./registry.ts";

const TIMEOUT_MS = 60_000;

export type SummaryServices = {
	registry: Registry;
	jobLog: JobLog;
	/** The workspace store. */
	store: string;
	limitBytes(): number;
	promptsOf(instance: ManagedInstance): PromptTracker;
};

/** After each run, stores its task, the first line of its answer and the size of the work, so that `list` reads no files. */
export class RunSummaries {
	readonly #services: SummaryServices;
	readonly #underWay = new Set<ManagedInstance>();
	readonly #loggedAt = new WeakMap<ManagedInstance, string>();

	constructor(services: SummaryServices) {
		this.#services = services;
	}

	isUnderWay(instance: ManagedInstance): boolean {
		return this.#underWay.has(instance);
	}

	/** Call after any change to the instance, and before clients hear of it. */
	observe(instance: ManagedInstance): void {
		const at = instance.conversation.outcome?.at;
		if (!at || at === instance.record.lastRun?.at || instance.removed) return;
		this.#logUnpromptedRun(instance);
		if (this.#underWay.has(instance)) return;
		this.#underWay.add(instance);
		void this.#summarize(instance, at);
	}

	/** Throws if the files cannot be read. A summary that is under way is reading them already. */
	async bringUpToDate(instance: ManagedInstance, signal: AbortSignal): Promise<void> {
		const { workspace, provisional } = instance.record;
		if (workspace && !provisional && !this.isUnderWay(instance)) this.#store(workspace, await this.#measure(workspace));
		await instance.changed.until(() => !this.isUnderWay(instance) || instance.removed, signal);
	}

	/** Measures the workspace again, for every instance that works in it. One that cannot be read has no summary. */
	async measureWork({ record: { workspace }, log }: ManagedInstance): Promise<void> {
		if (!workspace) return;
		const work = await this.#measure(workspace).catch((err) => void log.warn({ err }, "could not measure a workspace"));
		this.#store(workspace, work);
	}

	#store({ id }: Workspace, work: WorkSummary | undefined): void {
		for (const one of this.#services.registry.all) if (one.record.workspace?.id === id) one.annotate({ work });
	}

	async #summarize(instance: ManagedInstance, at: string): Promise<void> {
		// The agent answers in order, so after this the prompt's own outcome has arrived too.
		await instance.run?.refresh();
		const prompts = this.#services.promptsOf(instance);
		const { lastEnded } = prompts;
		// An interrupted prompt is still open here, since its end is read only once its process has gone.
		const isStillOpen = instance.conversation.outcome?.kind === "interrupted";
		const task = isStillOpen ? prompts.task : instance.record.task;
		const lastRun = lastEnded?.at === at ? lastEnded : { at, task, answer: this.#answerAt(instance, at) };
		await this.measureWork(instance);
		const { id: instanceId, work } = instance.record;
		if (work && !instance.conversation.outcome?.changes)
			this.#services.jobLog.append({ instanceId, at, changes: ChangeSize.parse(work) });
		this.#underWay.delete(instance);
		instance.annotate({ lastRun });
	}

	/** The prompt tracker logs only jobs. A later supervisor may log the same run again, and the log merges the two. */
	#logUnpromptedRun(instance: ManagedInstance): void {
		const { outcome } = instance.conversation;
		if (!outcome?.usage?.cause || this.#loggedAt.get(instance) === outcome.at) return;
		this.#loggedAt.set(instance, outcome.at);
		const { id: instanceId, label } = instance.record;
		const answer = this.#answerAt(instance, outcome.at);
		const entry = { instanceId, label, task: outcome.usage.cause, answer };
		this.#services.jobLog.append({ ...entry, ...outcome, error: outcome.error?.slice(0, 500) });
	}

	/** For a run that no tracked prompt started, such as one from `rpc` or an extension. */
	#answerAt({ journal, log }: ManagedInstance, at: string): string | undefined {
		try {
			const progress = journal.progress();
			return progress?.conversation.outcome?.at === at ? firstLine(progress.answer) : undefined;
		} catch (err) {
			return void log.warn({ err }, "could not read an instance's last answer");
		}
	}

	async #measure(workspace: Workspace): Promise<WorkSummary> {
		const options = { limitBytes: this.#services.limitBytes(), signal: AbortSignal.timeout(TIMEOUT_MS) };
		return withWork(this.#services.store, workspace, options, async ({ scratch, baseline, tree, progress }) => {
			const { fileCount, insertions, deletions } = await diffStat(scratch.git, baseline, tree);
			return { fileCount, insertions, deletions, pulled: tree === (await treeOf(scratch.git, progress.pulled)) };
		});
	}
}
