import { randomUUID } from "node:crypto";
import type * as z from "zod";

export type Topic = "roster" | "presence" | "sighting" | "stream";

/**
 * The connection to the other radius processes. This base class serves a radius that runs alone.
 * Delivery is at most once, and in order from any one process.
 */
export class Cluster {
	readonly node: string = randomUUID();

	get healthy(): boolean {
		return true;
	}

	/** Sends to every other process, or to the one named. */
	publish(_topic: Topic, _message: unknown, _node?: string): void {}

	/**
	 * Tells every other process that something is still as it was. The message may wait a moment, and is dropped if
	 * `stillHolds` is false by then. No later message overtakes it.
	 */
	renew(_topic: Topic, _message: unknown, _stillHolds: () => boolean): void {}

	subscribe<Message>(_topic: Topic, _schema: z.ZodType<Message>, _receive: (message: Message) => void): void {}

	/** `catchUp` runs whenever messages to or from `node` may have been lost. An undefined `node` means any process. */
	onGap(_catchUp: (node: string | undefined) => void): void {}

	/** Call it once everything has subscribed. Resolves when the others have told this process what they know. */
	async join(): Promise<void> {}

	/** True only when the process is known to be gone, and not when it is merely slow. */
	async isGone(_node: string): Promise<boolean> {
		return true;
	}

	async close(): Promise<void> {}
}
