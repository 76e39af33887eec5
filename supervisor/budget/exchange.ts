// Carries ledgers between machines. An operator runs one `LedgerExchange`, and every machine answers its requests.

import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Caller } from "../../protocol/peer/caller.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import type { LocalFleet } from "../local/local-fleet.ts";

const MAX_LEDGERS = 20_000;

/** For one connection. */
export function ledgerHandlers({ fleet: { totals } }: Context): HandlersOf<"watchLedgers" | "mergeLedgers"> {
	const route = {};
	return {
		async *watchLedgers(_, signal) {
			signal.addEventListener("abort", () => totals.setRoute(route, []));
			for await (const files of totals.feed.read(() => totals.files, signal))
				for (const file of files) yield file.shared;
		},

		mergeLedgers({ ledgers, reachable }) {
			for (const ledger of ledgers) totals.merge(ledger);
			totals.setRoute(route, reachable);
			return {};
		},
	};
}

export class LedgerExchange {
	readonly #fleet: LocalFleet;
	readonly #linked = new Map<Caller<PeerApi>, string>();

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	/** Keeps this machine's ledgers and those of `machine` the same, until the link closes. */
	async follow(machine: string, link: Caller<PeerApi>): Promise<void> {
		if (!link.has("totals")) return;
		const { totals, log } = this.#fleet;
		/** A machine hears only of the totals that it has a ledger for. */
		const known = new Set<string>();
		const receive = async () => {
			for await (const ledger of link.stream("watchLedgers", {}, link.closed)) {
				totals.merge(ledger);
				if (known.has(ledger.id)) continue;
				known.add(ledger.id);
				if (known.size > MAX_LEDGERS) throw new FleetError("too_large", `${machine} has over ${MAX_LEDGERS} totals.`);
				for (const file of totals.files) if (file.ref.id === ledger.id) totals.feed.publish(file);
			}
		};
		const send = async () => {
			for await (const files of totals.feed.read(() => [], link.closed)) {
				const ledgers = files.filter(({ ref }) => known.has(ref.id)).map(({ shared }) => shared);
				const reachable = [this.#fleet.machine, ...this.#linked.values()];
				if (ledgers.length > 0) await link.call("mergeLedgers", { ledgers, reachable });
			}
		};
		this.#linked.set(link, machine);
		this.#linksChanged();
		await Promise.all([send(), receive()]).catch((err) => {
			if (!link.closed.aborted) log.warn({ err, machine }, "could not exchange ledgers");
			// The machine is dialled again, and the exchange starts afresh.
			link.close();
		});
		this.#linked.delete(link);
		this.#linksChanged();
	}

	#linksChanged(): void {
		const { totals } = this.#fleet;
		totals.setRoute(this, [...this.#linked.values()]);
		for (const file of totals.files) totals.feed.publish(file);
	}
}
