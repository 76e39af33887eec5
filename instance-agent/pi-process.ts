import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { type PiRecord, readOutput } from "../pi/output.ts";
import type { Exit } from "../protocol/api/agent.ts";
import { FleetError } from "../protocol/errors.ts";
import { isQuery, type PiCommand, PiResponse } from "../protocol/instance.ts";
import { KIB, MAX_MESSAGE_BYTES, MIB } from "../protocol/limits.ts";

const STDERR_TAIL_LENGTH = 2 * KIB;
/** Something that Pi started may hold its pipes open after it has gone. */
const LAST_OUTPUT_MS = 500;
const TOO_LONG = `over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB`;

export type PiListener = {
	event(record: PiRecord, json: string): void;
	/** Pi's stderr, and whatever on its stdout was not a record. */
	log(text: string): void;
	/** Called before the commands in flight are rejected. */
	exited(): void;
};

type Pending = { command: PiCommand; respond(response: PiResponse): void; reject(error: Error): void };

/** A Pi in RPC mode. Its output is always read, and each command gets an id of ours so that callers cannot collide. */
export class PiProcess {
	readonly #child: ChildProcessWithoutNullStreams;
	readonly #listener: PiListener;
	readonly #pending = new Map<string, Pending>();
	#lastId = 0;
	#stderrTail = "";
	#gone: FleetError | undefined;

	/** Resolves once Pi has exited and its last output has been handled. */
	readonly exited: Promise<Exit>;

	constructor(child: ChildProcessWithoutNullStreams, listener: PiListener) {
		this.#child = child;
		this.#listener = listener;
		// A write fails only when Pi is exiting, which `exited` reports.
		child.stdin.on("error", () => {});
		child.stderr.setEncoding("utf8").on("data", (text: string) => {
			this.#stderrTail = (this.#stderrTail + text).slice(-STDERR_TAIL_LENGTH);
			listener.log(text);
		});
		this.exited = this.#watchExit(this.#read());
	}

	get pid(): number | undefined {
		return this.#child.pid;
	}

	get wasKilled(): boolean {
		return this.#child.signalCode !== null;
	}

	get commandsInFlight(): PiCommand[] {
		return [...this.#pending.values()].map(({ command }) => command);
	}

	/** Whether no command is in flight that a run would have to wait for. A `bash` command runs beside one. */
	get isQuiet(): boolean {
		return this.commandsInFlight.every((command) => isQuery(command) || command.type === "bash");
	}

	/** `read` runs before any later event is handled, so it sees things as they were when Pi responded. */
	request<T>(command: PiCommand, read: (response: PiResponse) => T): Promise<T> {
		return new Promise((resolve, reject) => {
			if (this.#gone) throw this.#gone;
			const id = `fleet-${++this.#lastId}`;
			const respond = (response: PiResponse) => resolve((async () => read(response))());
			this.#pending.set(id, { command, respond, reject });
			this.write({ ...command, id });
		});
	}

	/** Resolves with the response's data, or rejects with Pi's error. */
	ask(command: PiCommand): Promise<unknown> {
		return this.request(command, ({ success, data, error }) => {
			if (!success) throw new Error(`Pi refused ${command.type}: ${error}`);
			return data;
		});
	}

	write(record: PiRecord): void {
		this.#child.stdin.write(`${JSON.stringify(record)}\n`);
	}

	async #read(): Promise<void> {
		for await (const output of readOutput(this.#child.stdout)) {
			if (output.kind === "record") this.#route(output.record, output.json);
			else if (output.kind === "noise") this.#listener.log(`stdout: ${output.text.slice(0, KIB)}\n`);
			else this.#dropTooLong(output.start);
		}
	}

	#route(record: PiRecord, json: string): void {
		const pending = typeof record.id === "string" ? this.#pending.get(record.id) : undefined;
		if (record.type === "response") {
			const response = PiResponse.safeParse(record).data;
			if (!response || !pending) return;
			this.#pending.delete(String(record.id));
			pending.respond({ ...response, id: pending.command.id });
		} else if (pending) {
			// Such as the output of a `bash` command, which carries the command's id.
			const restored = { ...record, id: pending.command.id };
			this.#listener.event(restored, JSON.stringify(restored));
		} else this.#listener.event(record, json);
	}

	#dropTooLong(start: string): void {
		const id = start.match(/^\{"id":"(fleet-\d+)"/)?.[1] ?? "";
		const pending = this.#pending.get(id);
		this.#pending.delete(id);
		const remedy = "Ask for less, for example with get_entries and `since`, or read the session file.";
		pending?.reject(
			new FleetError("too_large", `Pi's response to ${pending.command.type} is ${TOO_LONG}.`, { remedy }),
		);
		this.#listener.log(`Dropped a line ${TOO_LONG}: ${start.slice(0, 100)}\n`);
	}

	async #watchExit(reading: Promise<void>): Promise<Exit> {
		const { code, how } = await new Promise<{ code?: number; how: string }>((resolve) => {
			this.#child.on("error", (error) => resolve({ how: `could not be run: ${error.message}` }));
			this.#child.on("exit", (code, signal) =>
				resolve(code === null ? { how: `was killed by ${signal}` } : { code, how: `exited with code ${code}` }),
			);
		});
		const closed = new Promise((resolve) => this.#child.once("close", resolve));
		await Promise.race([Promise.all([reading, closed]), sleep(LAST_OUTPUT_MS)]);

		this.#gone = new FleetError("outcome_unknown", `Pi ${how} before it responded.`);
		this.#listener.exited();
		for (const { reject } of this.#pending.values()) reject(this.#gone);
		this.#pending.clear();
		const stderr = stripVTControlCharacters(this.#stderrTail).trim();
		return { code, detail: stderr ? `Pi ${how}: ${stderr}` : `Pi ${how}.` };
	}
}
