// What follows from the accounts of one total. A machine hands over only what it has, and writes that down before it
// tells anyone. So however old its copies of the other accounts are, it never believes that it has more than it does.
import type { Account, Ledger } from "../../protocol/api/budget.ts";
import { sum } from "./policy.ts";

type Accounts = Ledger["accounts"];

export const spentIn = (accounts: Accounts): number => sum(Object.values(accounts).map(({ spent }) => spent));

/** What the machine with this account may still spend or hand over. */
export function leftTo(id: string, accounts: Accounts): number {
	const { added = 0, spent = 0, given = {} } = accounts[id] ?? {};
	const received = sum(Object.values(accounts).map((other) => other.given[id] ?? 0));
	return added + received - sum(Object.values(given)) - spent;
}

/** The limit that is in force, and the id of the account that set it. */
export function settingIn(accounts: Accounts): { by: string; limit: number; serial: number } | undefined {
	return Object.entries(accounts)
		.flatMap(([by, { setting }]) => (setting ? { by, ...setting } : []))
		.sort((a, b) => b.serial - a.serial || a.by.localeCompare(b.by))[0];
}

/** What an account must have added. The machine that set the limit last makes the accounts add up to it. */
export function addedBy(id: string, accounts: Accounts): number {
	const setting = settingIn(accounts);
	if (setting?.by !== id) return accounts[id]?.added ?? 0;
	return setting.limit - sum(Object.entries(accounts).map(([other, { added }]) => (other === id ? 0 : added)));
}

/** Those of `heard` that are news. */
export const newerAccounts = (known: Accounts, heard: Accounts): [string, Account][] =>
	Object.entries(heard).filter(([id, { version }]) => version > (known[id]?.version ?? -1));
