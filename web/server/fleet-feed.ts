import { setTimeout as sleep } from "node:timers/promises";
import type { Instance } from "../../client/index.ts";
import { FleetClient, FleetError } from "../../client/index.ts";
import { Condition } from "../../protocol/condition.ts";
import type { Failure } from "../../protocol/errors.ts";
import type { FleetUpdate, Row } from "../messages.ts";
import { rowOf } from "./rows.ts";

const RETRY_MS = 2_000;
/** A stall begins with no change to announce it. */
const STALL_CHECK_MS = 2_000;
/** A busy fleet sends each page at most one update in this time. */
const GATHER_MS = 100;
const LINK_LOST = new FleetError("supervisor_unavailable", "The supervisor is restarting.", {
	remedy: "Instances carry on meanwhile.",
}).toFailure();

/** Every machine's instances, watched once for all pages. A reader gets the latest rows, so nothing queues for a slow one. */
export class FleetFeed {
	readonly fleet: FleetClient;
	readonly #instances = new Map<string, Instance>();
	readonly #rows = new Map<string, Row>();
	readonly #changed = new Condition();
	#revision = 0;
	#loaded = false;
	#failure: Failure | undefined;

	constructor(env: NodeJS.ProcessEnv) {
		this.fleet = new FleetClient({ env, onLink: (up) => this.#report(up ? undefined : LINK_LOST) });
	}

	get instances(): Instance[] {
		return [...this.#instances.values()];
	}

	/** Follows the fleet until `signal` aborts. */
	async follow(signal: AbortSignal): Promise<void> {
		const stallCheck = setInterval(() => this.#noticeStalls(), STALL_CHECK_MS);
		while (!signal.aborted) {
			await this.#watch(signal).catch((error) => this.#report(FleetError.from(error).toFailure()));
			await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
		}
		clearInterval(stallCheck);
	}

	async *updates(signal: AbortSignal): AsyncGenerator<FleetUpdate[]> {
		let sent: Map<string, Row> | undefined;
		for (let seen = 0; ; await sleep(GATHER_MS, undefined, { signal })) {
			await this.#changed.until(() => this.#revision > seen, signal);
			seen = this.#revision;
			const updates: FleetUpdate[] = [{ type: "supervisor", failure: this.#failure }];
			if (this.#loaded) {
				const rows = [...this.#rows.values()].filter((row) => sent?.get(row.address) !== row);
				const removed = [...(sent?.keys() ?? [])].filter((address) => !this.#rows.has(address));
				updates.push({ type: "rows", whole: !sent, rows, removed });
				sent = new Map(this.#rows);
			}
			yield updates;
		}
	}

	async #watch(signal: AbortSignal): Promise<void> {
		let isFirst = true;
		for await (const { instances, removed } of this.fleet.watch({ allMachines: true, signal })) {
			for (const address of isFirst ? [...this.#rows.keys()] : removed) {
				this.#instances.delete(address);
				this.#rows.delete(address);
			}
			for (const instance of instances) {
				this.#instances.set(instance.address, instance);
				this.#rows.set(instance.address, rowOf(instance));
			}
			[isFirst, this.#loaded] = [false, true];
			this.#report(undefined);
		}
	}

	#noticeStalls(): void {
		for (const instance of this.#instances.values()) {
			if (instance.activity !== "working") continue;
			const row = rowOf(instance);
			if (row.needs?.length === this.#rows.get(row.address)?.needs?.length) continue;
			this.#rows.set(row.address, row);
			this.#report(this.#failure);
		}
	}

	#report(failure: Failure | undefined): void {
		this.#failure = failure;
		this.#revision++;
		this.#changed.notify();
	}
}
