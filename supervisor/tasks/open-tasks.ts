// A task ends with its stream, and its changes go with it. So a supervisor that ends on purpose first has them handed in.
import { setImmediate } from "node:timers/promises";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { HAND_IN_MS } from "../../protocol/limits.ts";

/** `stop` ends the child, and `delivered` resolves when the caller has all that was sent to it. */
type Controls = { stop(): unknown; delivered(): Promise<void> };

const shutDown = (message: string) => new FleetError("aborted", message, { remedy: "The task was not run again." });

/** The subagent tasks whose streams pass through this supervisor, as their host or for their parent. */
export class OpenTasks {
	readonly #open = new Set<Controls & { over: Promise<void> }>();
	#handingIn: Promise<unknown> | undefined;

	refuseIfEnding(machine: string): void {
		if (this.#handingIn) throw shutDown(`The supervisor of ${machine} is shutting down, so the task did not start.`);
	}

	/** Passes on a task's updates. One that `handIn` has stopped then fails, whatever its child said last. */
	async *carry<Update>(updates: AsyncIterable<Update>, machine: string, controls: Controls): AsyncGenerator<Update> {
		this.refuseIfEnding(machine);
		const over = Promise.withResolvers<void>();
		const task = { ...controls, over: over.promise };
		this.#open.add(task);
		try {
			yield* updates;
		} catch (error) {
			if (!this.#handingIn) throw error;
		} finally {
			this.#open.delete(task);
			over.resolve();
		}
		if (this.#handingIn) throw shutDown(`The supervisor of ${machine} was shut down, which ended the task.`);
	}

	/** Never rejects. A second call waits for the first. */
	handIn(): Promise<unknown> {
		this.#handingIn ??= unlessAborted(this.#stopAll(), AbortSignal.timeout(HAND_IN_MS)).catch(() => {});
		return this.#handingIn;
	}

	#stopAll(): Promise<unknown> {
		return Promise.allSettled(
			[...this.#open].map(async ({ stop, over, delivered }) => {
				await stop();
				await over;
				// The end of the stream goes out first.
				await setImmediate();
				await delivered();
			}),
		);
	}
}
