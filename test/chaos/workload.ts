import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import type { Instance } from "../../client/index.ts";
import { countOf, isAhead, MAIN_OPERATIONS } from "./counts.ts";
import type { Dice } from "./dice.ts";
import type { FleetView } from "./fleet-view.ts";
import { jobOf, type Ledger } from "./ledger.ts";
import { extraSpawnOptions } from "./spawn-options.ts";
import type { Machine, Testbed } from "./testbed.ts";
import { User } from "./user.ts";

/** Starting a Pi costs a second of CPU, so a few jobs get all the faults. */
const ACTIVE_JOBS = 4;
const MAX_PROMPTS_PER_JOB = 3;
/** While the faults wait for transfers to complete, more prompts would only take their CPU time. */
const PROMPTS_PER_FAULT = 0.35;
/** More at once would each take longer, and be cut off more often. */
const MAX_TRANSFERS = 2;
/** The slow requests, and how often each should complete in proportion. */
const TRANSFERS = { clone: 1, move: 1, pull: 1, fork: 0.12, gc: 0.12 };
const REQUEST_GAP_MS = 200;
const LOOK_GAP_MS = 400;
const PAUSE_MS = 1_000;
const ACTIONS = { prompt: 110, transfer: 120, spawn: 1, sleep: 1, stop: 1 };
const PROMPTS = {
	say: 6,
	slow: 6,
	write: 24,
	until: 8,
	quota: 2,
	ask: 6,
	fail: 2,
	linger: 2,
	delegate: 12,
	consult: 4,
};

/** The prompt without which a main operation cannot complete. */
const NEEDED_FOR: Record<string, keyof typeof PROMPTS> = { "background result": "delegate", pull: "write" };

export function configure({ stateDir, name }: Machine, sleepAfterSeconds: number): void {
	const warmSpares = name === "box" ? 1 : 0;
	writeFileAtomic.sync(join(stateDir, "config.json"), JSON.stringify({ warmSpares, sleepAfterSeconds }));
}

/** A random mix of requests, from both operators at once. */
export class Workload {
	readonly #testbed: Testbed;
	readonly #ledger: Ledger;
	readonly #dice: Dice;
	readonly #view: FleetView;
	/** The first is at the machine that has the project. */
	readonly users: [User, ...User[]];
	readonly #underWay = new Map<string, Promise<unknown>>();

	constructor(testbed: Testbed, ledger: Ledger, view: FleetView, dice: Dice) {
		this.#testbed = testbed;
		this.#ledger = ledger;
		this.#view = view;
		this.#dice = dice;
		const operators = testbed.machines.filter(({ role }) => role === "operator");
		this.users = operators.map((machine) => new User(machine, ledger)) as [User];
	}

