import { rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { type Account, Ledger } from "../../protocol/api/budget.ts";
import type { TotalRef } from "../../protocol/totals.ts";
import { FORMAT_VERSION } from "../../state/format.ts";
import { namesIn, readJson, writeJson } from "../../system/files.ts";
import { addedBy, newerAccounts, settingIn } from "./accounts.ts";

/** What one instance of this machine has spent of a total, and how far it may go. It outlives the instance. */
const Entry = z.object({
	spent: z.number(),
	allowed: z.number(),
	/** How far the instance's own count is ahead of `spent`, as when it brought its cost from another machine. */
	offset: z.number(),
	/** The tag of the agent that `offset` was last checked against. */
	run: z.string().optional(),
});
export type Entry = z.infer<typeof Entry>;

/** `own` is the id of this machine's account. A lost file gets a new one, so nothing is handed out a second time. */
const Stored = Ledger.extend({ own: z.uuid(), entries: z.record(z.string(), Entry) });
type Stored = z.infer<typeof Stored>;

const emptyAccount = (): Account => ({ machine: "", version: 0, spent: 0, added: 0, given: {}, instances: 0, busy: 0 });

/** What this machine stores about one total. Other machines hear only what has been saved. */
export class LedgerFile {
	readonly path: string;
	readonly #now: Stored;
	#saved: Stored | undefined;

	static readAll(dir: string): LedgerFile[] {
		return namesIn(dir)
			.flatMap((name) => (name.endsWith(".json") && readJson(join(dir, name), Stored)) || [])
			.map((stored) => new LedgerFile(dir, stored, stored));
	}

	constructor(dir: string, { id, unit }: TotalRef, saved?: Stored) {
		this.path = join(dir, `${id}.json`);
		this.#saved = saved;
		this.#now = structuredClone(saved) ?? { id, unit, own: crypto.randomUUID(), accounts: {}, entries: {} };
	}

	get ref(): TotalRef {
		return { id: this.#now.id, unit: this.#now.unit };
	}

	get ownId(): string {
		return this.#now.own;
	}

	get own(): Account {
		const account = this.accounts[this.ownId] ?? emptyAccount();
		this.accounts[this.ownId] = account;
		return account;
	}

	get accounts(): Ledger["accounts"] {
		return this.#now.accounts;
	}

	/** By the id of the instance. */
	get entries(): Stored["entries"] {
		return this.#now.entries;
	}

	get shared(): Ledger {
		return { ...this.ref, accounts: this.#saved?.accounts ?? {} };
	}

	setLimit(limit: number): void {
		this.own.setting = { limit, serial: (settingIn(this.accounts)?.serial ?? 0) + 1 };
		this.own.added = addedBy(this.ownId, this.accounts);
	}

	/** Returns whether there was news. */
	merge({ accounts }: Ledger): boolean {
		const news = newerAccounts(this.accounts, accounts).filter(([id]) => id !== this.ownId);
		Object.assign(this.accounts, Object.fromEntries(news));
		this.own.added = addedBy(this.ownId, this.accounts);
		return news.length > 0;
	}

	/** Returns whether anything had changed. */
	save(): boolean {
		if (isDeepStrictEqual(this.#now, this.#saved)) return false;
		if (!isDeepStrictEqual(this.own, this.#saved?.accounts[this.ownId])) this.own.version++;
		writeJson(this.path, { formatVersion: FORMAT_VERSION, ...this.#now });
		this.#saved = structuredClone(this.#now);
		return true;
	}

	delete(): void {
		rmSync(this.path, { force: true });
	}
}
