// A landing may take longer than a proxy or a phone keeps a request open. So an action runs on its own, under an id
// that the page chose, and the page asks for the result until it has it.
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../client/index.ts";
import type { Failure } from "../../protocol/errors.ts";

const PATIENCE_MS = 1_500;
const KEPT_MS = 30 * 60_000;
/** A result may be a whole diff, so one that has been sent is kept only while its reply may still be lost. */
const KEPT_AFTER_SENDING_MS = 60_000;
const MAX_RUNNING = 256;

export type Reply = { result: unknown } | { failure: Failure } | { progress: string };
type Request = { progress: string; reply: Promise<Reply>; expiry?: NodeJS.Timeout };

export class Requests {
	readonly #requests = new Map<string, Request>();
	#running = 0;

	/** Does nothing if the id is known. */
	start(id: string, run: (report: (progress: string) => void) => unknown): void {
		if (this.#requests.has(id)) return;
		if (this.#running >= MAX_RUNNING) throw new FleetError("overloaded", `${MAX_RUNNING} requests are under way.`);
		this.#running++;
		const request: Request = {
			progress: "",
			reply: Promise.resolve()
				.then(() => run((progress) => Object.assign(request, { progress })))
				.then(
					(result) => ({ result: result ?? null }),
					(error) => ({ failure: FleetError.from(error).toFailure() }),
				)
				.finally(() => {
					this.#running--;
					this.#forgetAfter(id, request, KEPT_MS);
				}),
		};
		this.#requests.set(id, request);
	}

	/** The result if it comes soon, and otherwise the progress. Undefined if the id is unknown. */
	async reply(id: string): Promise<Reply | undefined> {
		const request = this.#requests.get(id);
		if (!request) return undefined;
		const reply = await Promise.race([request.reply, sleep(PATIENCE_MS, undefined, { ref: false })]);
		if (reply) this.#forgetAfter(id, request, KEPT_AFTER_SENDING_MS);
		return reply ?? { progress: request.progress };
	}

	#forgetAfter(id: string, request: Request, ms: number): void {
		clearTimeout(request.expiry);
		request.expiry = setTimeout(() => this.#requests.delete(id), ms).unref();
	}
}
