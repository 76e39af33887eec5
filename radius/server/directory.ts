import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { Roster } from "../../mesh/roster.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Cluster } from "./cluster.ts";
import type { ServerLimits } from "./limits.ts";

/** `scope` is a fleet's id, and `owner` a member's. Holders of the API key share one scope, with no owner. */
export type PresenceCaller = { scope: string; owner?: string };
export type Kind = "machines" | "pis";

const Entry = z.object({
	kind: z.enum(["machines", "pis"]),
	scope: z.string(),
	owner: z.string().optional(),
	id: z.string(),
	/** A machine's own id, or that of the machine an instance is on. */
	machineId: z.string(),
	details: z.record(z.string(), z.unknown()),
});
type Entry = z.infer<typeof Entry>;
type Held = { entry: Entry; seenAtMs: number };

const News = z.object({ entry: Entry, agoMs: z.number().optional(), gone: z.boolean().optional() });

/**
 * The registered machines and instances. Each heartbeat sends its whole entry to the other radius processes, so any
 * process can answer for any machine.
 */
export class Directory {
	/** By scope, then machine id, then entry id. A machine's own entry is filed with those of its instances. */
	readonly #scopes = new Map<string, Map<string, Map<string, Held>>>();
	readonly #byId = new Map<string, Held>();
	readonly #cluster: Cluster;
	readonly #limits: ServerLimits;

	constructor(cluster: Cluster, limits: ServerLimits) {
		this.#cluster = cluster;
		this.#limits = limits;
		cluster.subscribe("presence", News, ({ entry, agoMs, gone }) =>
			gone ? this.#drop(entry) : this.#put(entry, agoMs),
		);
		cluster.onGap((node) => {
			for (const { entry, seenAtMs } of this.#byId.values()) {
				cluster.publish("presence", { entry, agoMs: Date.now() - seenAtMs }, node);
			}
		});
	}

	count(kind: Kind): number {
		return this.#byId.values().reduce((sum, { entry }) => sum + Number(entry.kind === kind), 0);
	}

	/**
	 * Keeps the offered id unless someone else has it. Removes the machine's earlier entries, so that a restart leaves no
	 * stale ones.
	 */
	registerMachine(caller: PresenceCaller, offeredId: string | undefined, details: Entry["details"]): string {
		const holder = offeredId && this.#byId.get(keyOf(caller.scope, offeredId))?.entry;
		const free = !holder || (holder.kind === "machines" && holder.owner === caller.owner);
		const id = (free && offeredId) || randomUUID();
		const earlier = caller.owner ? this.#machines(caller.scope).filter(({ owner }) => owner === caller.owner) : [];
		for (const entry of holder && free ? [holder] : earlier) this.#remove(entry);
		return this.#add({ kind: "machines", ...caller, id, machineId: id, details });
	}

	registerInstance(caller: PresenceCaller, machineId: string, details: Entry["details"]): string {
		this.#owned(caller, "machines", machineId);
		const limit = this.#limits.instancesPerMachine;
		if ((this.#scopes.get(caller.scope)?.get(machineId)?.size ?? 0) > limit) {
			throw new FleetError("overloaded", `A machine can register ${limit} instances.`);
		}
		return this.#add({ kind: "pis", ...caller, id: randomUUID(), machineId, details });
	}

	heartbeat(caller: PresenceCaller, kind: Kind, id: string): void {
		const entry = this.#owned(caller, kind, id);
		this.#put(entry);
		this.#cluster.renew("presence", { entry }, () => this.#byId.get(keyOf(entry.scope, id))?.entry === entry);
	}

	disconnect(caller: PresenceCaller, kind: Kind, id: string): void {
		this.#remove(this.#owned(caller, kind, id));
	}

	list({ scope }: PresenceCaller, kind: Kind): object[] {
		return [...(this.#scopes.get(scope)?.values() ?? [])]
			.flatMap((filed) => [...filed.values()])
			.filter(({ entry }) => entry.kind === kind)
			.map(({ entry: { id, machineId, details }, seenAtMs }) => ({
				id,
				...(kind === "pis" && { machineId }),
				...details,
				lastSeenAt: new Date(seenAtMs).toISOString(),
			}));
	}

	dropRevoked(roster: Roster): void {
		for (const entry of this.#machines(roster.fleet)) if (!roster.member(entry.owner ?? "")) this.#drop(entry);
	}

	sweep(): void {
		const oldestMs = Date.now() - this.#limits.expiryMs;
		for (const { entry, seenAtMs } of this.#byId.values()) if (seenAtMs < oldestMs) this.#drop(entry);
	}

	#machines(scope: string): Entry[] {
		return [...(this.#scopes.get(scope) ?? [])].flatMap(([id, filed]) => filed.get(id)?.entry ?? []);
	}

	#owned({ scope, owner }: PresenceCaller, kind: Kind, id: string): Entry {
		const entry = this.#byId.get(keyOf(scope, id))?.entry;
		if (entry?.kind === kind && entry.owner === owner) return entry;
		throw new FleetError("not_registered", "That id is not registered.");
	}

	#add(entry: Entry): string {
		const limit = this.#limits.registrations;
		if (this.#byId.size >= limit) throw new FleetError("overloaded", `Radius holds ${limit} registrations at most.`);
		this.#put(entry);
		this.#cluster.publish("presence", { entry });
		return entry.id;
	}

	#remove(entry: Entry): void {
		this.#drop(entry);
		this.#cluster.publish("presence", { entry, gone: true });
	}

	#put(entry: Entry, agoMs = 0): void {
		const key = keyOf(entry.scope, entry.id);
		const before = this.#byId.get(key);
		const seenAtMs = Math.max(Date.now() - agoMs, before?.seenAtMs ?? 0);
		if (before && isDeepStrictEqual(before.entry, entry)) {
			// In place, because a new entry for every heartbeat of every machine would fill the old generation.
			before.seenAtMs = seenAtMs;
			return;
		}
		const held = { entry, seenAtMs };
		const machines = this.#scopes.get(entry.scope) ?? new Map<string, Map<string, Held>>();
		machines.set(entry.machineId, (machines.get(entry.machineId) ?? new Map()).set(entry.id, held));
		this.#scopes.set(entry.scope, machines);
		this.#byId.set(key, held);
	}

	/** Removing a machine also removes its instances. */
	#drop({ kind, scope, id, machineId }: Entry): void {
		const machines = this.#scopes.get(scope);
		const filed = machines?.get(machineId);
		if (!filed) return;
		for (const doomed of kind === "machines" ? filed.keys() : [id]) {
			filed.delete(doomed);
			this.#byId.delete(keyOf(scope, doomed));
		}
		if (filed.size === 0) machines?.delete(machineId);
	}
}

const keyOf = (scope: string, id: string) => `${scope}/${id}`;
