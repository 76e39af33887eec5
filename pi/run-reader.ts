import { Message, textOf } from "./messages.ts";
import type { PiRecord } from "./output.ts";

export type RunEnding = { code: "answered" | "aborted" } | { code: "model_failed" | "output_limit"; error: string };

/**
 * Reads one run's answer and ending from Pi's events, for instances and subagent tasks alike.
 * An extension can add turns after the model has answered, so a run may hold several answers, and all are kept.
 */
export class RunReader {
	#answers: string[] = [];
	/** The text of the latest message, if that is no finished answer. */
	#unfinished = "";
	#last: Message | undefined;
	#expectedPrompts = 0;
	#aborted = false;

	/** The finished answers since the caller's latest prompt, and then whatever text the run ended in. */
	get answers(): string[] {
		return [...this.#answers, this.#unfinished].filter((text) => text.trim());
	}

	get text(): string {
		return this.answers.join("\n\n");
	}

	/** Pi reports no error of the provider's in any other way than in the last message. */
	get ending(): RunEnding {
		const { stopReason, errorMessage = "The model failed." } = this.#last ?? {};
		if (this.#aborted || stopReason === "aborted") return { code: "aborted" };
		if (stopReason === "error") return { code: "model_failed", error: errorMessage };
		if (stopReason === "length")
			return { code: "output_limit", error: "The answer was cut off at the model's output limit." };
		return { code: "answered" };
	}

	/** The caller has sent a message into the run. What the model says to it replaces the earlier answers. */
	expectPrompt(): void {
		this.#expectedPrompts++;
	}

	forgetAnswers(): void {
		this.#answers = [];
		this.#unfinished = "";
	}

	observe(event: PiRecord): void {
		if (event.type === "agent_settled") this.#aborted = event.aborted === true;
		const message = event.type === "message_end" ? Message.safeParse(event.message).data : undefined;
		if (message?.role === "user" && this.#expectedPrompts > 0) {
			this.#expectedPrompts--;
			this.forgetAnswers();
		}
		if (message?.role !== "assistant") return;
		this.#last = message;
		this.#unfinished = message.stopReason === "stop" ? "" : textOf(message);
		if (message.stopReason === "stop") this.#answers.push(textOf(message));
	}
}
