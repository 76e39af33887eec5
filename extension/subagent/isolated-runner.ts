import { addAbortListener, EventEmitter } from "node:events";
import { join } from "node:path";
import { runOnMachine } from "../../client/remote-task.ts";
import { definedVariables } from "../../pi/environment.ts";
import type { PiProgram } from "../../pi/locate.ts";
import { trustsProject } from "../../pi/trust.ts";
import type { Task, TaskUpdate } from "../../protocol/api/tasks.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { HAND_IN_MS } from "../../protocol/limits.ts";
import { readConfig } from "../../state/config.ts";
import { defaultStateDir } from "../../state/paths.ts";
import type { Answers } from "../../tasks/child.ts";
import { type CopyTaskOptions, runInCopy } from "../../tasks/run-in-copy.ts";
import { deleteExpired, holdings, pack, snapshot } from "../../workspace/index.ts";
import { PatchCollector } from "./patch-collector.ts";
import type { ChildSpec, RunTask } from "./runner.ts";

type Controls = Pick<CopyTaskOptions, "limitBytes" | "stop" | "signal" | "answers">;

/** Runs the tasks of one call that work in copies, on this machine or on others. */
export class IsolatedRunner {
	readonly #pi: PiProgram;
	readonly #stateDir = defaultStateDir(process.env);
	readonly #store = join(this.#stateDir, "workspaces");
	/** A machine's first copy fills its cache. The others wait for it, or each would carry the whole history. */
	readonly #firstCopies = new Map<string | undefined, Promise<void>>();

	constructor(pi: PiProgram) {
		this.#pi = pi;
	}

	/** A `RunTask`. A Pi that release 0.1.0 started calls it without `answers`. */
	async *run(
		{ cwd, child, trustFlags, machine }: ChildSpec,
		packet: Promise<string>,
		stop: AbortSignal,
		answers: Answers = new EventEmitter(),
	): ReturnType<RunTask> {
		// The files are read at the task's turn, so that it sees what earlier steps did to them.
		const task = { child, packet: await packet, trusted: trustsProject(cwd, trustFlags, process.env) };
		const { maxTransferBytes: limitBytes, sandbox } = readConfig(join(this.#stateDir, "config.json"));
		const collector = new PatchCollector(limitBytes, this.#store);
		const deadline = deadlineAfter(stop);
		const controls = { answers, limitBytes, stop, signal: deadline.signal };
		const copied = Promise.withResolvers<void>();
		const earlier = this.#firstCopies.get(machine);
		this.#firstCopies.set(machine, earlier ?? copied.promise);
		try {
			await unlessAborted(earlier ?? Promise.resolve(), stop);
			const source = machine
				? runOnMachine({ ...task, machine, directory: cwd }, controls)
				: this.#runHere({ ...task, child: { ...child, sandbox: child.sandbox ?? sandbox } }, cwd, !earlier, controls);
			for await (const update of source) {
				copied.resolve();
				if ("event" in update) yield update.event;
				else await collector.take(update);
			}
		} finally {
			copied.resolve();
			deadline.clear();
			const changes = await collector.finish();
			if (changes) yield { type: "copy_removed", changes };
		}
	}

	async *#runHere(task: Task, cwd: string, isFirst: boolean, controls: Controls): AsyncGenerator<TaskUpdate> {
		const store = this.#store;
		const reading = { limitBytes: controls.limitBytes, signal: controls.stop, sameMachine: true };
		// There may never be a supervisor to remove abandoned copies. A clean-up that fails is tried again by the next call.
		if (isFirst) await deleteExpired(store, controls.stop).catch(() => {});
		const manifest = await snapshot(store, cwd, reading);
		const { chunks } = await pack(store, manifest.parcel, await holdings(store, manifest, reading), reading);
		const env = definedVariables(process.env);
		yield* runInCopy(task, { manifest, pack: chunks, sameMachine: true }, { ...controls, store, pi: this.#pi, env });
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
