import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import type { Instance } from "../../client/index.ts";
import type { Dice } from "./dice.ts";
import { jobOf, type Ledger } from "./ledger.ts";
import type { Machine, Testbed } from "./testbed.ts";
import { User } from "./user.ts";

/** Starting a Pi costs a second of CPU, so a few jobs get all the faults. */
const ACTIVE_JOBS = 4;
const MAX_REQUESTS = 24;
const REQUEST_GAP_MS = 120;
const LOOK_GAP_MS = 250;
const PAUSE_MS = 1_000;
const ACTIONS = { prompt: 50, move: 6, pull: 10, sleep: 2, stop: 1, clone: 6, spawn: 1 };
const PROMPTS = { say: 4, slow: 4, write: 8, until: 4, quota: 1, ask: 3, fail: 1, linger: 1, delegate: 3 };

export function configure({ stateDir, name }: Machine, sleepAfterSeconds: number): void {
	const warmSpares = name === "box" ? 1 : 0;
	writeFileAtomic.sync(join(stateDir, "config.json"), JSON.stringify({ warmSpares, sleepAfterSeconds }));
}

/** A random mix of requests, from both operators at once. */
export class Workload {
	readonly #testbed: Testbed;
	readonly #ledger: Ledger;
	readonly #dice: Dice;
	/** The first is at the machine that has the project. */
	readonly #users: [User, ...User[]];
	readonly #lastSeen = new Map<Machine, Instance[]>();
	/** Stopped for good, to make room for new jobs. */
	readonly #finished = new Set<string | undefined>();
	readonly #underWay = new Map<string, Promise<unknown>>();

	constructor(testbed: Testbed, ledger: Ledger, dice: Dice) {
		this.#testbed = testbed;
		this.#ledger = ledger;
		this.#dice = dice;
		const operators = testbed.machines.filter(({ role }) => role === "operator");
		this.#users = operators.map((machine) => new User(machine, ledger)) as [User];
	}

	/** Oldest job first. */
	get active(): Instance[] {
		return [...this.#lastSeen.values()]
			.flat()
			.filter(({ label, movedTo }) => !movedTo && this.#ledger.jobs.has(jobOf(label) ?? ""))
			.filter(({ label }) => !this.#finished.has(jobOf(label)))
			.sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
	}

	/** This also starts the machine's supervisor, if it was killed. */
	async look(machine: Machine): Promise<void> {
		const listed = await machine.client.list().catch(() => undefined);
		if (listed) this.#lastSeen.set(machine, listed.instances);
		const supervisor = this.#testbed.supervisorOf(machine);
		if (supervisor) this.#ledger.supervisors.seen.add(`${supervisor.pid}_${supervisor.started}`);
	}

	/** Keeps looking at one machine, answers the questions there, and raises the totals that pause its instances. */
	async attend(machine: Machine, signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			await this.look(machine);
			for (const question of this.#lastSeen.get(machine)?.flatMap(({ questions = [] }) => questions) ?? []) {
				if (this.#dice.chance(0.3)) this.#begin(question.id, () => this.#dice.pick(this.#users).answer(question));
			}
			for (const instance of this.#lastSeen.get(machine) ?? []) this.#raiseIfPaused(instance);
			await sleep(LOOK_GAP_MS);
		}
	}

	/** Resolves when `signal` has aborted and every request has ended. */
	async run(signal: AbortSignal): Promise<void> {
		while (!signal.aborted) {
			if (this.#underWay.size < MAX_REQUESTS) this.#act();
			await sleep(this.#dice.between(0, 2 * REQUEST_GAP_MS));
		}
		while (this.#underWay.size > 0) await Promise.all(this.#underWay.values());
	}

	#act(): unknown {
		const dice = this.#dice;
		const { active } = this;
		const { machines } = this.#testbed;
		const action = active.length < ACTIVE_JOBS && !this.#underWay.has("create") ? "spawn" : dice.weighted(ACTIONS);
		const [user, instance, machine] = [dice.pick(this.#users), dice.pick(active), dice.pick(machines)];
		const [oldest] = active;

		if (action === "spawn")
			return this.#begin("create", () =>
				this.#users[0].spawn(dice.chance(0.2) ? undefined : machine.name, { underTotal: dice.chance(0.5) }),
			);
		if (!oldest) return undefined;
		if (active.length > ACTIVE_JOBS) {
			this.#finished.add(jobOf(oldest.label));
			return this.#begin(`finish ${oldest.id}`, () => user.stop(oldest));
		}
		const needsResume = instance.status === "error" ? !instance.restartAt : instance.reason === "by request";
		if (needsResume) return this.#begin(`resume ${instance.id}`, () => user.resume(instance));

		switch (action) {
			case "prompt":
				return this.#begin(crypto.randomUUID(), () => user.prompt(instance, dice.weighted(PROMPTS)));
			case "clone":
				return this.#begin("create", () => user.clone(instance, machine.name));
			case "move": {
				const to = dice.pick(machines.filter(({ name }) => name !== instance.machine)).name;
				// The two operators may each be moving it.
				const key = `move ${instance.id} ${this.#users.indexOf(user)}`;
				return this.#begin(key, () => user.move(instance, to, dice.chance(0.3)));
			}
			case "pull":
				return instance.origin && this.#begin(`pull ${instance.id}`, () => user.pull(instance));
			case "stop":
				return this.#begin(`stop ${instance.id}`, () => user.stop(instance));
			case "sleep":
				return this.#begin(`sleep ${machine.name}`, async () => {
					configure(machine, 0.1);
					await sleep(700);
					configure(machine, 0);
					this.#ledger.requests.push({ action, about: machine.name, code: "ok", at: Date.now() });
				});
		}
	}

	#raiseIfPaused(instance: Instance): void {
		const [{ id = "", spent = 0, limit = Number.POSITIVE_INFINITY } = {}] = instance.totals ?? [];
		// A background subagent's label does not say whose tree it is in.
		const inTree = [...this.#lastSeen.values()]
			.flat()
			.find(({ label, totals }) => jobOf(label) && totals?.[0]?.id === id);
		if (!instance.awaitsAllowance || spent < limit || !inTree) return;
		this.#begin(`raise ${id}`, async () => {
			// The tree stays paused for a while, so that faults meet it in that state and a leak has time to show.
			await sleep(PAUSE_MS);
			await this.#dice.pick(this.#users).raiseTotal({ ...instance, label: inTree.label }, limit);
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
