import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { keyId } from "../../mesh/keys.ts";
import { Roster, SignedRoster } from "../../mesh/roster.ts";
import type { Cluster } from "./cluster.ts";

const Stored = z.object({ formatVersion: z.literal(1), roster: SignedRoster });

/**
 * The latest roster of each enrolled fleet. It is stored on disk and shared with the other radius processes, so that a
 * revoked machine cannot log in with an old roster.
 */
export class Fleets {
	readonly #rosters = new Map<string, Roster>();
	readonly #dir: string;
	readonly #cluster: Cluster;
	readonly #log: Logger;
	readonly #listeners: ((roster: Roster) => void)[] = [];

	constructor(dataDir: string, cluster: Cluster, log: Logger) {
		this.#dir = join(dataDir, "fleets");
		this.#cluster = cluster;
		this.#log = log;
		mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
		for (const name of readdirSync(this.#dir)) if (name.endsWith(".json")) this.#load(join(this.#dir, name));
		cluster.subscribe("roster", SignedRoster, (signed) => this.#keep(signed));
		cluster.onGap((node) => {
			for (const { signed } of this.#rosters.values()) cluster.publish("roster", signed, node);
		});
	}

	get size(): number {
		return this.#rosters.size;
	}

	get(fleet: string): Roster | undefined {
		return this.#rosters.get(fleet);
	}

	onChange(listener: (roster: Roster) => void): void {
		this.#listeners.push(listener);
	}

	/** Enrols the fleet if it is new. Returns its latest roster, which may be later than `signed`. */
	adopt(signed: SignedRoster): Roster {
		const roster = this.#keep(signed);
		if (roster.signed === signed) this.#cluster.publish("roster", signed);
		return roster;
	}

	#keep(signed: SignedRoster): Roster {
		const known = this.#rosters.get(keyId(signed.adminKey));
		const roster = known?.newest(signed) ?? Roster.verify(signed);
		if (roster === known) return roster;
		const { fleet, version } = roster;
		this.#rosters.set(fleet, roster);
		try {
			const text = JSON.stringify({ formatVersion: 1, roster: signed });
			writeFileAtomic.sync(join(this.#dir, `${fleet}.json`), text, { mode: 0o600 });
		} catch (err) {
			this.#log.error({ err, fleet }, "cannot store a roster; it holds until this process ends");
		}
		this.#log.info({ fleet, version, members: roster.members.length }, "new roster");
		for (const listener of this.#listeners) listener(roster);
		return roster;
	}

	#load(file: string): void {
		try {
			const roster = Roster.verify(Stored.parse(JSON.parse(readFileSync(file, "utf8"))).roster);
			this.#rosters.set(roster.fleet, roster);
		} catch (err) {
			this.#log.error({ err, file }, "skipped an unusable roster; the fleet's next login restores it");
		}
	}
}
