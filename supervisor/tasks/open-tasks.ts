// A task ends with its stream, and its changes go with it. So a supervisor that ends on purpose first has them handed in.
import { setImmediate } from "node:timers/promises";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { HAND_IN_MS } from "../../protocol/limits.ts";

/** `stop` ends the child, and `delivered` resolves when the caller has all that was sent to it. */
type Controls = { stop(): unknown; delivered(): Promise<void> };

/** The subagent tasks whose streams pass through this supervisor, as their host or for their parent. */
export class OpenTasks {
	readonly #open = new Set<Controls & { over: Promise<void>; wasStopped: boolean }>();

	/** Passes on a task's updates. One that `handIn` has stopped then fails, whatever its child said last. */
	async *carry<Update>(updates: AsyncIterable<Update>, machine: string, controls: Controls): AsyncGenerator<Update> {
		const over = Promise.withResolvers<void>();
		const task = { ...controls, over: over.promise, wasStopped: false };
		this.#open.add(task);
		try {
			yield* updates;
		} catch (error) {
			if (!task.wasStopped) throw error;
		} finally {
			this.#open.delete(task);
			over.resolve();
		}
		if (task.wasStopped)
			throw new FleetError("aborted", `The supervisor of ${machine} was shut down, which ended the child.`, {
				remedy: "The task was not run again.",
			});
	}

	/** Never rejects. It waits for no task twice, so a second signal ends the supervisor at once. */
	async handIn(): Promise<void> {
		const running = [...this.#open].filter(({ wasStopped }) => !wasStopped);
		const handedIn = running.map(async (task) => {
			task.wasStopped = true;
			await task.stop();
			await task.over;
			// The end of the stream goes out first.
			await setImmediate();
			await task.delivered();
		});
		await unlessAborted(Promise.allSettled(handedIn), AbortSignal.timeout(HAND_IN_MS)).catch(() => {});
	}
}
