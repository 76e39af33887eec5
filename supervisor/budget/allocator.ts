import type { Logger } from "pino";
import { unlessAborted } from "../../protocol/condition.ts";
import { hasCode } from "../../protocol/errors.ts";
import { stepsSpent } from "../../protocol/totals.ts";
import { hasProcess } from "../../state/transitions.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { readyAgent } from "../instance/reach.ts";
import { leftTo, settingIn, spentIn } from "./accounts.ts";
import type { Entry, LedgerFile } from "./ledger-file.ts";
import { allot, handOver, sum } from "./policy.ts";

/** An agent that takes longer keeps what it holds, and the others go on without it. */
const PATIENCE_MS = 1_000;
const RETRY_MS = 1_000;

export type AllocatorServices = {
	log: Logger;
	machine(): string;
	canReach(machine: string): boolean;
	hasWork(instance: ManagedInstance): boolean;
	saved(): void;
};

type Member = { instance: ManagedInstance; entry: Entry };

const holds = ({ allowed, spent }: Entry): number => Math.max(0, allowed - spent);

/**
 * Shares out this machine's part of one total, to its instances and to other machines.
 * An allowance is saved before its agent hears of it, and counts as taken back only once the agent has confirmed that.
 * So whatever dies, the agents together hold no more than the file says.
 */
export class Allocator {
	readonly file: LedgerFile;
	readonly instances = new Set<ManagedInstance>();
	readonly #services: AllocatorServices;
	readonly #unanswered = new Set<ManagedInstance>();
	#current: Promise<void> = Promise.resolve();
	#next: Promise<void> | undefined;
	#retry: NodeJS.Timeout | undefined;
	#closed = false;

	constructor(file: LedgerFile, services: AllocatorServices) {
		this.file = file;
		this.#services = services;
	}

	/** Call after any change. Resolves when a round that began after the call has ended, and never rejects. */
	rebalance(): Promise<void> {
		this.#next ??= this.#current.then(() => {
			this.#next = undefined;
			this.#current = this.#round().catch((err) => {
				this.#services.log.warn({ err, total: this.file.ref.id }, "could not share out a total");
				clearTimeout(this.#retry);
				this.#retry = setTimeout(() => this.rebalance(), RETRY_MS);
			});
			return this.#current;
		});
		return this.#next;
	}

	/** Brings this machine's account up to what its instances have reported. */
	count(): Member[] {
		const { own, entries } = this.file;
		const members = [...this.instances].map((instance) => ({ instance, entry: this.#readSpend(instance) }));
		own.machine = this.#services.machine();
		own.spent = sum(Object.values(entries).map(({ spent }) => spent));
		own.instances = members.filter(({ instance }) => !instance.record.movedTo).length;
		own.busy = members.filter(({ instance }) => this.#services.hasWork(instance)).length;
		return members;
	}

	save(): void {
		if (!this.#closed && this.file.save()) this.#services.saved();
	}

	/** Nothing is saved or handed out after this. */
	close(): void {
		this.#closed = true;
	}

	#readSpend(instance: ManagedInstance): Entry {
		const { record, conversation, run } = instance;
		const entry = this.file.entries[record.id] ?? { spent: 0, allowed: 0, offset: 0 };
		this.file.entries[record.id] = entry;
		const reported = stepsSpent(this.file.ref.unit, conversation);
		entry.spent = Math.max(entry.spent, reported - entry.offset);
		// An agent that started from a damaged journal counts from less than was spent.
		if (run && readyAgent(instance) && entry.run !== run.id.tag)
			Object.assign(entry, { run: run.id.tag, offset: reported - entry.spent });
		if (!hasProcess(record.status)) entry.allowed = entry.spent;
		return entry;
	}

	#plan() {
		const members = this.count();
		const { accounts, own, ownId } = this.file;
		const answering = members.filter(({ instance }) => readyAgent(instance) && !this.#unanswered.has(instance));
		const heldBy = (some: Member[]) => sum(some.map(({ entry }) => holds(entry)));
		const free = leftTo(ownId, accounts) - heldBy(members);
		const left = free + heldBy(answering);

		const others = Object.entries(accounts)
			.filter(([id, { machine }]) => id !== ownId && this.#services.canReach(machine))
			.map(([id, account]) => ({ ...account, id, left: leftTo(id, accounts) }));
		const amounts = handOver({ ...own, left }, others);
		// The debt of a machine that is out of reach cannot be paid, but what it has spent is gone all the same.
		const leftOfTotal = (settingIn(accounts)?.limit ?? 0) - spentIn(accounts);
		const parts = allot(
			Math.min(left - sum(amounts), leftOfTotal),
			answering.map(({ instance, entry }) => ({ holds: holds(entry), busy: this.#services.hasWork(instance) })),
		);
		return {
			free,
			handovers: others.map(({ id }, at) => ({ id, amount: amounts[at] ?? 0 })),
			allowances: answering.map((member, at) => ({ ...member, part: parts[at] ?? 0 })),
		};
	}

	async #round(): Promise<void> {
		if (this.#closed) return;
		const excessive = this.#plan().allowances.filter(({ entry, part }) => part < holds(entry));
		await Promise.all(excessive.map((member) => this.#tell(member, member.entry.spent + member.part)));

		let { free, handovers, allowances } = this.#plan();
		function take(wanted: number): number {
			const taken = Math.max(0, Math.min(wanted, free));
			free -= taken;
			return taken;
		}
		const { given } = this.file.own;
		for (const { id, amount } of handovers) if (amount > 0) given[id] = (given[id] ?? 0) + take(amount);
		for (const { entry, part } of allowances) {
			const more = take(part - holds(entry));
			if (more > 0) entry.allowed = entry.spent + holds(entry) + more;
		}
		this.save();

		const uninformed = allowances.filter(
			({ instance, entry }) => instance.run?.state?.allowances?.[this.file.ref.id] !== entry.allowed + entry.offset,
		);
		await Promise.all(uninformed.map((member) => this.#tell(member, member.entry.allowed)));
	}

	/** Gives an agent its allowance. A confirmation that comes late still counts. */
	async #tell({ instance, entry }: Member, allowed: number): Promise<void> {
		const agent = readyAgent(instance);
		if (!agent || this.#closed) return;
		this.#unanswered.add(instance);
		const confirmed = agent
			.call("allow", { ...this.file.ref, upTo: allowed + entry.offset })
			.then(async ({ spent }) => {
				Object.assign(entry, { allowed, spent: Math.max(entry.spent, spent - entry.offset) });
				await instance.run?.refresh();
				void this.rebalance();
			})
			.catch((err) => {
				if (!hasCode(err, "disconnected")) this.#services.log.warn({ err }, "an instance-agent took no allowance");
			})
			.finally(() => this.#unanswered.delete(instance));
		await unlessAborted(confirmed, AbortSignal.timeout(PATIENCE_MS)).catch(() => {
			void confirmed.then(() => this.rebalance());
		});
	}
}
