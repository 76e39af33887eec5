// How the machines under one total tell each other what they have spent and handed over.
// A worker cannot dial, so each operator reads the ledgers of the other machines and passes them on.
import * as z from "zod";
import type { Api } from "../peer/methods.ts";
import { TotalRef } from "../totals.ts";

const MAX_ACCOUNTS = 1_000;

const count = z.int().nonnegative();

/**
 * One machine's part in one total, in the unit's steps. Only that machine writes it, and the higher `version` wins.
 * Every amount is a sum since the total began, so hearing an account twice or late changes nothing.
 */
export const Account = z.object({
	machine: z.string().max(256),
	version: count,
	/** By its instances, the removed and the moved ones included. */
	spent: count,
	/** What it has put into the total by setting the limit. Lowering the limit can make this negative. */
	added: z.int(),
	/** What it has handed over, by the id of the receiving account. */
	given: z.record(z.uuid(), count),
	/** How many instances it has under the total, and how many of them have work to do. */
	instances: count,
	busy: count,
	/** The last limit that was set on this machine. The one with the highest `serial` is in force. */
	setting: z.object({ limit: count, serial: count }).optional(),
});
export type Account = z.infer<typeof Account>;

export const Ledger = TotalRef.extend({
	accounts: z.record(z.uuid(), Account).refine((accounts) => Object.keys(accounts).length <= MAX_ACCOUNTS),
});
export type Ledger = z.infer<typeof Ledger>;

export const BUDGET_STEPS = {
	/** Every ledger, then each that changes. */
	watchLedgers: { retry: "unbounded", needs: "totals", params: z.object({}), item: Ledger },
	/** `reachable` names the machines that the caller passes ledgers on to, for as long as it watches. */
	mergeLedgers: {
		retry: "bounded",
		needs: "totals",
		params: z.object({ ledgers: z.array(Ledger), reachable: z.array(z.string()) }),
		result: z.object({}),
	},
} satisfies Api;
