import type { Logger } from "pino";
import type { Ledger } from "../../protocol/api/budget.ts";
import {
	isReached,
	joinTotals,
	type Limits,
	limitsIn,
	type Spending,
	stepsSpent,
	type Total,
	type TotalRef,
	toSteps,
	totalToChange,
	UNITS,
} from "../../protocol/totals.ts";
import { ChangeFeed } from "../change-feed.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { leftTo, settingIn, spentIn } from "./accounts.ts";
import { Allocator } from "./allocator.ts";
import { LedgerFile } from "./ledger-file.ts";

type Surroundings = { dir: string; log: Logger; machine(): string };

/** The totals that this machine has heard of, and which of its instances are under each. */
export class Totals {
	/** The ledgers that change. */
	readonly feed = new ChangeFeed<LedgerFile>();
	readonly #surroundings: Surroundings;
	readonly #byId = new Map<string, Allocator>();
	/** For each link to another machine, the machines that ledgers reach through it. */
	readonly #routes = new Map<object, string[]>();
	/** What the watchers of each total's instances were last told about it. */
	readonly #announced = new WeakMap<Allocator, string>();

	constructor(surroundings: Surroundings) {
		this.#surroundings = surroundings;
		for (const file of LedgerFile.readAll(surroundings.dir)) this.#add(file);
	}

	get files(): LedgerFile[] {
		return [...this.#byId.values()].map(({ file }) => file);
	}

	/** Call at each change of an instance. */
	observe(instance: ManagedInstance): void {
		for (const allocator of this.#over(instance)) {
			if (!instance.removed) allocator.instances.add(instance);
			void allocator.rebalance();
		}
	}

	/** Returns the totals of a new instance: those that it inherits, and a new one for each limit. */
	enrol(id: string, inherited: TotalRef[] | undefined, limits: Limits, brought: Spending): TotalRef[] | undefined {
		const opened = limitsIn(limits).map(({ unit, limit }) => this.#setLimit({ id: crypto.randomUUID(), unit }, limit));
		const totals = joinTotals(inherited, opened);
		for (const total of totals ?? []) {
			const allocator = this.#find(total);
			// What a moved instance spent before is in the account of the machine that it left.
			allocator.file.entries[id] ??= { spent: 0, allowed: 0, offset: stepsSpent(total.unit, brought) };
			allocator.save();
		}
		return totals;
	}

	/** Changes the instance's totals, or makes it the root of new ones. Resolves once the agents that answer know. */
	async change(instance: ManagedInstance, limits: Limits, callerTotals: string[] = []): Promise<void> {
		for (const { unit, limit } of limitsIn(limits)) {
			const open = this.describe(instance)?.filter(
				(one) => !callerTotals.includes(one.id) || limit <= (one.limit ?? 0),
			);
			const total = totalToChange(open, unit) ?? { id: crypto.randomUUID(), unit };
			instance.update({ totals: joinTotals(instance.record.totals, [this.#setLimit(total, limit)]) });
		}
		await Promise.all(this.#over(instance).map((allocator) => allocator.rebalance()));
	}

	/** Call before an instance's record is deleted. What it spent stays in the ledgers. */
	release(instance: ManagedInstance): void {
		for (const allocator of this.#over(instance)) {
			allocator.count();
			allocator.save();
			allocator.instances.delete(instance);
			void allocator.rebalance();
		}
	}

	/** For an instance that never came online. A total that was made for it goes too. */
	discard(instance: ManagedInstance): void {
		for (const allocator of this.#over(instance)) {
			const { file, instances } = allocator;
			instances.delete(instance);
			delete file.entries[instance.record.id];
			if (!file.own.setting || Object.keys(file.entries).length > 0) continue;
			allocator.close();
			file.delete();
		}
	}

	/**
	 * The ledgers that are of none of the totals in `used`, and that no other machine has an account in.
	 * A shared one stays, because other machines would send it back, and their sums rest on this machine's account.
	 */
	unused(used: string[]): LedgerFile[] {
		return this.files.filter(
			({ ref, accounts, ownId }) => !used.includes(ref.id) && Object.keys(accounts).every((id) => id === ownId),
		);
	}

	delete({ ref }: LedgerFile): void {
		const allocator = this.#byId.get(ref.id);
		allocator?.close();
		allocator?.file.delete();
		this.#byId.delete(ref.id);
	}

	describe({ record }: ManagedInstance): Total[] | undefined {
		return record.totals?.map((total) => this.#describe(this.#find(total).file));
	}

	merge(ledger: Ledger): void {
		const allocator = this.#find(ledger);
		if (allocator.file.merge(ledger)) void allocator.rebalance();
	}

	/** Money is handed only to a machine that can be reached, since it is stuck there until that machine hears of it. */
	setRoute(link: object, machines: string[]): void {
		if (String(machines) === String(this.#routes.get(link) ?? [])) return;
		if (machines.length > 0) this.#routes.set(link, machines);
		else this.#routes.delete(link);
		for (const allocator of this.#byId.values()) void allocator.rebalance().then(() => this.#announce(allocator));
	}

	/** The next supervisor may begin at once, so this one must write no more. */
	close(): void {
		for (const allocator of this.#byId.values()) allocator.close();
	}

	#setLimit(total: TotalRef, limit: number): TotalRef {
		const allocator = this.#find(total);
		allocator.file.setLimit(toSteps(total.unit, limit));
		allocator.count();
		allocator.save();
		return total;
	}

	#canReach(machine: string): boolean {
		return this.#routes.values().some((machines) => machines.includes(machine));
	}

	#describe({ ref, accounts, ownId }: LedgerFile): Total {
		const { steps } = UNITS[ref.unit];
		const setting = settingIn(accounts);
		const heldBy = Object.entries(accounts)
			.filter(([id, { machine }]) => id !== ownId && !this.#canReach(machine) && leftTo(id, accounts) > 0)
			.map(([, { machine }]) => machine);
		return {
			...ref,
			limit: setting && setting.limit / steps,
			spent: spentIn(accounts) / steps,
			heldBy: heldBy.length > 0 ? heldBy : undefined,
		};
	}

	/** An instance that one total has paused needs nothing from its others. */
	#hasWork(instance: ManagedInstance): boolean {
		const state = instance.run?.state;
		if (!state || (state.activity === "idle" && !state.awaitsAllowance)) return false;
		return !this.describe(instance)?.some(isReached);
	}

	/** Tells the instances' watchers of all but a change in the amount spent, which comes with every request. */
	#announce(allocator: Allocator): void {
		const total = this.#describe(allocator.file);
		const news = JSON.stringify([total.limit, total.heldBy, isReached(total)]);
		if (news === this.#announced.get(allocator)) return;
		this.#announced.set(allocator, news);
		for (const instance of allocator.instances) instance.annotate({});
	}

	#over({ record }: ManagedInstance): Allocator[] {
		return record.totals?.map((total) => this.#find(total)) ?? [];
	}

	#find(total: TotalRef): Allocator {
		return this.#byId.get(total.id) ?? this.#add(new LedgerFile(this.#surroundings.dir, total));
	}

	#add(file: LedgerFile): Allocator {
		const allocator: Allocator = new Allocator(file, {
			...this.#surroundings,
			canReach: (machine) => this.#canReach(machine),
			hasWork: (instance) => this.#hasWork(instance),
			saved: () => {
				this.feed.publish(file);
				this.#announce(allocator);
			},
		});
		this.#byId.set(file.ref.id, allocator);
		return allocator;
	}
}
