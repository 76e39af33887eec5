import { DIALOG_STATUS } from "../pi/guard-protocol.ts";
import type { PiRecord } from "../pi/output.ts";
import type { DialogRequest } from "../protocol/api/tasks.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Answer, Question } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";

const MAX_OPEN = 100;

/** Describes the answer that the question takes, if `answer` is of another kind. */
function expectedInstead({ method, options }: Question, answer: Answer): string | undefined {
	if ("cancelled" in answer) return undefined;
	if (method === "confirm") return "confirmed" in answer ? undefined : "yes or no";
	if (!("value" in answer)) return "a value, not yes or no";
	return !options || options.includes(answer.value) ? undefined : `one of: ${oneLine(options.join(", "))}`;
}

/** The dialogs that Pi is waiting on. Pi cannot list them, so this is the only record. */
export class Dialogs {
	readonly #open = new Map<string, { question: Question; json: string; expiry?: NodeJS.Timeout; name?: string }>();
	/** The ids of the guard's dialogs that have no answer yet. No client sees them. */
	readonly held = new Set<string>();
	readonly #instanceId: string;
	readonly #send: (record: PiRecord) => void;
	readonly #changed: () => void;
	#dismissals = 0;
	#nextName: string | undefined;

	constructor(instanceId: string, send: (record: PiRecord) => void, changed: () => void) {
		this.#instanceId = instanceId;
		this.#send = send;
		this.#changed = changed;
	}

	get questions(): Question[] {
		return [...this.#open.values()].map(({ question }) => question);
	}

	/** As Pi sent them, for a watcher that arrives later. */
	get requests(): string[] {
		return [...this.#open.values()].map(({ json }) => json);
	}

	/** Returns whether the key is one of `DIALOG_STATUS`. */
	takeStatus(key: string): boolean {
		const [name, withdrawn] = [DIALOG_STATUS.name, DIALOG_STATUS.withdraw].map((prefix) =>
			key.startsWith(prefix) ? key.slice(prefix.length) : undefined,
		);
		if (name) this.#nextName = name;
		for (const [id, open] of this.#open) if (withdrawn && open.name === withdrawn) this.reply(id, { cancelled: true });
		return Boolean(name ?? withdrawn);
	}

	opened({ type: _, timeout, ...request }: DialogRequest, json: string): void {
		const name = this.#nextName;
		this.#nextName = undefined;
		if (this.#dismissals > 0 || this.#open.size >= MAX_OPEN) {
			this.reply(request.id, { cancelled: true });
			return;
		}
		// Pi gives up on its own after the timeout, and does not say so.
		const expiry = timeout ? setTimeout(() => this.#close(request.id), timeout) : undefined;
		const question = { ...request, instanceId: this.#instanceId, askedAt: new Date().toISOString() };
		this.#open.set(request.id, { question, json, expiry, name });
		this.#changed();
	}

	/** Leaves a dialog of the guard's open until `reply`, or until an abort or a shutdown cancels it. */
	hold(id: string): void {
		if (this.#dismissals > 0) this.reply(id, { cancelled: true });
		else this.held.add(id);
		this.#changed();
	}

	/** The first answer wins. */
	answer(id: string, answer: Answer): void {
		const question = this.#open.get(id)?.question;
		if (!question) throw new FleetError("unknown_question", `There is no open question ${oneLine(id, 64)}.`);
		const wanted = expectedInstead(question, answer);
		if (wanted) throw new FleetError("bad_answer", `"${oneLine(question.title, 80)}" takes ${wanted}.`);
		this.reply(id, answer);
	}

	/** Unchecked, as Pi itself would take it. */
	reply(id: string, fields: object): void {
		this.#send({ ...fields, type: "extension_ui_response", id });
		this.#close(id);
	}

	/** An open dialog blocks an abort and a shutdown, so all are cancelled for as long as `work` takes. */
	async dismissDuring<T>(work: () => Promise<T>): Promise<T> {
		this.#dismissals++;
		try {
			// The work goes first, so that Pi does not carry on as if the answer had been no.
			const result = work();
			for (const id of [...this.#open.keys(), ...this.held]) this.reply(id, { cancelled: true });
			return await result;
		} finally {
			this.#dismissals--;
		}
	}

	#close(id: string): void {
		clearTimeout(this.#open.get(id)?.expiry);
		if (this.#open.delete(id) || this.held.delete(id)) this.#changed();
	}
}
