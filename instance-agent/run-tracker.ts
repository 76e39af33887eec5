import * as z from "zod";
import type { PiRecord } from "../pi/output.ts";
import { RunReader } from "../pi/run-reader.ts";
import { endedAs, type Outcome } from "../protocol/instance.ts";
import { firstLine } from "../protocol/text.ts";

const THINKING = "waiting for the model";
const optionalText = z.string().optional().catch(undefined);

/** The first argument that is text, which for Pi's own tools is the command, the path or the pattern. */
function gistOf(args: unknown): string {
	const text = Object.values(args ?? {}).find((value) => typeof value === "string");
	return firstLine(text ?? JSON.stringify(args ?? {}));
}

function outcomeOf({ ending, text }: RunReader, abortCause: string | undefined): Outcome {
	if ("error" in ending) return endedAs("failed", ending.error, text);
	return endedAs(ending.code, ending.code === "aborted" ? abortCause : undefined, text);
}

/** Follows Pi's events to know whether a run is going, what it is doing, and how it ended. */
export class RunTracker {
	running = false;
	compacting = false;
	/** How many runs have begun. */
	begun = 0;
	/** Steering messages and follow-ups that Pi holds. They outlast an abort. */
	queuedInPi = 0;
	/** The names of the background subagents whose results will start a run. Empty if there are none. */
	awaitedSubagents = "";
	doing: string | undefined;
	last: Outcome | undefined;
	/** Explains the current run's outcome, should it be aborted. */
	abortCause: string | undefined;
	readonly #tools = new Map<unknown, { name: string; gist: string }>();
	readonly #changed: () => void;
	#reader = new RunReader();
	#next = Promise.withResolvers<Outcome>();

	constructor(last: Outcome | undefined, changed: () => void) {
		this.last = last;
		this.#changed = changed;
	}

	/** The tool calls that are running, with their arguments. */
	get toolCalls(): string {
		return [...this.#tools.values()].map(({ name, gist }) => `${name}: ${gist}`).join("; ");
	}

	/** The outcome of the run that Pi has just said is under way. */
	join(): Promise<Outcome> {
		this.#begin();
		return this.#next.promise;
	}

	/** Pi has taken a client's message, which the run under way or the next one answers. */
	expectPrompt(): void {
		this.#reader.expectPrompt();
	}

	/** Ends the current run, if there is one, and makes `outcome` the latest either way. */
	conclude(outcome: Outcome): void {
		this.#next.resolve(outcome);
		this.#next = Promise.withResolvers();
		this.last = outcome;
		this.running = false;
		this.#reader = new RunReader();
		this.abortCause = this.doing = undefined;
		this.#tools.clear();
		this.#changed();
	}

	observe(event: PiRecord): void {
		this.#reader.observe(event);
		switch (event.type) {
			case "agent_start":
				this.#begin();
				break;
			// Retries and follow-ups each have an `agent_end`. Only this one is final.
			case "agent_settled":
				this.conclude(outcomeOf(this.#reader, this.abortCause));
				break;
			case "queue_update":
				this.queuedInPi = [event.steering, event.followUp].flat().length;
				break;
			case "turn_start":
				this.#set(THINKING);
				break;
			case "message_update":
				this.#set("answering");
				break;
			case "tool_execution_start":
			case "tool_execution_end":
				if (event.type === "tool_execution_end") this.#tools.delete(event.toolCallId);
				else this.#tools.set(event.toolCallId, { name: String(event.toolName), gist: gistOf(event.args) });
				this.doing =
					this.#tools.size > 0
						? `running ${[...new Set(this.#tools.values().map(({ name }) => name))].join(", ")}`
						: THINKING;
				this.#changed();
				break;
			case "auto_retry_start":
				this.#set(`retrying after: ${optionalText.parse(event.errorMessage)?.slice(0, 200)}`);
				break;
			case "compaction_start":
			case "compaction_end":
				this.compacting = event.type === "compaction_start";
				this.#set(this.compacting ? "compacting" : undefined);
				break;
		}
	}

	#begin(): void {
		if (this.running) return;
		this.running = true;
		this.begun++;
		this.doing = THINKING;
		this.#changed();
	}

	#set(doing: string | undefined): void {
		if (doing === this.doing) return;
		this.doing = doing;
		this.#changed();
	}
}
