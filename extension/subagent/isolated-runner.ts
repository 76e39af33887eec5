import { addAbortListener } from "node:events";
import { join } from "node:path";
import { runOnMachine } from "../../client/remote-task.ts";
import { definedVariables } from "../../pi/environment.ts";
import type { PiProgram } from "../../pi/locate.ts";
import { trustsProject } from "../../pi/trust.ts";
import type { Task, TaskUpdate } from "../../protocol/api/tasks.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { readConfig } from "../../state/config.ts";
import { defaultStateDir } from "../../state/paths.ts";
import { runInCopy } from "../../tasks/run-in-copy.ts";
import { holdings, pack, snapshot, sweep } from "../../workspace/index.ts";
import { PatchCollector } from "./patch-collector.ts";
import type { RunTask } from "./runner.ts";

/** How long an aborted task has to hand in what it changed. */
const HAND_IN_MS = 20_000;

type Limits = { limitBytes: number; stop: AbortSignal; signal: AbortSignal };

/** Runs the tasks of one call that work in copies, on this machine or on others. */
export class IsolatedRunner {
	readonly #pi: PiProgram;
	readonly #stateDir = defaultStateDir(process.env);
	/** A machine's first copy fills its cache. The others wait for it, or each would carry the whole history. */
	readonly #firstCopies = new Map<string | undefined, Promise<void>>();

	constructor(pi: PiProgram) {
		this.#pi = pi;
	}

	async *run(...[{ cwd, child, trustFlags, machine }, packet, stop]: Parameters<RunTask>): ReturnType<RunTask> {
		// The files are read at the task's turn, so that it sees what earlier steps did to them.
		const task = { child, packet: await packet, trusted: trustsProject(cwd, trustFlags, process.env) };
		const limitBytes = readConfig(join(this.#stateDir, "config.json")).maxTransferBytes;
		const collector = new PatchCollector(limitBytes);
		const deadline = deadlineAfter(stop);
		const limits = { limitBytes, stop, signal: deadline.signal };
		const copied = Promise.withResolvers<void>();
		const earlier = this.#firstCopies.get(machine);
		this.#firstCopies.set(machine, earlier ?? copied.promise);
		try {
			await unlessAborted(earlier ?? Promise.resolve(), stop);
			const source = machine
				? runOnMachine({ ...task, machine, directory: cwd }, limits)
				: this.#runHere(task, cwd, !earlier, limits);
			for await (const news of source) {
				copied.resolve();
				if ("event" in news) yield news.event;
				else await collector.take(news);
			}
		} finally {
			copied.resolve();
			deadline.clear();
			const changes = await collector.finish();
			if (changes) yield { type: "copy_removed", changes };
		}
	}

	async *#runHere(task: Task, cwd: string, isFirst: boolean, limits: Limits): AsyncGenerator<TaskUpdate> {
		const store = join(this.#stateDir, "workspaces");
		const reading = { limitBytes: limits.limitBytes, signal: limits.stop, sameMachine: true };
		// There may never be a supervisor to do it.
		if (isFirst) await sweep(store, limits.stop).catch(() => {});
		const manifest = await snapshot(store, cwd, reading);
		const { chunks } = await pack(store, manifest.parcel, await holdings(store, manifest, reading), reading);
		const env = definedVariables(process.env);
		yield* runInCopy(task, { manifest, pack: chunks, sameMachine: true }, { ...limits, store, pi: this.#pi, env });
	}
}

function deadlineAfter(stop: AbortSignal): { signal: AbortSignal; clear(): void } {
	const deadline = new AbortController();
	let timer: NodeJS.Timeout | undefined;
	const listener = addAbortListener(stop, () => {
		timer = setTimeout(() => deadline.abort(stop.reason), HAND_IN_MS);
	});
	return {
		signal: deadline.signal,
		clear() {
			listener[Symbol.dispose]();
			clearTimeout(timer);
		},
	};
}
