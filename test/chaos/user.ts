import type { FleetClient, Instance, SpawnOptions } from "../../client/index.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { type Job, jobOf, type Ledger, type Prompt } from "./ledger.ts";
import { checkFor, kindOf, textOf } from "./script.ts";
import type { Machine } from "./testbed.ts";
import { rootOf, TOTAL_STEP } from "./totals.ts";

/** A request is stuck if it is still open after this long without a fault, or after `LONGEST_MS` with them. */
const PATIENCE_MS = 90_000;
const LONGEST_MS = 600_000;

export const addressOf = ({ machine, id }: Instance): string => `${machine}:${id}`;
export const job = ({ label }: Instance): string => jobOf(label) ?? label;

let lastNumber = 0;
export const nextNumber = (): number => ++lastNumber;

export type Asked<T> = {
	action: string;
	about: string;
	/** The machines that do the work, beside the user's own. */
	on?: (string | undefined)[];
	/** What the result counts as, if not as one `action`. */
	countsAs?: (result: T) => string[];
};

/** Makes requests as a person at an operator would, and writes each in the ledger. A failure resolves undefined. */
export class User {
	readonly client: FleetClient;
	readonly #machine: Machine;
	readonly #ledger: Ledger;

	constructor(machine: Machine, ledger: Ledger) {
		this.client = machine.client;
		this.#machine = machine;
		this.#ledger = ledger;
	}

