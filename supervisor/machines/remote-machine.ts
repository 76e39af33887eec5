import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import * as z from "zod";
import { PEER_API, type PeerApi } from "../../protocol/api/supervisor-api.ts";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import { Condition, withTimeout } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import type { Feature } from "../../protocol/features.ts";
import { Instance } from "../../protocol/instance.ts";
import { Caller } from "../../protocol/peer/caller.ts";
import { FORMAT_VERSION } from "../../state/format.ts";
import { readJson, writeJson } from "../../system/files.ts";

/** A link that has carried nothing for this long, pings included, is given up. */
export const SILENCE_MS = 10_000;
/** A request waits this long for a link that may be about to come back. */
const GRACE_MS = 3_000;
/** Logging in over SSH and starting a supervisor there takes longer, so a request waits for that attempt to end. */
const SSH_GRACE_MS = 45_000;
/** For a machine that the last attempt did not reach either. */
const SSH_RETRY_GRACE_MS = 10_000;
/** A machine that takes longer is listed from memory. */
const LIST_MS = 1_500;
const REDIAL = { baseDelayMs: 100, maxDelayMs: 10_000 };
const SAVE_DELAY_MS = 2_000;
const MAX_INSTANCES = 20_000;

const LastKnown = z.object({ seenAt: z.string(), instances: z.array(Instance) });

export type RemoteOptions = {
	name: string;
	log: Logger;
	/** Where its last known instances are kept. */
	file: string;
	dial(): Promise<Duplex>;
	usesSsh(): boolean;
	changed(address: string): void;
	linked(link: Caller<PeerApi>): void;
};

/** An operator's link to one other machine, kept up by itself, and a mirror of that machine's instances. */
export class RemoteMachine {
	readonly name: string;
	readonly changed = new Condition();
	readonly #options: RemoteOptions;
	readonly #lifetime = new AbortController();
	readonly #instances = new Map<string, Instance>();
	#link: Caller<PeerApi> | undefined;
	#failure: FleetError | undefined;
	#seenAt: string | undefined;
	#dialRequested = false;
	#failedDials = 0;
	#saving: NodeJS.Timeout | undefined;

	constructor(options: RemoteOptions) {
		this.name = options.name;
		this.#options = options;
		const known = readJson(options.file, LastKnown);
		this.#seenAt = known?.seenAt;
		for (const instance of known?.instances ?? []) this.#instances.set(instance.id, instance);
		void this.#keepLinked();
	}

	get linked(): boolean {
		return this.#link?.closed.aborted === false;
	}

	get usesSsh(): boolean {
		return this.#options.usesSsh();
	}

	/** True only while there is a link, and the machine does not have the feature. */
	lacks(feature: Feature): boolean {
		return this.linked && !this.#link?.has(feature);
	}

	get seenAt(): string | undefined {
		return this.#seenAt;
	}