	/** Keeps looking at one machine, answers the questions there, and raises the totals that pause its instances. */
	async attend(machine: Machine, signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			await this.#view.look(machine);
			for (const question of this.#view.on(machine).flatMap(({ questions = [] }) => questions)) {
				if (this.#dice.chance(0.5)) this.#begin(question.id, () => this.#dice.pick(this.users).answer(question));
			}
			for (const instance of this.#view.on(machine)) this.#raiseIfPaused(instance);
			await sleep(LOOK_GAP_MS);
		}
	}

	/** Resolves when `signal` has aborted and every request has ended. */
	async run(signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			this.#stopFinished();
			this.#act();
			await sleep(this.#dice.between(0, 2 * REQUEST_GAP_MS));
		}
		while (this.#underWay.size > 0) await Promise.all(this.#underWay.values());
	}

	#act(): unknown {
		const dice = this.#dice;
		const { active } = this.#view;
		const { machines } = this.#testbed;
		const action = active.length < ACTIVE_JOBS && !this.#underWay.has("create") ? "spawn" : this.#chooseAction();
		const [user, instance, machine] = [dice.pick(this.users), dice.pick(active), dice.pick(machines)];
		// Clones of a sandboxed conversation could crowd out all that can start a background subagent.
		const sandboxed = active.filter(({ sandbox }) => sandbox);
		const [oldest] = sandboxed.length > ACTIVE_JOBS / 2 ? sandboxed : active;

		if (action === "spawn")
			return this.#begin("create", () =>
				this.users[0].spawn(dice.chance(0.2) ? undefined : machine.name, {
					...extraSpawnOptions(dice),
					underTotal: dice.chance(0.3),
				}),
			);
		if (!oldest) return undefined;
		if (active.length > ACTIVE_JOBS) {
			this.#view.finished.add(jobOf(oldest.label));
			return this.#begin(`stop ${oldest.id}`, () => this.#finish(oldest, user));
		}
		const needsResume = instance.status === "error" ? !instance.restartAt : instance.reason === "by request";
		if (needsResume) return this.#begin(`resume ${instance.id}`, () => user.resume(instance));

		const transfers = [...this.#underWay.keys()].filter((key) => (key.split(" ")[0] ?? "") in TRANSFERS);
		if (action in TRANSFERS && transfers.length >= MAX_TRANSFERS) return undefined;
		// Each clone retires a conversation, so transfers that ran ahead would leave no time for a background result.
		if (action in TRANSFERS && isAhead(action, this.#ledger.completed)) return undefined;

		switch (action) {
			case "prompt": {
				// Faults wait for the slowest operation, so what that needs must not wait for faults.
				const [slowest] = MAIN_OPERATIONS.toSorted(
					(a, b) => countOf(a, this.#ledger.completed) - countOf(b, this.#ledger.completed),
				);
				const needed = NEEDED_FOR[slowest ?? ""];
				const isSpent = this.#ledger.prompts.length > 20 + PROMPTS_PER_FAULT * this.#ledger.faults.length;
				if (isSpent && !(needed && dice.chance(0.1))) return undefined;
				// A move waits until the queue is empty, so a steady flow of prompts would hold it up for good.
				if (transfers.some((key) => key.startsWith(`move ${instance.id}`)) && dice.chance(0.9)) return undefined;
				const key = `prompt ${instance.id} ${Math.floor(dice.between(0, MAX_PROMPTS_PER_JOB))}`;
				const delegate = isAhead("background result", this.#ledger.completed) ? 0 : PROMPTS.delegate;
				const kind = (isSpent && needed) || dice.weighted({ ...PROMPTS, delegate });
				return this.#begin(key, () => user.prompt(instance, kind));
			}
			case "clone":
				return this.#begin(`clone to ${machine.name}`, () => user.clone(instance, machine.name));
			case "fork":
				return this.#begin("fork", () => user.fork(instance, machine.name));
			case "gc":
				return this.#begin("gc", () => user.gc(machine.name));
			case "move": {
				const to = dice.pick(machines.filter(({ name }) => name !== instance.machine)).name;
				// The two operators may each be moving it.
				const key = `move ${instance.id} ${this.users.indexOf(user)}`;
				return this.#begin(key, () => user.move(instance, to, dice.chance(0.3)));
			}
			case "pull":
				return instance.origin && this.#begin(`pull ${instance.id}`, () => user.pullForGood(instance));
			case "stop":
				return this.#begin(`stop ${instance.id}`, () => user.stop(instance));
			case "sleep":
				return this.#begin(`sleep ${machine.name}`, async () => {
					const awake = this.#view.on(machine).flatMap(({ id, status }) => (status === "online" ? id : []));
					configure(machine, 0.1);
					await sleep(700);
					configure(machine, 0);
					await this.#view.look(machine);
					const fellAsleep = this.#view
						.on(machine)
						.filter(({ id, reason }) => reason === "asleep" && awake.includes(id));
					this.#ledger.completed.push(...fellAsleep.map(() => ({ operation: action })));
				});
		}
	}

	/** A transfer is mostly of the kind that is furthest behind its share. */
	#chooseAction() {
		const action = this.#dice.weighted(ACTIONS);
		if (action !== "transfer") return action;
		const { completed } = this.#ledger;
		const progress = (kind: keyof typeof TRANSFERS) => (1 + countOf(kind, completed)) / TRANSFERS[kind];
		const kinds = (Object.keys(TRANSFERS) as (keyof typeof TRANSFERS)[]).sort((a, b) => progress(a) - progress(b));
		return this.#dice.pick(kinds.slice(0, this.#dice.chance(0.8) ? 1 : 3));
	}

	/** Some finished jobs are removed, with or without a pull first. The others stay for `gc` and for the checker. */
	async #finish(instance: Instance, user: User): Promise<void> {
		if (!(await user.stop(instance)) || this.#dice.chance(0.7)) return;
		if (instance.origin && this.#dice.chance(0.7)) await user.pullForGood(instance);
		await user.remove(instance);
	}

	/** A stop can fail or miss a job that was moving, and a ticket that gives up leaves its instance running. */
	#stopFinished(): void {
		for (const instance of this.#view.instances)
			if (instance.status === "online" && !instance.moving && this.#view.finished.has(jobOf(instance.label)))
				this.#begin(`stop ${instance.id}`, async () => {
					await this.#dice.pick(this.users).stop(instance);
					await sleep(2 * LOOK_GAP_MS);
				});
	}

	#raiseIfPaused(instance: Instance): void {
		const [{ id = "", spent = 0, limit = Number.POSITIVE_INFINITY } = {}] = instance.totals ?? [];
		// A background subagent's label does not say whose tree it is in.
		const inTree = this.#view.instances.find(({ label, totals }) => jobOf(label) && totals?.[0]?.id === id);
		if (!instance.awaitsAllowance || spent < limit || !inTree) return;
		this.#begin(`raise ${id}`, async () => {
			// The tree stays paused for a while, so that faults meet it in that state and a leak has time to show.
			await sleep(PAUSE_MS);
			await this.#dice.pick(this.users).raiseTotal({ ...instance, label: inTree.label }, limit);
			await sleep(2 * LOOK_GAP_MS);
		});
	}

	/** Does nothing while a request with the same key is under way. */
	#begin(key: string, request: () => Promise<unknown>): void {
		if (this.#underWay.has(key)) return;
		this.#underWay.set(
			key,
			request().finally(() => this.#underWay.delete(key)),
		);
	}
}