	/** With `ticketOrigin`, the instance is a ticket's, and gets a copy of that checkout instead of the project. */
	spawn(on?: string, given: SpawnOptions & { underTotal?: boolean; ticketOrigin?: string } = {}) {
		const { underTotal, ticketOrigin, ...extra } = given;
		const origin = ticketOrigin ?? this.#machine.project;
		const options = { ...extra, cwd: origin, on, worktree: on !== undefined };
		return this.#create("spawn", [on], { origin, isTicket: Boolean(ticketOrigin) }, (label) => {
			if (underTotal) this.#ledger.grants.push({ root: label, dollars: TOTAL_STEP, at: Date.now() });
			return this.client.spawn({ ...options, label, totalBudget: underTotal ? TOTAL_STEP : undefined });
		});
	}

	/** `limit` is the total as the instance's machine last showed it. */
	raiseTotal(instance: Instance, limit: number) {
		this.#ledger.grants.push({ root: rootOf(job(instance), this.#ledger), dollars: TOTAL_STEP, at: Date.now() });
		return this.askOf(instance, "raise", (address) => this.client.resume(address, { totalBudget: limit + TOTAL_STEP }));
	}

	clone(source: Instance, to: string): Promise<Instance | undefined> {
		const clone = (label: string) => this.client.clone(addressOf(source), { to, label });
		return this.#create("clone", [source.machine, to], this.#copyOf(source), clone);
	}

	/** Branches before the last but one of the source's user messages that are this run's prompts. */
	async fork(source: Instance, to: string): Promise<Instance | undefined> {
		const places = await this.askOf(
			source,
			"places",
			(address) => this.client.places(address),
			() => [],
		);
		const promptOf = (text?: string) => this.#ledger.prompts.find(({ token }) => token === text);
		const place = places?.filter(({ text }) => promptOf(text)).at(-2);
		if (!place) return undefined;
		const fork = (label: string) => this.client.fork(addressOf(source), place.entryId, { to, label });
		return this.#create(
			"fork",
			[source.machine, to],
			{ ...this.#copyOf(source), forkedAt: promptOf(place.text) },
			fork,
		);
	}

	prompt(instance: Instance, kind: string, meanwhile?: (token: string) => unknown): Promise<Prompt> {
		return this.send(instance, `${kind}-${nextNumber()}`, meanwhile);
	}

	/** `meanwhile` runs between the acceptance and the request for the outcome. */
	async send(instance: Instance, token: string, meanwhile?: (token: string) => unknown): Promise<Prompt> {
		const prompt: Prompt = { token, job: job(instance), sentAt: Date.now() };
		this.#ledger.prompts.push(prompt);
		const until = checkFor(token);
		const operation = kindOf(token) === "handoff" ? "handoff" : until ? "prompt --until" : "prompt";
		const countsAs = () => (prompt.outcome?.kind === "answered" ? [operation] : []);
		const about = `${token} to ${instance.label}`;
		await this.ask({ action: "prompt", about, on: [instance.machine], countsAs }, async () => {
			try {
				const ticket = await this.client.submit(addressOf(instance), textOf(token), { commandId: token, until });
				prompt.accepted = true;
				await meanwhile?.(token);
				prompt.outcome = await this.client.outcome(ticket);
			} catch (error) {
				prompt.error = FleetError.from(error).code;
				throw error;
			} finally {
				prompt.endedAt = Date.now();
			}
		});
		return prompt;
	}

	answer({ id, title }: { id: string; title: string }) {
		this.#ledger.confirmed.add(title);
		return this.ask({ action: "answer", about: title }, () => this.client.answer(id, { confirmed: true }));
	}

	async move(instance: Instance, to: string, now: boolean): Promise<Instance | undefined> {
		this.#ledger.moved.add(job(instance));
		const about = `${instance.machine}:${instance.label} to ${to}`;
		// Both operators may be told of the same arrival.
		const { arrivals } = this.#ledger;
		const countsAs = ({ id }: Instance) => (arrivals.size < arrivals.add(id).size ? ["move"] : []);
		const asked = { action: "move", about, on: [instance.machine, to], countsAs };
		const move = () => this.ask(asked, () => this.client.move(addressOf(instance), to, { now }));
		const moved = await (now ? this.#disrupting(instance, move) : move());
		if (moved) this.#noteStart(moved);
		return moved;
	}

	/** Only a pull that writes a file is counted. */
	pull(instance: Instance) {
		const pull = (address: string) => this.client.pull(address);
		return this.askOf(instance, "pull", pull, ({ stat }) => (stat.fileCount > 0 ? ["pull"] : []));
	}

	/** Pulls a conversation, whose answered prompts so far must then be in the project for good. */
	async pullForGood(instance: Instance): Promise<void> {
		const askedAt = Date.now();
		if (await this.pull(instance)) this.#ledger.pulls.push({ job: job(instance), askedAt });
	}

	stop(instance: Instance) {
		this.noteCollectable(instance);
		return this.#disrupting(instance, () => this.askOf(instance, "stop", (address) => this.client.stop(address)));
	}

	resume(instance: Instance, options = {}) {
		return this.askOf(instance, "resume", (address) => this.client.resume(address, options));
	}

	remove(instance: Instance, { force = false } = {}) {
		this.#ledger.removals.add(job(instance));
		const remove = (address: string) => this.client.remove(address, { force });
		return this.#disrupting(instance, () => this.askOf(instance, force ? "rm --force" : "rm", remove));
	}

	gc(machine: string) {
		return this.ask({ action: "gc", about: machine, on: [machine] }, () => this.client.gc({ machine }));
	}

	noteCollectable(instance: Instance): void {
		if (!this.#ledger.collectable.has(job(instance))) this.#ledger.collectable.set(job(instance), Date.now());
	}

	askOf<T>(
		instance: Instance,
		action: string,
		request: (address: string) => Promise<T>,
		countsAs?: Asked<T>["countsAs"],
	) {
		return this.ask({ action, about: instance.label, on: [instance.machine], countsAs }, () =>
			request(addressOf(instance)),
		);
	}

	async ask<T>({ action, about, on = [], countsAs }: Asked<T>, request: () => Promise<T>): Promise<T | undefined> {
		const { faults, requests, completed } = this.#ledger;
		const patience = new AbortController();
		const [askedAt, faultsBefore] = [Date.now(), faults.length];
		const open = { action, about, askedAt };
		this.#ledger.open.add(open);
		const watch = setInterval(() => {
			const calmMs = Date.now() - Math.max(askedAt, faults.at(-1)?.at ?? 0);
			if (calmMs > PATIENCE_MS || Date.now() - askedAt > LONGEST_MS) patience.abort();
		}, 1_000);
		try {
			const result = await unlessAborted(request(), patience.signal);
			requests.push({ action, about, code: "ok", askedAt, at: Date.now() });
			const machines = [this.#machine.name, ...on];
			const struck = faults
				.slice(faultsBefore)
				.some(({ fault, machine }) => /^(kill|cut)/.test(fault) && machine && machines.includes(machine));
			for (const operation of countsAs?.(result) ?? [action]) completed.push({ operation, struck });
			return result;
		} catch (error) {
			const { code, message } = FleetError.from(error);
			requests.push({
				action,
				about,
				code: patience.signal.aborted ? "stuck" : code,
				message,
				askedAt,
				at: Date.now(),
			});
			return undefined;
		} finally {
			clearInterval(watch);
			this.#ledger.open.delete(open);
		}
	}

	#noteStart(instance: Instance): void {
		this.#ledger.noteInstance(instance);
		if (instance.sandbox) this.#ledger.completed.push({ operation: "start in a sandbox" });
	}

	#copyOf(source: Instance) {
		return { parent: job(source), origin: this.#ledger.jobs.get(job(source))?.origin ?? "" };
	}

	#create(
		action: string,
		on: Asked<Instance>["on"],
		known: Omit<Job, "askedAt">,
		start: (label: string) => Promise<Instance & { notes: string[] }>,
	) {
		const label = `j${nextNumber()}`;
		const askedAt = Date.now();
		if (known.parent) this.#ledger.parents.set(label, known.parent);
		return this.ask({ action, about: label, on }, async () => {
			const instance = await start(label);
			// A listing can be out of date, and a copy of an old address is promised only what was left there.
			const isOfOldAddress = instance.notes.some((note) => note.includes("lacks whatever it has done there"));
			this.#ledger.jobs.set(label, { ...known, ...(isOfOldAddress && { parent: undefined }), askedAt });
			this.#noteStart(instance);
			return instance;
		});
	}

	async #disrupting<T>(instance: Instance, work: () => Promise<T>): Promise<T> {
		const disruption = { job: job(instance), from: Date.now(), to: Number.POSITIVE_INFINITY };
		this.#ledger.disruptions.push(disruption);
		const result = await work();
		// One that failed may still be under way.
		if (result) disruption.to = Date.now();
		return result;
	}
}