	/** As last heard, and marked as such while there is no link. */
	known(id: string, silent = !this.linked): Instance | undefined {
		const instance = this.#instances.get(id);
		return instance && { ...this.stamp(instance), unreachableSince: silent ? this.#seenAt : undefined };
	}

	all(silent?: boolean): Instance[] {
		return [...this.#instances.keys()].flatMap((id) => this.known(id, silent) ?? []);
	}

	/** Sets the machine and address from the link, so that a machine cannot pass its instances off as another's. */
	stamp(instance: Instance): Instance {
		return { ...instance, machine: this.name, address: `${this.name}:${instance.id}`, unreachableSince: undefined };
	}

	async link(signal: AbortSignal, graceMs = GRACE_MS): Promise<Caller<PeerApi>> {
		if (this.#link && this.linked) return this.#link;
		const failedBefore = this.#failedDials;
		this.dialNow();
		const grace = withTimeout(signal, graceMs);
		if (this.usesSsh) {
			const patience = withTimeout(signal, hasCode(this.#failure, "unreachable") ? SSH_RETRY_GRACE_MS : SSH_GRACE_MS);
			await this.changed.until(() => this.linked || this.#failedDials > failedBefore, patience).catch(() => {});
		}
		if (this.#link && this.linked) return this.#link;
		return this.changed
			.until(() => this.linked && this.#link, grace)
			.catch(() => {
				if (this.#failure && !hasCode(this.#failure, "disconnected")) throw this.#failure;
				throw new FleetError("unreachable", `${this.name} is unreachable.`);
			});
	}

	/** Its instances as they are now, or undefined if it does not say so promptly. */
	async listPromptly(signal: AbortSignal): Promise<Instance[] | undefined> {
		const deadline = withTimeout(signal, LIST_MS);
		try {
			const { instances } = await (await this.link(deadline)).call("list", {}, deadline);
			this.#seenAt = new Date().toISOString();
			return instances.map((instance) => this.stamp(instance));
		} catch {
			return undefined;
		}
	}

	/** Something changed that makes dialling worth another try now. */
	dialNow(): void {
		this.#dialRequested = true;
		this.changed.notify();
	}

	close(): void {
		if (this.linked) this.#seenAt = new Date().toISOString();
		this.#save();
		this.#lifetime.abort();
		this.#link?.close();
		this.dialNow();
	}

	async #keepLinked(): Promise<void> {
		for (let failures = 1; !this.#lifetime.signal.aborted; failures++) {
			this.#dialRequested = false;
			const dialledAt = Date.now();
			await this.#mirror().catch((error) => {
				const failure = FleetError.from(error);
				if (failure.message !== this.#failure?.message && !this.#lifetime.signal.aborted)
					this.#options.log.warn({ failure: failure.toFailure(), machine: this.name }, "no link to a machine");
				this.#failure = failure;
				if (!hasCode(failure, "disconnected")) this.#failedDials++;
				this.changed.notify();
			});
			if (Date.now() - dialledAt > SILENCE_MS) failures = 1;
			const pause = AbortSignal.timeout(Math.round(backoffDelayMs(REDIAL, failures, Math.random())));
			await this.changed.until(() => this.#dialRequested, pause).catch(() => {});
		}
	}

	async #mirror(): Promise<void> {
		const peer = {
			name: `pi-fleet on ${this.name}`,
			upgrade: `Upgrade pi-fleet on ${this.name}, and run \`pi-fleet shutdown\` there. Its instances keep running.`,
		};
		const link = await Caller.open(await this.#options.dial(), PEER_API, { silenceMs: SILENCE_MS, peer });
		this.#options.linked(link);
		try {
			for await (const { instances, removed } of link.stream("watch", {}, this.#lifetime.signal)) {
				// The first batch is everything that it has.
				const gone = this.#link === link ? removed : [...this.#instances.keys()];
				for (const id of gone) this.#instances.delete(id);
				for (const instance of instances) this.#instances.set(instance.id, instance);
				if (this.#instances.size > MAX_INSTANCES) {
					this.#instances.clear();
					throw new FleetError("too_large", `${this.name} reports more than the limit of ${MAX_INSTANCES} instances.`);
				}
				this.#link = link;
				this.#failure = undefined;
				this.#announce([...gone, ...instances.map(({ id }) => id)]);
			}
		} finally {
			link.close();
			if (this.#link === link) this.#announce(this.#instances.keys());
		}
	}

	#announce(ids: Iterable<string>): void {
		this.#seenAt = new Date().toISOString();
		for (const id of ids) this.#options.changed(`${this.name}:${id}`);
		this.#saving ??= setTimeout(() => this.#save(), SAVE_DELAY_MS);
		this.changed.notify();
	}

	#save(): void {
		clearTimeout(this.#saving);
		this.#saving = undefined;
		if (!this.#seenAt || this.#lifetime.signal.aborted) return;
		const known = { formatVersion: FORMAT_VERSION, seenAt: this.#seenAt, instances: [...this.#instances.values()] };
		try {
			writeJson(this.#options.file, known, { durable: false });
		} catch (err) {
			// The file is only a cache, so the link carries on without it.
			this.#options.log.warn({ err, machine: this.name }, "could not save a machine's last known instances");
		}
	}
}
