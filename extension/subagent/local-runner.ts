import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getAgentDir, loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import type { ChildSettings } from "../../protocol/api/tasks.ts";
import { argumentsFor, runChild } from "../../tasks/child.ts";
import type { Child, ChildPool } from "../../tasks/child-pool.ts";
import type { ChildSpec, RunTask } from "./runner.ts";

/** A started Pi that waits on its stdin for a packet. */
type Waiting = { child: Child; instructions: string; discard(): void };

/** Runs tasks in processes on this machine, on the parent's own files. */
export class LocalRunner {
	readonly pool: ChildPool;
	readonly #apiOf: (model: string) => string | undefined;
	#early: (Waiting & { spec: ChildSpec }) | undefined;

	constructor(pool: ChildPool, apiOf: (model: string) => string | undefined) {
		this.pool = pool;
		this.#apiOf = apiOf;
	}

	/** Starts the child for a task that is likely to come. Only a task with exactly this spec gets it. */
	expect(spec: ChildSpec): void {
		this.#early?.discard();
		this.#early = { ...this.#start(spec), spec };
	}

	async *run(...[spec, packet, signal, answers]: Parameters<RunTask>): ReturnType<RunTask> {
		signal.throwIfAborted();
		let waiting = this.#takeEarly(spec) ?? this.#start(spec);
		const stop = () => waiting.child.end();
		signal.addEventListener("abort", stop);
		try {
			const text = await packet;
			const start = (child: ChildSettings) => {
				// An earlier task may have changed AGENTS.md since the waiting child read it.
				if (child !== spec.child || projectInstructions(spec.cwd) !== waiting.instructions) {
					waiting.discard();
					signal.throwIfAborted();
					waiting = this.#start({ ...spec, child });
				}
				return waiting.child;
			};
			yield* runChild(spec.child, start, text, answers);
		} finally {
			signal.removeEventListener("abort", stop);
			waiting.discard();
		}
	}

	/** Call it when no task is running. */
	async close(): Promise<void> {
		this.#early?.discard();
		await this.pool.close();
	}

	#takeEarly(spec: ChildSpec): Waiting | undefined {
		const early = this.#early;
		if (!isDeepStrictEqual(early?.spec, spec)) return undefined;
		this.#early = undefined;
		return early;
	}

	#start(spec: ChildSpec): Waiting {
		const directory = mkdtempSync(join(this.pool.directory, "task-"));
		const instructions = projectInstructions(spec.cwd);
		const args = [...argumentsFor(spec.child, directory), ...spec.trustFlags];
		const child = this.pool.start(args, spec.cwd, this.#apiOf(spec.child.model));
		function discard(): void {
			child.end();
			child.process.stdout.resume();
			rmSync(directory, { recursive: true, force: true });
		}
		return { child, instructions, discard };
	}
}

const projectInstructions = (cwd: string): string =>
	JSON.stringify(loadProjectContextFiles({ cwd, agentDir: getAgentDir() }));
