import * as z from "zod";
import type { Roster } from "../../mesh/roster.ts";
import type { Seen } from "../wire/frames.ts";
import type { Cluster } from "./cluster.ts";

/**
 * One connection of one machine. Streams are addressed to the link, so a machine that reconnects gets no frames from
 * the streams of its old link.
 */
export const Address = z.object({ fleet: z.string(), machine: z.string(), node: z.string(), link: z.string() });
export type Address = z.infer<typeof Address>;

const Report = z.object({
	at: Address,
	/** Orders the links of one machine, since reports from two processes can arrive in either order. */
	rank: z.number().default(0),
	online: z.boolean(),
	tickets: z.array(z.string()),
});
type Report = z.infer<typeof Report>;
export type MachineLocation = Report & { atMs: number };

/** Where each machine is connected, across all processes. Each process reports its own links, at every ping. */
export class MachineLocations {
	readonly #fleets = new Map<string, Map<string, MachineLocation>>();
	readonly #cluster: Cluster;
	readonly #onMove: (location: MachineLocation) => void;

	/** `onMove` is called when a machine connects, leaves or changes its link. */
	constructor(cluster: Cluster, onMove: (location: MachineLocation) => void) {
		this.#cluster = cluster;
		this.#onMove = onMove;
		cluster.subscribe("sighting", Report, (report) => this.#note(report));
		cluster.onGap((node) => {
			for (const location of this.#online()) {
				if (location.at.node === cluster.node) cluster.publish("sighting", location, node);
			}
		});
	}

	/** The current time, raised if needed above the rank of the previous link, since the processes' clocks may differ. */
	rankForNewLink({ fleet, machine }: Address): number {
		return Math.max(Date.now(), (this.#fleets.get(fleet)?.get(machine)?.rank ?? 0) + 1);
	}

	report(report: Report): void {
		this.#cluster.publish("sighting", report);
		this.#note(report);
	}

	/** As `report`, for a link that is as it was last reported. */
	renew(report: Report, isOpen: () => boolean): void {
		this.#cluster.renew("sighting", report, isOpen);
		this.#note(report);
	}

	find(fleet: string, machine: string): Address | undefined {
		const location = this.#fleets.get(fleet)?.get(machine);
		return location?.online ? location.at : undefined;
	}

	inviterWith(ticket: string): Address | undefined {
		return this.#all().find(({ tickets }) => tickets.includes(ticket))?.at;
	}

	of(fleet: string): Seen[] {
		return Array.from(this.#fleets.get(fleet)?.values() ?? [], toSeen);
	}

	dropRevoked(roster: Roster): void {
		const machines = this.#fleets.get(roster.fleet);
		const members = new Set(roster.members.map(({ id }) => id));
		for (const [id, location] of machines ?? []) {
			if (members.has(id)) continue;
			this.#lose(location);
			machines?.delete(id);
		}
	}

	/** Marks the machines of another process offline if that process has died. */
	async check(node: string): Promise<void> {
		if (node === this.#cluster.node || !(await this.#cluster.isGone(node))) return;
		for (const location of this.#online()) if (location.at.node === node) this.#lose(location);
	}

	/** Marks machines offline if their radius process has died, or has not reported them for `silenceMs`. */
	sweep(silenceMs: number): void {
		const others = new Set<string>();
		for (const location of this.#online().filter(({ at }) => at.node !== this.#cluster.node)) {
			if (Date.now() - location.atMs > silenceMs) this.#lose(location);
			else others.add(location.at.node);
		}
		for (const node of others) void this.check(node);
	}

	#note(report: Report): void {
		const { at, online } = report;
		const machines = this.#fleets.get(at.fleet) ?? new Map<string, MachineLocation>();
		const before = machines.get(at.machine);
		const sameLink = before?.at.link === at.link;
		// Ignore a late report about an older link, whether online or offline: the machine has connected again since.
		if (!sameLink && (!online || (before?.online && before.rank > report.rank))) return;
		if (sameLink && online && before.online) {
			// In place, because a new object for every ping of every machine would fill the old generation.
			Object.assign(before, { tickets: report.tickets, atMs: Date.now() });
			return;
		}
		const location = { ...report, atMs: online || !before ? Date.now() : before.atMs };
		this.#fleets.set(at.fleet, machines.set(at.machine, location));
		if (!sameLink || before.online !== online) this.#onMove(location);
	}

	#lose(location: MachineLocation): void {
		this.#note({ ...location, online: false });
	}

	#all() {
		return this.#fleets.values().flatMap((machines) => machines.values());
	}

	#online() {
		return this.#all().filter(({ online }) => online);
	}
}

export const toSeen = ({ at, online, atMs }: MachineLocation): Seen => ({
	id: at.machine,
	online,
	agoMs: Math.max(0, Date.now() - atMs),
});
