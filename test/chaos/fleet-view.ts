import type { Instance } from "../../client/index.ts";
import { jobOf, type Ledger } from "./ledger.ts";
import type { Machine, Testbed } from "./testbed.ts";

/** What each machine last listed, and which jobs the workload is done with. */
export class FleetView {
	readonly finished = new Set<string | undefined>();
	readonly #testbed: Testbed;
	readonly #ledger: Ledger;
	readonly #lastSeen = new Map<Machine, Instance[]>();

	constructor(testbed: Testbed, ledger: Ledger) {
		this.#testbed = testbed;
		this.#ledger = ledger;
	}

	get instances(): Instance[] {
		return [...this.#lastSeen.values()].flat();
	}

	/** The conversations that take random requests, oldest first. */
	get active(): Instance[] {
		return this.instances
			.filter(({ label, movedTo }) => {
				const job = this.#ledger.jobs.get(jobOf(label) ?? "");
				return job && !job.isTicket && !movedTo && !this.finished.has(jobOf(label));
			})
			.sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
	}

	on(machine: Machine): Instance[] {
		return this.#lastSeen.get(machine) ?? [];
	}

	/** This also starts the machine's supervisor, if it was killed. */
	async look(machine: Machine): Promise<void> {
		const listed = await machine.client.list().catch(() => undefined);
		if (listed) this.#lastSeen.set(machine, listed.instances);
		for (const instance of listed?.instances ?? []) this.#ledger.noteInstance(instance);
		const supervisor = this.#testbed.supervisorOf(machine);
		if (supervisor) this.#ledger.supervisors.seen.add(`${supervisor.pid}_${supervisor.started}`);
	}
}
