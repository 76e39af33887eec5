import type { FleetClient, Instance } from "../../client/index.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { jobOf, type Ledger, type Prompt } from "./ledger.ts";
import { checkFor } from "./script.ts";
import type { Machine } from "./testbed.ts";
import { rootOf, TOTAL_STEP } from "./totals.ts";

/** A request is stuck if it is still open after this long without a fault. */
const PATIENCE_MS = 90_000;

const addressOf = ({ machine, id }: Instance) => `${machine}:${id}`;
const job = ({ label }: Instance) => jobOf(label) ?? label;

/** Makes requests as a person at an operator would, and writes each in the ledger. A failure resolves undefined. */
export class User {
	readonly #client: FleetClient;
	readonly #ledger: Ledger;
	readonly #project: string;
	static #lastNumber = 0;

	constructor({ client, project }: Machine, ledger: Ledger) {
		this.#client = client;
		this.#ledger = ledger;
		this.#project = project;
	}

	spawn(on?: string, { underTotal = false } = {}): Promise<Instance | undefined> {
		const options = { cwd: this.#project, on, worktree: on !== undefined };
		return this.#create("spawn", undefined, (label) => {
			if (underTotal) this.#ledger.grants.push({ root: label, dollars: TOTAL_STEP, at: Date.now() });
			return this.#client.spawn({ ...options, label, totalBudget: underTotal ? TOTAL_STEP : undefined });
		});
	}

	/** `limit` is the total as the instance's machine last showed it. */
	raiseTotal(instance: Instance, limit: number) {
		this.#ledger.grants.push({ root: rootOf(job(instance), this.#ledger), dollars: TOTAL_STEP, at: Date.now() });
		const raise = () => this.#client.resume(addressOf(instance), { totalBudget: limit + TOTAL_STEP });
		return this.#ask("raise", instance.label, raise);
	}

	clone(source: Instance, to: string): Promise<Instance | undefined> {
		return this.#create("clone", job(source), (label) => this.#client.clone(addressOf(source), { to, label }));
	}

	/** `meanwhile` runs between the acceptance and the request for the outcome. */
	async prompt(instance: Instance, kind: string, meanwhile?: (token: string) => unknown): Promise<Prompt> {
		const token = `${kind}-${++User.#lastNumber}`;
		const prompt: Prompt = { token, job: job(instance), sentAt: Date.now() };
		this.#ledger.prompts.push(prompt);
		await this.#ask("prompt", `${token} to ${instance.label}`, async () => {
			try {
				const ticket = await this.#client.submit(addressOf(instance), token, {
					commandId: token,
					until: checkFor(token),
				});
				prompt.accepted = true;
				await meanwhile?.(token);
				prompt.outcome = await this.#client.outcome(ticket);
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
		return this.#ask("answer", title, () => this.#client.answer(id, { confirmed: true }));
	}

	move(instance: Instance, to: string, now: boolean): Promise<Instance | undefined> {
		this.#ledger.moved.add(job(instance));
		const about = `${instance.machine}:${instance.label} to ${to}`;
		const move = () => this.#ask("move", about, () => this.#client.move(addressOf(instance), to, { now }));
		return now ? this.#disrupting(instance, move) : move();
	}

	pull(instance: Instance) {
		const askedAt = Date.now();
		return this.#ask("pull", instance.label, async () => {
			await this.#client.pull(addressOf(instance));
			this.#ledger.pulls.push({ job: job(instance), askedAt });
		});
	}

	stop(instance: Instance) {
		const stop = () => this.#ask("stop", instance.label, () => this.#client.stop(addressOf(instance)));
		return this.#disrupting(instance, stop);
	}

	resume(instance: Instance, options = {}) {
		return this.#ask("resume", instance.label, () => this.#client.resume(addressOf(instance), options));
	}

	#create(action: string, parent: string | undefined, start: (label: string) => Promise<Instance>) {
		const label = `j${++User.#lastNumber}`;
		const askedAt = Date.now();
		return this.#ask(action, label, async () => {
			const instance = await start(label);
			this.#ledger.jobs.set(label, { parent, askedAt });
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

	async #ask<T>(action: string, about: string, request: () => Promise<T>): Promise<T | undefined> {
		const patience = new AbortController();
		const askedAt = Date.now();
		const watch = setInterval(() => {
			if (Date.now() - Math.max(askedAt, this.#ledger.faults.at(-1)?.at ?? 0) > PATIENCE_MS) patience.abort();
		}, 1_000);
		try {
			const result = await unlessAborted(request(), patience.signal);
			this.#ledger.requests.push({ action, about, code: "ok", at: Date.now() });
			return result;
		} catch (error) {
			const { code, message } = FleetError.from(error);
			this.#ledger.requests.push({
				action,
				about,
				code: patience.signal.aborted ? "stuck" : code,
				message,
				at: Date.now(),
			});
			return undefined;
		} finally {
			clearInterval(watch);
		}
	}
}
